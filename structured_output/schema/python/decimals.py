"""Keep the digits of a `Decimal` that is written as a JSON number.

Pydantic reads such a number as a double first. It reads a string exactly, so it is given one.
"""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from ..outline import Schema, described_scalars

_SAYING_A_TYPE = ("type", "$ref", "allOf", "anyOf", "oneOf", "enum", "const", "format")


def parse_exactly(text: str, schema: Schema, validate: Callable[[str], Any]) -> Any:
    pieces: list[str] = []
    numbers: list[str] = []
    copied = 0
    for (_, _, start, end), parts in described_scalars(text, schema):
        digits = text[start:end].removeprefix("-")
        if digits[0].isdigit() and not digits.isdigit() and _is_decimal(parts):
            numbers.append(text[start:end])
            pieces += text[copied:start], f'"{numbers[-1]}"'
            copied = end
    try:
        return validate("".join([*pieces, text[copied:]]))
    except Exception:
        # A validator that runs before Pydantic's may need a number. It gets one that is exact.
        if not numbers or any(Decimal(n) != Decimal(repr(float(n))) for n in numbers):
            raise
    return validate(text)


def _is_decimal(parts: list[Schema]) -> bool:
    """In a union with `str`, `float` or `Any`, quotes would change which type the value gets."""
    has_rivals = any(
        part.get("type") in ("string", "number") or part.keys().isdisjoint(_SAYING_A_TYPE)
        for part in parts
    )
    return not has_rivals and any(part.get("format") == "decimal" for part in parts)
