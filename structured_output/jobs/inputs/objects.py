"""The rows of a data frame, or of any iterable."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, is_dataclass
from typing import Any

from ...constraint.reading import plain
from ...errors import UsageError
from .rows import Row, check_header, fields_of, titles_of

_ROWS_AT_A_TIME = 1024


def object_rows(given: Any, columns: Collection[str] | None, text_column: str) -> Iterator[Row]:
    """A row that is only a text stands for the cell `text_column`."""
    if isinstance(given, Mapping | bytes) or (
        not isinstance(given, Iterable) and not is_a_frame(given)
    ):
        raise UsageError(
            f"rows are a file's name, a data frame or an iterable, not {type(given).__name__}"
        )
    if is_a_frame(given):
        names = given.column_names if hasattr(given, "to_batches") else given.columns
        check_header("the data frame", header := titles_of(names, columns or ()), columns or ())
        rows = enumerate(_cells_of(given), 1)
        yield from (Row(number, fields_of(header, cells)) for number, cells in rows)
        return
    if hasattr(given, "notna"):
        given = _with_nones(given)
    for number, item in enumerate(given, 1):
        fields = _as_a_mapping(item, text_column)
        if isinstance(fields, Mapping):
            yield Row(number, fields_of(map(str, fields), fields.values()))
        else:
            yield Row(number, {}, f"a row is a mapping or a text, not {type(item).__name__}")


def is_a_frame(given: Any) -> bool:
    """Of pandas, Polars or Arrow."""
    return any(hasattr(given, method) for method in ("itertuples", "iter_rows", "to_batches"))


def _cells_of(frame: Any) -> Iterator[Iterable[Any]]:
    if hasattr(frame, "iter_rows"):
        yield from frame.iter_rows()
    elif hasattr(frame, "to_batches"):
        for batch in frame.to_batches(_ROWS_AT_A_TIME):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
    else:
        for start in range(0, len(frame), _ROWS_AT_A_TIME):
            part = frame.iloc[start : start + _ROWS_AT_A_TIME]
            yield from _with_nones(part).itertuples(False, None)


def _with_nones(cells: Any) -> Any:
    """A frame or a column of pandas, which has several values for an empty cell."""
    return cells.astype(object).where(cells.notna(), None)


def _as_a_mapping(item: Any, text_column: str) -> Any:
    if item is None or isinstance(item, str | float):  # A column of pandas has NaN for no text.
        return {text_column: item}
    if is_dataclass(item) and not isinstance(item, type):
        return asdict(item)
    return item._asdict() if hasattr(item, "_asdict") else plain(item)
