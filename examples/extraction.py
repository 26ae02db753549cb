"""Extract fields that must be quoted from the text, and drop those that were filled in vain."""

from pydantic import BaseModel

from structured_output import Engine, Verbatim


class Person(BaseModel):
    name: Verbatim | None = None
    city: Verbatim | None = None
    job: Verbatim | None = None


texts = ["Grace lives in Lisbon.", "Alan lives in Oslo."]
with Engine() as engine:
    for text in texts:
        prompt = f"Extract the details of this person as JSON.\n\n{text}"
        result = engine.generate(prompt, Person, source=text, logprobs=True)
        # Where fields quote the same words, the one that the model was surest of wins.
        taken = set()
        for pointer in sorted(result.quotes, key=result.confidence.get, reverse=True):
            start, end = result.quotes[pointer]
            if taken.isdisjoint(range(start, end)):
                taken.update(range(start, end))
                print(f"{pointer}: {text[start:end]} ({start} to {end})")
