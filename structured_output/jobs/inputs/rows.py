"""A row of a job, and the header that names its cells."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, time
from itertools import islice
from typing import Any, NamedTuple

from ...errors import UsageError

#: A title, or Excel's `sep=;`, may come before the header.
ROWS_TO_THE_HEADER = 20
#: The most rows above the header of a table with one column, where they look like data.
_LONE_TITLES = 2


class Row(NamedTuple):
    #: The line of the file on which it starts or, where there are no lines, its number from 1.
    line: int
    fields: dict[str, Any]
    #: Why it could not be read.
    problem: str | None = None


class Header(NamedTuple):
    #: Higher for one that names more of the columns, then heads a wider table, then comes first.
    fitness: tuple[int, bool, int]
    line: int
    titles: list[str]


def titles_of(cells: Iterable[Any], columns: Collection[str]) -> list[str]:
    """A header's titles. One that matches a column apart from case gets the column's spelling."""
    titles = [as_text(cell).strip() for cell in cells]
    missing = {column.casefold(): column for column in ("id", *columns) if column not in titles}
    return [t if t in columns else missing.get(t.casefold(), t) for t in titles]


def headers_in(
    rows: Iterable[tuple[int, Sequence[Any]]], columns: Collection[str]
) -> Iterator[Header]:
    """Those of a table's first rows, given with their lines, that could be its header.

    What stands above a header is narrower than it. So a cell of data that happens to hold a
    column's name does not make its row one.
    """
    titled = ((line, titles_of(cells, columns)) for line, cells in rows)
    filled = [row for row in islice(titled, ROWS_TO_THE_HEADER) if any(row[1])]
    widths = [_width(titles) for _, titles in filled]
    for index, (line, titles) in enumerate(filled):
        width, is_a_lone_cell = widths[index], widths[index] == 1
        if index <= _LONE_TITLES if is_a_lone_cell else width > max(widths[:index], default=0):
            has_a_table = min(widths[index : index + 2]) > 1
            yield Header((len({*columns} & {*titles}), has_a_table, -line), line, titles)


def _width(titles: list[str]) -> int:
    """Up to the last cell that is filled. A lone cell counts as 1, wherever it stands."""
    places = [place for place, title in enumerate(titles, 1) if title]
    return places[-1] if len(places) > 1 else 1


def check_header(name: str, header: Sequence[str], columns: Collection[str]) -> None:
    for column in columns:
        if header.count(column) > 1:
            raise UsageError(f"{name} has two columns named {column!r}; rename one")
        if column not in header:
            raise UsageError(
                f"{name} has no column {column!r}; its header names {', '.join(header):.200}. "
                "Use those names in the template, in braces, and for the columns to keep. "
                "If that is not the header, delete the rows above the header"
            )


def fields_of(header: Iterable[str], cells: Iterable[Any]) -> dict[str, Any]:
    """For cells that have types. A number that is not one stands for an empty cell there."""
    kept = (None if isinstance(c, float) and not math.isfinite(c) else c for c in cells)
    return dict(zip(header, kept, strict=False))


def as_text(cell: Any) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    if isinstance(cell, dict | list | tuple | int | float):
        return json.dumps(cell, ensure_ascii=False, default=as_data)
    data = as_data(cell)
    return data if isinstance(data, str) else as_text(data)


def as_data(cell: Any) -> Any:
    """What stands in JSON for a value that JSON has no type for."""
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return cell.tolist() if hasattr(cell, "tolist") else str(cell)
