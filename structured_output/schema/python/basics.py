"""What the rules for Pydantic's types are written with."""

import re
from collections.abc import Mapping
from typing import Any

from ...errors import ConstraintError
from ...language import charset
from ...language.expr import Alt, Chars, Expr, Repeat, Seq, Text

#: A node of Pydantic's core schema, or the core settings of the model that it is in.
Core = Mapping[str, Any]
#: A JSON Schema whose every instance a node accepts.
Rule = dict[str, Any]

BOUNDS = frozenset(["gt", "ge", "lt", "le"])
LENGTHS = frozenset(["min_length", "max_length"])
SCALARS: Rule = {"type": ["string", "number", "boolean", "null"]}


class Unenforceable(ConstraintError):
    """`place` grows by the name of each field and class that the error passes through."""

    def __init__(self, what: str, way_out: str) -> None:
        super().__init__(what, way_out)
        self.place: list[str] = []

    def __str__(self) -> str:
        what, way_out = self.args
        return f"{'.'.join(self.place) or '#'}: {what} cannot be enforced; {way_out}"


def matching(pattern: str | Expr, **keywords: Any) -> Rule:
    """The strings that `pattern` matches from start to end."""
    source = pattern if isinstance(pattern, str) else regex_of(pattern)
    return {"type": "string", "pattern": f"^(?:{source})$", **keywords}


def any_of(rules: list[Rule]) -> Rule:
    return rules[0] if len(rules) == 1 else {"anyOf": rules}


def counts(core: Core, noun: str) -> Rule:
    """A node's `min_length` and `max_length` as keywords: `minItems` for the noun "Items"."""
    found = {f"{side}{noun}": core.get(f"{side}_length") for side in ("min", "max")}
    return {keyword: count for keyword, count in found.items() if count is not None}


def class_of(members: charset.CharSet) -> str:
    """A character class in the syntax of `pattern`."""
    pieces = (
        _character(first) + (f"-{_character(last)}" if last > first else "")
        for first, last in charset.ranges(members)
    )
    return f"[{''.join(pieces)}]"


def _character(code: int) -> str:
    return chr(code) if code < 128 and chr(code).isalnum() else f"\\u{{{code:x}}}"


def regex_of(node: Expr) -> str:
    match node:
        case Chars(members):
            return class_of(members)
        case Text(value):
            return re.escape(value)
        case Seq(items):
            return "".join(map(regex_of, items))
        case Alt(items):
            # An `Alt` has its items in the order in which they happened to be made.
            return f"(?:{'|'.join(sorted(map(regex_of, items)))})"
        case Repeat(item, low, high):
            return f"(?:{regex_of(item)}){{{low},{'' if high is None else high}}}"
    raise AssertionError(f"{type(node).__name__} has no regex")
