"""From a schema to its plan."""

from collections.abc import Mapping
from typing import Any

from ..errors import ConstraintError
from .formulas import FALSE, Every, Leaf, Located, every, pointer_of
from .plan import Plan, Quote, Value
from .planner import Planner, TooLargeError
from .pruning import prune
from .reader import Reader
from .shapes import BY_TYPE

MAX_WHITESPACE = 96

_FAN_OUT = 24
_MAX_UNFOLDED = 12_000


def lower(
    schema: Any,
    documents: Mapping[str, Any] | None = None,
    closed: bool = False,
    compact: bool = False,
    floating: int = 0,
    quote: Quote | None = None,
    whitespace: int = MAX_WHITESPACE,
    only_objects: bool = False,
) -> Plan:
    """An object with at most `floating` optional properties takes those in any order.

    Raises `ConstraintError`, with the JSON pointer of the cause.
    """
    reader = Reader(schema, documents or {})
    if only_objects:
        reader.root = every(reader.root, Leaf(BY_TYPE["object"]))
    plan = plan_of(reader, closed, floating, quote)
    plan.whitespace = 0 if compact else min(whitespace, MAX_WHITESPACE)
    return plan


def plan_of(
    reader: Reader,
    closed: bool,
    floating: int = 0,
    quote: Quote | None = None,
) -> Plan:
    try:
        values = Planner(_FAN_OUT, closed, quote, _MAX_UNFOLDED).values(reader.root)
    except TooLargeError:
        # Negations can multiply from level to level. Leave them to the guard.
        values = Planner(0, closed, quote).values(reader.root)
    blamed = prune(values, floating)
    if not values[0]:
        raise ConstraintError(_why_empty(values[0], blamed))
    return Plan(values[0], values, MAX_WHITESPACE, quote)


def _why_empty(value: Value, blamed: dict[Value, Value]) -> str:
    trail = {value}
    while value in blamed and blamed[value].formula is not FALSE:
        if blamed[value] in trail:
            return (
                f"{pointer_of(value.formula)}: it requires another of itself, without end; "
                "take the recursive part out of 'required', or allow null or an empty array"
            )
        value = blamed[value]
        trail.add(value)
    parts = value.formula.parts if isinstance(value.formula, Every) else [value.formula]
    found = dict.fromkeys(k for part in parts if isinstance(part, Located) for k in part.keywords)
    return f"{pointer_of(value.formula)}: no value satisfies {', '.join(found) or 'it'}; loosen it"
