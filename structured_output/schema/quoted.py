"""Find where the verbatim strings of a valid document stand in their source."""

from collections.abc import Mapping
from typing import Any

from .._util.spans import Path, pointer_to
from ..language.quotes import Quote, Span, quotes_in
from .logic.formulas import Every, ExactlyOne, Formula, Leaf, Located, Some
from .logic.shapes import Array, Object, String
from .logic.validation import holds
from .read.reader import Reader

#: For each text that has been quoted from a source, the end of its latest place.
Ends = dict[tuple[Quote, str], int]


def quotes_of(
    schema: Any, others: Mapping[str, Any], document: Any, ends: Ends | None = None
) -> dict[str, Span]:
    """For the pointer of each, its start and its end. Equal ones take their places in turn.

    Documents that share `ends` count as one.
    """
    found: dict[str, Span] = {}
    ends = {} if ends is None else ends
    pending: list[tuple[Formula, Any, Path | None]] = [
        (Reader(schema, others).root, document, None)
    ]
    seen = set()
    while pending:
        formula, value, path = pending.pop()
        match formula:
            case Located() if (formula, path) not in seen:
                seen.add((formula, path))
                pending.append((formula.body, value, path))
            case Every(parts):
                pending += ((part, value, path) for part in reversed(parts))
            case Some(parts) | ExactlyOne(parts):
                pending += ((part, value, path) for part in reversed(parts) if holds(part, value))
            case Leaf(shapes):
                for shape in shapes:
                    if isinstance(shape, String) and isinstance(value, str):
                        for quote in quotes_in(shape.quoting):
                            key = quote, value
                            span = quote.find(value, ends.get(key, 0)) or quote.find(value)
                            if span and pointer_to(path) not in found:
                                found[pointer_to(path)], ends[key] = span, span[1]
                    elif isinstance(shape, Array) and isinstance(value, list):
                        items = reversed(list(enumerate(value)))
                        pending += ((shape.item(i), item, Path(path, i)) for i, item in items)
                    elif isinstance(shape, Object) and isinstance(value, dict):
                        members = reversed(value.items())
                        pending += ((shape.member(k), each, Path(path, k)) for k, each in members)
    return found
