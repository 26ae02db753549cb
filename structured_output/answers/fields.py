"""What a result says of single fields, each named by its JSON pointer.

Under `Constraint.tools`, `/0/city` is the argument `city` of the first call.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._util.spans import Path, Scalar, pointer_to
from ..constraint import Constraint, has_quotes
from ..constraint.specs import Tools, document_of
from ..language.quotes import Quote, Span, quotes_in
from ..schema.logic.formulas import Every, ExactlyOne, Formula, Leaf, Located, Some
from ..schema.logic.shapes import Array, Object, String
from ..schema.logic.validation import holds
from ..schema.outline import described_scalars, keyword_of, listed_values
from ..schema.read.reader import Reader
from ..tools.parser import ToolCall

#: For each text that has been quoted from a source, the end of its latest place.
Ends = dict[tuple[Quote, str], int]


def quoted_fields(constraint: Constraint, value: Any, calls: Sequence[ToolCall]) -> dict[str, Span]:
    spec = constraint.spec
    if not has_quotes(constraint):
        return {}
    if not (calls and isinstance(spec, Tools)):
        document = document_of(spec)
        return quotes_of(document.schema, document.documents, value) if document else {}
    schemas = {tool["name"]: tool["schema"] for tool in spec.tools}
    ends: Ends = {}
    return {
        f"/{index}{pointer}": span
        for index, call in enumerate(calls)
        for pointer, span in quotes_of(schemas[call.name], {}, call.arguments, ends).items()
    }


def listed_fields(text: str, schema: Any) -> Iterator[tuple[Scalar, list[Any]]]:
    """The scalars of a document that are one of some listed values, with those values."""
    for scalar, parts in described_scalars(text, schema):
        values: list[Any] = []
        for part in parts:
            types = keyword_of(part, "type", list) or [part.get("type")]
            if "const" in part or "enum" in part:
                values += listed_values(part)
            else:
                values += [True, False] * ("boolean" in types) + [None] * ("null" in types)
        options = [value for value in values if not isinstance(value, list | dict)]
        written = json.loads(text[scalar.start : scalar.end])
        if any(value is not None for value in options) and written in options:
            yield scalar, options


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
