"""Read text, JSON and YAML from files in any common encoding."""

import json
import math
import os
from pathlib import Path
from typing import Any

from ..errors import ConstraintError


def decode(data: bytes, errors: str = "strict") -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    return data.decode(json.detect_encoding(data), errors)


def read_text(source: str | bytes | os.PathLike[str]) -> str:
    """The text itself, or that of a file. Raises `ConstraintError`."""
    if isinstance(source, str):
        return source.removeprefix("\ufeff")
    name = "the text" if isinstance(source, bytes) else os.fspath(source)
    try:
        return decode(source if isinstance(source, bytes) else Path(source).read_bytes())
    except OSError as error:
        raise ConstraintError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConstraintError(f"{name}, line {line}: not UTF-8; save it as UTF-8") from None


def parse_json(source: str, takes_repeated_keys: bool = True) -> Any:
    """Strict JSON. Raises `ConstraintError` with the line and column."""
    try:
        hook = None if takes_repeated_keys else _once_each
        return json.loads(
            source, parse_float=_finite, parse_constant=_finite, object_pairs_hook=hook
        )
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ConstraintError(f"invalid JSON at {place}: {error.msg}") from None
    except RecursionError:
        raise ConstraintError("the JSON is nested too deeply; flatten it") from None
    except ValueError as error:
        raise ConstraintError(f"invalid JSON: {error}") from None


def read_data(source: str | bytes | os.PathLike[str]) -> Any:
    """JSON or, from a file that is named as such, YAML. Raises `ConstraintError`."""
    text = read_text(source)
    if isinstance(source, os.PathLike) and Path(source).suffix.lower() in (".yaml", ".yml"):
        from .yaml_files import parse_yaml

        return parse_yaml(text)
    return parse_json(text)


def plain(value: Any) -> Any:
    """An SDK's object as the data that it would send."""
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(by_alias=True, exclude_none=True)
    return value


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


def _finite(spelled: str) -> float:
    if not math.isfinite(value := float(spelled)):
        raise ValueError(f"{spelled} is not a finite number")
    return value
