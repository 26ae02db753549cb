"""An agent: the model calls Python functions, reads their results, and answers."""

from structured_output import Constraint, Engine

MAX_ROUNDS = 4


def get_temperature(city: str) -> str:
    """Get the current temperature in a city.

    Args:
        city: The name of the city.
    """
    return {"Oslo": "4 degrees", "Rome": "21 degrees"}.get(city, "unknown")


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


functions = {function.__name__: function for function in (get_temperature, add)}
tools = Constraint.tools(list(functions.values()))
messages = [{"role": "user", "content": "What is the temperature in Rome?"}]

with Engine() as engine:
    for _ in range(MAX_ROUNDS):
        result = engine.generate(messages, tools)
        messages.append(
            {"role": "assistant", "content": result.value, "tool_calls": result.tool_calls}
        )
        if not result.tool_calls:
            print("answer:", result.value)
            break
        # `parsed` has the arguments of each call, as the types that the function asks for.
        for call, arguments in zip(result.tool_calls, result.parsed, strict=True):
            outcome = functions[call.name](**arguments)
            print(f"{call.name}({arguments}) gave {outcome!r}")
            messages.append({"role": "tool", "name": call.name, "content": outcome})
