"""Tell a file's format by its name, and read its text a line at a time."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from ...constraint.reading import parse_json
from ...errors import StructuredOutputError, UsageError, summarise
from .delimited import table_rows
from .rows import Row
from .typed_files import parquet_rows, workbook_rows

_DELIMITED, _PARQUET, _WORKBOOKS = (".csv", ".tsv"), (".parquet", ".pq"), (".xlsx", ".xlsm")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".zst")
_UNDECODED = re.compile("[\udc80-\udcff]")


def is_a_table(name: str) -> bool:
    return _suffix(name) in (*_DELIMITED, *_PARQUET, *_WORKBOOKS)


def read_rows(
    name: str,
    columns: Collection[str] | None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Iterator[Row]:
    """`columns` are those that a template needs or that are kept, if there is a template."""
    suffix = _suffix(name)
    if suffix in _UNREAD:
        raise UsageError(f"cannot read a {suffix} file; save it as .xlsx, CSV or Parquet")
    if sheet is not None and suffix not in _WORKBOOKS:
        raise UsageError(f"--sheet is for an Excel workbook, which {name} is not")
    try:
        if suffix in _PARQUET:
            yield from parquet_rows(name, columns or ())
        elif suffix in _WORKBOOKS:
            yield from workbook_rows(name, columns or (), sheet)
        else:
            yield from _text_rows(name, _lines(name, encoding), columns)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(
            f"cannot read {name}: {getattr(error, 'strerror', None) or summarise(error)}"
        ) from None


def _suffix(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def _lines(name: str, encoding: str | None) -> Iterator[str]:
    with ExitStack() as stack:
        opener: Any = gzip.open if name.lower().endswith(".gz") else open
        binary: Any = sys.stdin.buffer if name == "-" else stack.enter_context(opener(name, "rb"))
        buffered = io.BufferedReader(binary)
        stack.callback(buffered.detach)
        # JSON's rule tells UTF-8, UTF-16 and UTF-32 apart, by a byte-order mark or by zeros.
        told = json.detect_encoding(buffered.peek(4)[:4])
        used = encoding if encoding and told == "utf-8" else told
        try:
            text = io.TextIOWrapper(buffered, used, "surrogateescape")
        except LookupError:
            raise UsageError(
                f"there is no encoding {encoding!r}; give one such as cp1252"
            ) from None
        stack.callback(text.detach)
        number = 0
        with suppress(UnicodeError):
            for line in text:
                if _UNDECODED.search(line):
                    break
                number += 1
                yield line.removeprefix("\ufeff")
            else:
                return
        raise UsageError(
            f"{name}, line {number + 1}: this is not {encoding or 'UTF-8'}; name the file's "
            "encoding, as in --encoding cp1252 for a CSV file that Excel saved on Windows"
        )


def _text_rows(name: str, lines: Iterator[str], columns: Collection[str] | None) -> Iterator[Row]:
    lead = []
    for line in lines:
        lead.append(line)
        if line.strip():
            break
    first, lines, suffix = "".join(lead).lstrip()[:1], chain(lead, lines), _suffix(name)
    is_json = suffix.startswith((".json", ".nd")) or first == "{"
    if suffix in _DELIMITED or (columns is not None and not is_json):
        yield from table_rows(name, lines, columns or (), suffix == ".tsv")
        return
    if first == "[":
        whole = list(lines)
        if items := _array_in("".join(whole)):
            yield from (Row(number, item) for number, item in enumerate(items, 1))
            return
        lines = iter(whole)
    yield from (_json_row(number, line) for number, line in enumerate(lines, 1) if line.strip())


def _json_row(number: int, line: str) -> Row:
    try:
        fields = parse_json(line.rstrip("\n"))
    except StructuredOutputError as error:
        return Row(number, {}, str(error).replace("line 1, ", ""))
    if not isinstance(fields, dict):
        return Row(number, {}, 'a request is an object, such as {"prompt": "..."}')
    return Row(number, fields)


def _array_in(content: str) -> list[dict[str, Any]]:
    """The objects of a file that is one JSON array of them."""
    with suppress(StructuredOutputError):
        items = parse_json(content)
        if all(isinstance(item, dict) for item in items):
            return list(items)
    return []
