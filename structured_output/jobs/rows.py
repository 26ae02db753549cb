"""The rows of a batch file, in JSON Lines or CSV. One that is malformed spoils no other."""

import csv
import io
import json
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..constraint.reading import decode, parse_json
from ..errors import StructuredOutputError, UsageError

_DELIMITERS = ",;\t|"
_MAX_ROWS_TO_THE_HEADER = 20
_JOINED = (
    "the quotes from here to line {} may enclose one cell, or be the text of several rows; "
    "add a second column, such as an id, or save the file as CSV"
)


class Row(NamedTuple):
    #: The line of the file on which it starts.
    line: int
    fields: dict[str, Any]
    #: Why it could not be read.
    problem: str | None = None


class _Header(NamedTuple):
    line: int
    delimiter: str
    titles: list[str]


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
        numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
        rows = _array_rows(content) or [_json_row(*each) for each in numbered]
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


def _array_rows(content: str) -> list[Row] | None:
    """For a file that is one JSON array of objects, which are then numbered in place of lines."""
    with suppress(StructuredOutputError):
        items = parse_json(content) if content.lstrip()[:1] == "[" else None
        if items and all(isinstance(item, dict) for item in items):
            return [_json_row(n, json.dumps(i, ensure_ascii=False)) for n, i in enumerate(items, 1)]
    return None


def _table_rows(name: str, lines: list[str], columns: Collection[str]) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)
    # A header of one column fits any delimiter, and the first is taken.
    delimiters = ("\t" if Path(name).suffix.lower() == ".tsv" else "") + _DELIMITERS
    # A title, or Excel's `sep=;`, may come first. The header is the row that has the columns.
    candidates = [
        _Header(number, delimiter, _titles(cells, columns))
        for delimiter in delimiters
        for number, cells in islice(_records(lines, 0, delimiter), _MAX_ROWS_TO_THE_HEADER)
        if isinstance(cells, list)
    ]
    if not candidates:
        return
    start, delimiter, header = max(
        candidates, key=lambda h: (len({*columns} & {*h.titles}), -h.line, len(h.titles))
    )
    _check_header(name, header, columns)
    width = max((index + 1 for index, title in enumerate(header) if title), default=0)
    records = _records(lines, start - 1, delimiter, width)
    next(records)
    for number, cells in records:
        if isinstance(cells, str):
            yield Row(number, {}, cells)
        elif problem := _encoding_problem("".join(cells)):
            yield Row(number, {}, problem)
        elif len(cells) < width or any(map(str.strip, cells[len(header) :])):
            counts = f"the row has {len(cells)} cells and the header has {len(header)}"
            yield Row(number, {}, f"{counts}; put quotes around a cell that holds {delimiter!r}")
        else:
            breaks = cells[0].count("\n")
            is_ambiguous = delimiter == "\t" and width == 1 and breaks and '"' not in cells[0]
            problem = _JOINED.format(number + breaks) if is_ambiguous else None
            yield Row(number, dict(zip(header, cells, strict=False)), problem)


def _titles(cells: list[str], columns: Collection[str]) -> list[str]:
    """A header's titles. One that matches a column apart from case gets the column's spelling."""
    titles = [cell.strip() for cell in cells]
    missing = {column.casefold(): column for column in ("id", *columns) if column not in titles}
    return [t if t in columns else missing.get(t.casefold(), t) for t in titles]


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


def _records(
    lines: list[str], start: int, delimiter: str, width: int | None = None
) -> Iterator[tuple[int, list[str] | str]]:
    """Each record's line number, with its cells or with the reason why it is malformed."""
    while start < len(lines):
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, strict=True, skipinitialspace=True)
        cells: list[str] | str
        try:
            cells, length = next(reader), reader.line_num
        except csv.Error:
            cells, length = 'a quote is out of place; write "" for one inside a quoted cell', 1
        # Spreadsheets quote the cells of a TSV file, but most programs do not. A quotation mark is
        # text if it cannot be a quote, or if it would join lines that are whole rows by themselves.
        if delimiter == "\t" and (
            isinstance(cells, str) or _are_rows(lines[start : start + length], width)
        ):
            cells, length = lines[start].rstrip("\n").split("\t"), 1
        if isinstance(cells, str) or any(map(str.strip, cells)):
            yield start + 1, cells
        start += length


def _are_rows(lines: list[str], width: int | None) -> bool:
    """Whether the first line of a TSV record, and some later one, are alike as whole rows.

    A doubled quotation mark shows that the record is quoted. With one column, nothing tells.
    """
    if width is None or width == 1 or any('""' in line for line in lines):
        return False
    first, *others = (line.split("\t") for line in lines)
    return len(first) >= width and any(
        len(cells) >= width and cells[0].isdigit() == first[0].isdigit() for cells in others
    )
