"""A type for the command: see the tutorial. Run as a script, it does the same job from Python."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from structured_output import Verbatim, run_batch


class Review(BaseModel):
    product: Verbatim
    mood: Literal["happy", "angry"]


if __name__ == "__main__":
    template = "Name the product and the customer's mood, as JSON. {id}: {review}"
    for row in run_batch(Path(__file__).with_name("reviews.csv"), Review, template=template):
        print(row)
