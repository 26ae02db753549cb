"""Make the model call a tool, and read the call both whole and as a stream."""

from structured_output import Constraint, ToolCallParser, generate

WEATHER = {
    "name": "get_weather",
    "description": "The weather in a city",
    "parameters": {"properties": {"city": {"enum": ["London", "Paris"]}}, "required": ["city"]},
    "strict": True,
}
tools = Constraint.tools(
    [{"type": "function", "function": WEATHER}], format="hermes", tool_choice="get_weather"
)

result = generate("What is the weather in Paris?", tools)
print(result.tool_calls)

parser = ToolCallParser(tools)
for start in range(0, len(result.text), 16):
    for delta in parser.feed(result.text[start : start + 16]):
        print(delta)
parser.finish()
