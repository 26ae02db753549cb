"""Give the model too few tokens for what it wants to say. The document still closes."""

from structured_output import Constraint, Engine

STORY = {
    "type": "object",
    "properties": {"story": {"type": "string"}, "moral": {"type": "string"}},
    "required": ["story", "moral"],
    "additionalProperties": False,
}

with Engine() as engine:
    for max_tokens in (5, 40):
        prompt = "Tell a long story about a fox, as JSON."
        engine.add_request(prompt, Constraint.json_schema(STORY), max_tokens=max_tokens)
    while engine.has_unfinished_requests:
        for result in engine.step():
            cut = f"{result.value} was cut short in {result.budget_overrides}"
            print(f"{result.finish_reason}: {result.error or cut}")
