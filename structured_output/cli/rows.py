"""The rows of a batch file, in JSON Lines or CSV. One that is malformed spoils no other."""

import csv
import io
import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..constraint.reading import decode, parse_json
from ..errors import StructuredOutputError, UsageError

_DELIMITERS = ",;\t|"


class Row(NamedTuple):
    #: The line of the file on which it starts.
    line: int
    fields: dict[str, Any]
    #: Why it could not be read.
    problem: str | None = None


def read_rows(name: str, columns: Collection[str] | None) -> list[Row]:
    """`columns` are those that a template needs, if there is one."""
    try:
        data = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        content = decode(data, "surrogateescape")
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not text; save it as UTF-8") from None
    # Not `splitlines`, which also splits at characters that a JSON string may hold.
    lines = [line.removeprefix("\ufeff") for line in io.StringIO(content, newline=None)]
    is_json = Path(name).suffix.lower().startswith((".json", ".nd")) or content.lstrip()[:1] == "{"
    if is_csv(name) or (columns is not None and not is_json):
        rows = list(_table_rows(name, lines, columns or ()))
    else:
        rows = [_json_row(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    if not rows:
        raise UsageError(f"{name} has no requests")
    return rows


def is_csv(name: str) -> bool:
    return Path(name).suffix.lower() in (".csv", ".tsv")


def _json_row(number: int, line: str) -> Row:
    if problem := _encoding_problem(line):
        return Row(number, {}, problem)
    try:
        fields = parse_json(line.rstrip("\n"))
    except StructuredOutputError as error:
        return Row(number, {}, str(error).replace("line 1, ", ""))
    if not isinstance(fields, dict):
        return Row(number, {}, 'a request is an object, such as {"prompt": "..."}')
    return Row(number, fields)


def _encoding_problem(text: str) -> str | None:
    is_broken = re.search("[\udc80-\udcff]", text)
    return "the line is not UTF-8; save the file as UTF-8" if is_broken else None


def _table_rows(name: str, lines: list[str], columns: Collection[str]) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)
    # Excel may name the delimiter on a line of its own.
    filled = (i for i, line in enumerate(lines) if line.strip() and not re.match("sep=.$", line))
    start = next(filled, len(lines))
    headers = {d: next(_records(lines, start, d), (0, []))[1] for d in _DELIMITERS}
    named = {
        d: [cell.strip() for cell in h] if isinstance(h, list) else [] for d, h in headers.items()
    }
    delimiter = max(named, key=lambda d: (len({*columns} & {*named[d]}), len(named[d])))
    header = named[delimiter]
    if start < len(lines):
        _check_header(name, header, columns)
    records = _records(lines, start, delimiter)
    next(records, None)
    width = max((index + 1 for index, title in enumerate(header) if title), default=0)
    for number, cells in records:
        if isinstance(cells, str):
            yield Row(number, {}, cells)
        elif problem := _encoding_problem("".join(cells)):
            yield Row(number, {}, problem)
        elif len(cells) < width or any(map(str.strip, cells[len(header) :])):
            counts = f"the row has {len(cells)} cells and the header has {len(header)}"
            yield Row(number, {}, f"{counts}; put quotes around a cell that holds {delimiter!r}")
        else:
            yield Row(number, dict(zip(header, cells, strict=False)))


def _check_header(name: str, header: list[str], columns: Collection[str]) -> None:
    if problem := _encoding_problem("".join(header)):
        raise UsageError(f"{name}, the header: {problem}")
    for column in columns:
        if header.count(column) > 1:
            raise UsageError(f"{name} has two columns named {column!r}; rename one")
        if column not in header:
            raise UsageError(
                f"{name} has no column {column!r}; its first row names {', '.join(header):.200}. "
                "Give --template, with those names in braces"
            )


def _records(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str] | str]]:
    """The number of the first line of each, and its cells or what is wrong with it."""
    while start < len(lines):
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            cells, length = next(reader), reader.line_num
        except csv.Error:
            yield start + 1, 'a quote is out of place; write "" for one inside a quoted cell'
            length = 1
        else:
            if any(map(str.strip, cells)):
                yield start + 1, cells
        start += length
