"""Watch a value grow, and get the instance at the end."""

from pydantic import BaseModel

from structured_output import Delta, Engine


class City(BaseModel):
    name: str
    country: str


with Engine() as engine:
    for event in engine.stream("Describe Paris as JSON.", City):
        print(event.partial if isinstance(event, Delta) else repr(event.parsed))
