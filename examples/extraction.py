"""Extract fields that must be quoted from the text, and drop those that were filled in vain."""

from pydantic import BaseModel

from structured_output import Engine, Verbatim


class Booking(BaseModel):
    name: Verbatim | None = None
    city: Verbatim | None = None
    hotel: Verbatim | None = None


texts = ["Grace needs a room in Lisbon.", "A room at the Savoy for Alan, please."]
with Engine() as engine:
    for text in texts:
        prompt = f"Extract the details of this booking as JSON.\n\n{text}"
        result = engine.generate(prompt, Booking, source=text, logprobs=True)
        # Where fields quote the same words, the one that the model was surest of wins.
        taken = set()
        for pointer in sorted(result.quotes, key=result.confidence.get, reverse=True):
            start, end = result.quotes[pointer]
            if taken.isdisjoint(range(start, end)):
                taken.update(range(start, end))
                print(f"{pointer}: {text[start:end]} ({start} to {end})")
