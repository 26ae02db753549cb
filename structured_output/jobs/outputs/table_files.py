"""Write a table as CSV or Parquet."""

import csv
import re
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from ..inputs.rows import as_text
from .journal import replacing
from .table import Column, Table, ZonedTime, columns_of

#: A spreadsheet may run a text that starts so. A plain number is harmless.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?")
_ROWS_IN_A_GROUP = 16_384


def write_table(table: Table, path: Path, suffix: str) -> None:
    with replacing(path) as spare:
        if suffix == ".parquet":
            _write_parquet(table, spare)
        else:
            _write_delimited(table, spare, "\t" if suffix == ".tsv" else ",")


def _write_delimited(table: Table, path: Path, delimiter: str) -> None:
    # Without a byte-order mark, Excel would not read it as UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(_inert(column.name) for column in columns_of(table))
        writer.writerows(map(_inert, row.values()) for row in table)


def _inert(cell: Any) -> str:
    text = as_text(cell)
    is_a_number = isinstance(cell, int | float) or _NUMBER.fullmatch(text)
    return f"'{text}" if _FORMULA.match(text) and not is_a_number else text


def _write_parquet(table: Table, path: Path) -> None:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    columns, rows = columns_of(table), iter(table)
    schema = pyarrow.schema([(_encodable(column.name), _arrow_type(column)) for column in columns])
    with ParquetWriter(path, schema) as writer:
        while group := [list(row.values()) for row in islice(rows, _ROWS_IN_A_GROUP)]:
            cells = zip(zip(*group, strict=True), schema.types, strict=True)
            arrays = [pyarrow.array(_fitted(own, str(kind)), kind) for own, kind in cells]
            writer.write_batch(pyarrow.record_batch(arrays, schema=schema))


def _arrow_type(column: Column) -> Any:
    """A column of mixed or nested values is text, with JSON for the nested ones."""
    import pyarrow

    known = {
        bool: pyarrow.bool_(),
        int: pyarrow.int64(),
        float: pyarrow.float64(),
        date: pyarrow.date32(),
    }
    known |= {time: pyarrow.time64("us"), bytes: pyarrow.binary()}
    known |= {datetime: pyarrow.timestamp("us"), ZonedTime: pyarrow.timestamp("us", "UTC")}
    types = {float} if column.types == {int, float} else column.types
    return known.get(next(iter(types)), pyarrow.string()) if len(types) == 1 else pyarrow.string()


def _fitted(cells: tuple[Any, ...], kind: str) -> list[Any]:
    if kind == "string":
        return [None if cell is None else _encodable(as_text(cell)) for cell in cells]
    return [float(cell) if kind == "double" and cell is not None else cell for cell in cells]


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
