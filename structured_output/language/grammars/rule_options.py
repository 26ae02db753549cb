"""The options of a rule, as in `name[lazy, max_tokens=20]`. Lark and EBNF share them."""

from collections.abc import Mapping
from typing import Any

from ...errors import ConstraintError
from ..expr import ANY_CHAR, EMPTY, Expr, both, repeat, seq, shortest_match
from ..limits import MAX_REPEAT

# These bear on what an engine reports or how it samples, and not on which texts are allowed.
_IGNORED = ("capture", "stop_capture", "temperature")
_BINDING = ("lazy", "suffix", "stop", "max_chars", "max_tokens")


def binding_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that change which texts the rule allows. Raises `ConstraintError`."""
    for name, value in options.items():
        if name not in _BINDING and name not in _IGNORED and not name.startswith("capture_hidden"):
            raise ConstraintError(f"the rule option '{name}' is not supported")
        if name.startswith("max_") and not (type(value) is int and value >= 0):
            raise ConstraintError(f"{name} must be a whole number")
    if options.get("max_tokens") == 0:
        return {"max_chars": 0}
    if "suffix" in options and "stop" in options:
        raise ConstraintError("a rule cannot have both suffix and stop")
    return {
        name: min(value, MAX_REPEAT) if name.startswith("max_") else value
        for name, value in options.items()
        if name in _BINDING and value is not False
    }


def with_options(body: Expr, options: Mapping[str, Any], marker: Expr | None = None) -> Expr:
    """`body` with its options applied, except `max_tokens`, which is set on the `Rule`.

    `marker` is the value of `suffix` or `stop`.
    """
    if not body.regular:
        raise ConstraintError(
            f"'{next(iter(options))}' cannot be enforced on a rule that is recursive, or that has "
            "a token or a schema in it; put it on a rule for plain text"
        )
    if marker is not None or "lazy" in options:
        body = shortest_match(seq(body, marker or EMPTY))
    return both(body, repeat(ANY_CHAR, 0, options.get("max_chars")))
