"""How sure the model is: of each option of a choice, of each token, and over several samples."""

from collections import Counter
from enum import Enum

from structured_output import Engine


class Mood(Enum):
    GOOD = "Positive"
    BAD = "Negative"


prompt = "Review: I love this film. Is the review positive or negative? Answer in one word."
with Engine() as engine:
    result = engine.generate(prompt, Mood, logprobs=True)
    print(result.parsed, result.probabilities, result.logprobs)

    samples = engine.generate(prompt, Mood, n=8, temperature=1.0, seed=0)
    print(Counter(sample.parsed for sample in samples))
