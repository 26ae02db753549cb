"""Checks of the arguments that several public calls share."""

import operator
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from ..errors import UsageError


def integer(name: str, value: Any, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < minimum:
        raise UsageError(f"{name} must be an integer of at least {minimum}, not {value!r}")
    return int(value)


def token_ids(name: str, value: Any) -> tuple[int, ...]:
    """One id or several, as a tuple without repeats."""
    values = value.tolist() if hasattr(value, "tolist") else value
    values = values if isinstance(values, Iterable) else [values]
    ids = tuple(dict.fromkeys(integer(f"each of {name}", item, 0) for item in values))
    if not ids:
        raise UsageError(f"{name} is empty; give at least one id, or None for the default")
    return ids


def token_list(tokens: Iterable[int]) -> list[int]:
    try:
        return list(map(operator.index, tokens))
    except TypeError:
        raise not_tokens(tokens) from None


def not_tokens(value: Any) -> UsageError:
    return UsageError(f"tokens must be a list of integer ids, not {value!r:.80}")
