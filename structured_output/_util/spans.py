"""Tell which value each part of a JSON text belongs to, even if the text is cut off."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from .pointers import escape

_TOKEN = re.compile(r'(?s)"(?:[^"\\]|\\.?)*+"?|[\[\]{}:,]|[^\s"\[\]{}:,]+')
_UNFINISHED_NUMBER = re.compile(r"\d(\.|[eE][-+]?)\Z")


class Path(NamedTuple):
    """The keys and indexes that lead to a value, as a linked list. `None` is the root's."""

    parent: "Path | None"
    step: str | int


class Token(NamedTuple):
    #: A `value` is a scalar, or the bracket that opens a container.
    kind: Literal["key", "colon", "value", "comma", "close"]
    #: Of the member for a key or a colon, and of the container for a comma.
    path: Path | None
    start: int
    end: int


def tokens_of(text: str) -> Iterator[Token]:
    """It does not check the syntax, and ends at a bracket or a comma outside every container."""
    # The path of the latest member or item of each open container. An item's step is a number.
    opened: list[Path] = []
    wants_key = False
    for found in _TOKEN.finditer(text):
        piece, span = found[0], found.span()
        here = opened[-1] if opened else None
        if piece in ("}", "]", ","):
            if here is None:
                return
            yield Token("comma" if piece == "," else "close", here.parent, *span)
            wants_key = piece == "," and isinstance(here.step, str)
            if piece != ",":
                opened.pop()
            elif isinstance(here.step, int):
                opened[-1] = Path(here.parent, here.step + 1)
        elif wants_key:
            opened[-1], wants_key = Path(opened[-1].parent, _key(piece)), False
            yield Token("key", opened[-1], *span)
        else:
            yield Token("colon" if piece == ":" else "value", here, *span)
            if piece in ("{", "["):
                wants_key = piece == "{"
                opened.append(Path(here, "" if wants_key else 0))


class Scalar(NamedTuple):
    """A string, a number or a constant in a document."""

    path: Path | None
    #: Where the colon, comma or bracket before it stands, or 0.
    lead: int
    start: int
    end: int


def scalars_of(text: str) -> Iterator[Scalar]:
    lead = 0
    for token in tokens_of(text):
        if token.kind == "value" and text[token.start] not in "[{":
            yield Scalar(token.path, lead, token.start, token.end)
        lead = token.start


def steps_of(path: Path | None) -> list[str | int]:
    steps = []
    while path is not None:
        steps.append(path.step)
        path = path.parent
    return steps[::-1]


def pointer_to(path: Path | None) -> str:
    """As in `/items/0/name`. The root's is empty."""
    return "".join("/" + escape(str(s)) for s in steps_of(path))


def value_so_far(text: str) -> Any:
    """What the start of a document holds, with an unfinished string. `None` if nothing yet."""
    from pydantic_core import from_json

    # A number that stops at its point or in its exponent has its value so far.
    if (cut := _UNFINISHED_NUMBER.search(text[-3:])) and not _ends_in_a_string(text):
        text = text[: -len(cut[1])]
    try:
        return from_json(text, allow_partial="trailing-strings")
    except ValueError:
        return None


def _ends_in_a_string(text: str) -> bool:
    return bool(_TOKEN.findall(text)[-1][0] == '"')


def _key(piece: str) -> str:
    with suppress(ValueError):
        return str(json.loads(piece))
    return piece.strip('"')
