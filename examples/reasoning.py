"""Let the model think for up to 20 tokens, and only then hold it to its choices."""

from structured_output import Constraint, Reasoning, generate

result = generate(
    "Is 'I love this film' positive or negative? Think first.",
    Constraint.choice(["positive", "negative"]),
    reasoning=Reasoning("\nAnswer: ", max_tokens=20),
)
print("thought:", result.reasoning)
print("answer:", result.value)
