"""The rows of a Parquet file or an Excel workbook, whose cells have types."""

import warnings
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from typing import Any, NamedTuple

from ..._util.extras import require
from ...errors import StructuredOutputError, UsageError, summarise
from .rows import Row, as_text, check_header, fields_of, headers_in, titles_of

_ROWS_AT_A_TIME, _BUFFER_BYTES = 1024, 1 << 20
_UNSAVED = "a formula has no saved value; open the workbook in a spreadsheet, and save it"


class _Sheet(NamedTuple):
    sheet: Any
    header_line: int
    titles: list[str]


def parquet_rows(name: str, columns: Collection[str]) -> Iterator[Row]:
    require("pyarrow", "a Parquet file")
    from pyarrow.parquet import ParquetFile

    with _reading(name), ParquetFile(name, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
        names = file.schema_arrow.names
        check_header(name, header := titles_of(names, columns), columns)
        wanted = {t: own for t, own in zip(header, names, strict=True) if t in ("id", *columns)}
        batches = file.iter_batches(_ROWS_AT_A_TIME, columns=[*wanted.values()], use_threads=False)
        records = (record for batch in batches for record in batch.to_pylist())
        for number, record in enumerate(records, 1):
            yield Row(number, fields_of(wanted, map(record.get, wanted.values())))


def workbook_rows(name: str, columns: Collection[str], wanted: str | None) -> Iterator[Row]:
    """A formula stands for the value that was saved with it."""
    with _reading(name), closing(_workbook(name, with_formulas=False)) as book:
        sheets = [sheet for sheet in book.worksheets if wanted in (None, sheet.title)]
        if not sheets:
            raise UsageError(f"{name} has no sheet {wanted!r}; it has {', '.join(book.sheetnames)}")
        found = [_with_its_header(sheet, columns) for sheet in sheets]
        fitting = [each for each in found if {*columns} <= {*each.titles}]
        if len(fitting) > 1:
            names = ", ".join(repr(each.sheet.title) for each in fitting)
            raise UsageError(
                f"the sheets {names} of {name} all have the columns; choose one with --sheet"
            )
        sheet, start, header = (fitting or found)[0]
        check_header(name, header, columns)
        with closing(_formulas(name, sheet.title)) as formulas:
            for number, row in enumerate(sheet.iter_rows(start + 1), start + 1):
                cells = [_plain(cell.value) for cell in row]
                # A formula with no saved value reads as a cell that is there, but has no number.
                blanks = {
                    cell.column
                    for title, cell in zip(header, row, strict=False)
                    if title in columns and cell.value is None and cell.data_type == "n"
                    if hasattr(cell, "column")
                }
                if blanks and blanks & next(own for line, own in formulas if line == number):
                    yield Row(number, dict.fromkeys(header) | fields_of(header, cells), _UNSAVED)
                elif any(as_text(cell).strip() for cell in cells):
                    yield Row(number, dict.fromkeys(header) | fields_of(header, cells))


def _workbook(name: str, with_formulas: bool) -> Any:
    require("openpyxl", "an Excel workbook")
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # They are about styles.
        book = load_workbook(name, read_only=True, data_only=not with_formulas)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs record too few rows there.
    return book


def _formulas(name: str, sheet: str) -> Generator[tuple[int, set[int]], None, None]:
    """Each row's number, and its columns that have a formula. The file is read once more."""
    with closing(_workbook(name, with_formulas=True)) as book:
        for number, row in enumerate(book[sheet].iter_rows(), 1):
            yield number, {cell.column for cell in row if cell.data_type == "f"}


def _with_its_header(sheet: Any, columns: Collection[str]) -> _Sheet:
    headers = headers_in(enumerate(sheet.iter_rows(values_only=True), 1), columns)
    header = max(headers, default=None)
    return _Sheet(sheet, header.line, header.titles) if header else _Sheet(sheet, 0, [])


def _plain(cell: Any) -> Any:
    """Excel has no type for a date alone, and escapes a carriage return."""
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date()
    return cell.replace("_x000D_\n", "\n") if isinstance(cell, str) else cell


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, StructuredOutputError):
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise UsageError(f"cannot read {name}: {summarise(error)}") from None
