"""A job's results as flat rows, in the order of its input."""

import weakref
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from ..._util.pointers import unescape
from ...answers.result import Usage
from ...schema.outline import keyword_of, parts_of
from ..inputs.rows import Row
from ..ledger import Ledger
from ..requests import LABELS
from .journal import Journal, Record

#: The groups of columns, in their order.
_PLACE, _INPUT, _FIELD, _OUTCOME, _SCORE = range(5)
#: An answer with keys that are made up may have any number of them.
_MOST_FIELDS = 1000
_TYPES = {"string": str, "number": float, "integer": int, "boolean": bool}


class _Key(NamedTuple):
    group: int
    name: str


class ZonedTime(datetime):
    """Stands among a column's types for a time that has a zone."""


class Column(NamedTuple):
    name: str
    #: Those of its cells, and those that the schema allows.
    types: set[type]


class Table:
    """What `run_batch` gives. Iterate over it for a dict for each row; they are read from disk.

    Attributes:
        failed: How many rows have no answer, because of an error or for want of tokens.
        usage: What the rows that ran in this call took.
    """

    def __init__(
        self,
        ledger: Ledger,
        journal: Journal,
        keep: Sequence[str],
        schema: Any,
        failed: int,
        usage: Usage,
    ) -> None:
        self._ledger, self._journal, self._keep, self._schema = ledger, journal, keep, schema
        self.failed, self.usage = failed, usage
        weakref.finalize(self, journal.close)

    def __len__(self) -> int:
        return self._ledger.count

    def __iter__(self) -> Iterator[dict[str, Any]]:
        columns = self._columns
        for cells in self._cells():
            yield {column.name: cells.get(key) for key, column in columns.items()}

    @cached_property
    def _columns(self) -> dict[_Key, Column]:
        types: dict[_Key, set[type]] = {_Key(_PLACE, "line"): {int}}
        types |= {_Key(_FIELD, name): own for name, own in _declared(self._schema).items()}
        for cells in self._cells():
            for key, cell in cells.items():
                types.setdefault(key, set()).add(_type_of(cell))
        if all(key.group != _FIELD for key in types):
            types[_Key(_FIELD, "value")] = set()
        types |= {_Key(_OUTCOME, name): {str} for name in ("finish_reason", "error")}
        # An answer's fields keep their names, and the others give way.
        names, taken = dict[_Key, str](), set[str]()
        for key in sorted(types, key=lambda key: (key.group != _FIELD, key.group == _INPUT)):
            name = key.name
            while name in taken:
                name = f"{'input' if key.group == _INPUT else 'result'}_{name}"
            taken.add(names.setdefault(key, name))
        ordered = sorted(types, key=lambda key: key.group)
        return {key: Column(names[key], types[key] - {type(None)}) for key in ordered}

    def _cells(self) -> Iterator[dict[_Key, Any]]:
        fields = set(_declared(self._schema))
        for row, offset in self._ledger.in_order():
            assert offset is not None
            yield self._cells_of(row, self._journal.record_at(offset), fields)

    def _cells_of(self, row: Row, record: Record, fields: set[str]) -> dict[_Key, Any]:
        """`fields` has those with a column so far."""
        copied = (*(name for name in LABELS if name in row.fields), *self._keep)
        cells = {_Key(_PLACE, "line"): row.line} | {
            _Key(_INPUT, n): row.fields.get(n) for n in copied
        }
        reason, error, value = record["finish_reason"], record.get("error"), record.get("value")
        if reason == "length":
            error = "the answer did not fit in max_tokens"
        cells[_Key(_OUTCOME, "finish_reason")] = reason
        cells[_Key(_OUTCOME, "error")] = error["message"] if isinstance(error, dict) else error
        if reason != "stop":
            return cells
        if isinstance(value, dict) and len(fields) + len(value.keys() - fields) <= _MOST_FIELDS:
            fields.update(value)
            cells |= {_Key(_FIELD, name): member for name, member in value.items()}
        else:
            cells[_Key(_FIELD, "value")] = value
        if "tool_calls" in record:
            cells[_Key(_FIELD, "tool_calls")] = record["tool_calls"]
        return cells | {_Key(_SCORE, name): share for name, share in _scores(record)}


def columns_of(table: Table) -> list[Column]:
    return list(table._columns.values())


def _declared(schema: Any) -> dict[str, set[type]]:
    """A schema's top-level fields, which have columns even if no answer has them."""
    found: dict[str, set[type]] = {}
    for part in parts_of(schema, schema):
        for name, member in keyword_of(part, "properties", dict).items():
            kinds = (
                keyword_of(p, "type", list) or [p.get("type")] for p in parts_of(member, schema)
            )
            found.setdefault(name, set()).update(
                _TYPES[k] for own in kinds for k in own if k in _TYPES
            )
    return found


def _type_of(cell: Any) -> type:
    """An integer that is too large for 64 bits counts as a text."""
    if isinstance(cell, datetime):
        return ZonedTime if cell.tzinfo else datetime
    return str if type(cell) is int and abs(cell) >= 1 << 63 else type(cell)


def _scores(record: Record) -> Iterator[tuple[str, float]]:
    """Of the whole answer and of its top-level fields. The journal has those of deeper ones."""
    by_pointer = {"": record.get("probabilities", {})} | record.get("field_probabilities", {})
    for pointer, shares in by_pointer.items():
        if (lead := _lead(pointer)) is not None:
            yield from (
                (f"{lead}probability_{option}", shares[option]) for option in sorted(shares)
            )
    for pointer, share in record.get("confidence", {}).items():
        if (lead := _lead(pointer)) is not None:
            yield f"{lead}confidence", share


def _lead(pointer: str) -> str | None:
    if pointer.count("/") > 1 or pointer[1:].isdigit():
        return None
    return pointer and f"{unescape(pointer[1:])}_"
