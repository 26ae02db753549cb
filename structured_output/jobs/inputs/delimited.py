"""The rows of a CSV or TSV file. One that is malformed spoils no other."""

import csv
from collections import deque
from collections.abc import Collection, Iterator
from itertools import chain, islice

from .rows import Row, check_header, headers_in

_DELIMITERS = ",;\t|"
#: A quote that is never closed is given up after so many characters.
_LONGEST_CELL = 1 << 24
_LINES_TO_THE_HEADER = 200
_JOINED = (
    "the quotes from here to line {} may enclose one cell, or be the text of several rows; "
    "add a second column, such as an id, or save the file as CSV"
)


def table_rows(
    name: str, lines: Iterator[str], columns: Collection[str], is_tsv: bool
) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    first = list(islice(lines, _LINES_TO_THE_HEADER))
    # A header of one column fits any delimiter, and the first is taken.
    candidates = [
        (header, delimiter)
        for delimiter in "\t" * is_tsv + _DELIMITERS
        for header in headers_in(_whole_records(first, delimiter), columns)
    ]
    if not candidates:
        return
    (_, start, header), delimiter = max(candidates, key=lambda c: (c[0].fitness, len(c[0].titles)))
    check_header(name, header, columns)
    width = max((index + 1 for index, title in enumerate(header) if title), default=0)
    records = _records(chain(first[start - 1 :], lines), start, delimiter, width)
    next(records)
    for number, cells in records:
        if isinstance(cells, str):
            yield Row(number, {}, cells)
        elif len(cells) < width or any(map(str.strip, cells[len(header) :])):
            counts = f"the row has {len(cells)} cells and the header has {len(header)}"
            yield Row(number, {}, f"{counts}; put quotes around a cell that holds {delimiter!r}")
        else:
            breaks = cells[0].count("\n")
            is_ambiguous = delimiter == "\t" and width == 1 and breaks and '"' not in cells[0]
            problem = _JOINED.format(number + breaks) if is_ambiguous else None
            yield Row(number, dict(zip(header, cells, strict=False)), problem)


def _whole_records(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    records = _records(iter(lines), 1, delimiter)
    return ((number, cells) for number, cells in records if isinstance(cells, list))


def _records(
    lines: Iterator[str], number: int, delimiter: str, width: int | None = None
) -> Iterator[tuple[int, list[str] | str]]:
    """Each record's line number, with its cells or with the reason why it is malformed."""
    put_back: deque[str] = deque()
    taken: list[str] = []

    def source() -> Iterator[str]:
        while (line := put_back.popleft() if put_back else next(lines, None)) is not None:
            taken.append(line)
            yield line

    while True:
        taken.clear()
        reader = csv.reader(source(), delimiter=delimiter, strict=True, skipinitialspace=True)
        cells: list[str] | str
        try:
            cells, length = next(reader), len(taken)
        except StopIteration:
            return
        except csv.Error:
            cells, length = 'a quote is out of place; write "" for one inside a quoted cell', 1
        # Spreadsheets quote the cells of a TSV file, but most programs do not. A quotation mark is
        # text if it cannot be a quote, or if it would join lines that are whole rows by themselves.
        if delimiter == "\t" and (isinstance(cells, str) or _are_rows(taken, width)):
            cells, length = taken[0].rstrip("\n").split("\t"), 1
        put_back.extendleft(reversed(taken[length:]))
        # Blank rows are left out. But `""` is how programs write an empty cell in a lone column.
        is_an_empty_cell = width == 1 and taken[0].strip() == '""'
        if isinstance(cells, str) or any(map(str.strip, cells)) or is_an_empty_cell:
            yield number, cells
        number += length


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
