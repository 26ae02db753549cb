"""From a schema to its plan."""

from collections.abc import Mapping
from typing import Any

from ..errors import ConstraintError
from .formulas import FALSE, Every, Leaf, Located, every, pointer_of
from .plan import ObjectPlan, Order, Plan, Quote, Value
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
    *,
    closed: bool = False,
    compact: bool = False,
    ordered: bool = False,
    any_order: bool = False,
    quote: Quote | None = None,
    whitespace: int = MAX_WHITESPACE,
    only_objects: bool = False,
    lists_calls: bool = False,
) -> Plan:
    """Raises `ConstraintError`, with the JSON pointer of the cause.

    With `lists_calls`, the document is an array of tool calls. Their arguments come in any order,
    but each call starts with its name, which a streaming parser needs first.
    """
    reader = Reader(schema, documents or {})
    if only_objects:
        reader.root = every(reader.root, Leaf(BY_TYPE["object"]))
    order = Order.ANY if any_order or lists_calls else Order.REQUIRED_ONLY
    plan = plan_of(reader, closed, Order.FIXED if ordered else order, quote)
    plan.whitespace = 0 if compact else min(whitespace, MAX_WHITESPACE)
    for array in plan.root.containers if lists_calls else ():
        for call in () if isinstance(array, ObjectPlan) else array.items[0][0].value.containers:
            if isinstance(call, ObjectPlan):
                call.order = Order.FIXED
    return plan


def plan_of(
    reader: Reader, closed: bool, order: Order = Order.REQUIRED_ONLY, quote: Quote | None = None
) -> Plan:
    try:
        values = Planner(_FAN_OUT, closed, order, quote, _MAX_UNFOLDED).values(reader.root)
    except TooLargeError:
        # Negations can multiply from level to level. As checks, they only add up.
        values = Planner(0, closed, order, quote).values(reader.root)
    blamed = prune(values)
    if not values[0]:
        raise _why_empty(values[0], blamed)
    return Plan(values[0], values, MAX_WHITESPACE, quote)


def unsatisfiable(value: Value) -> ConstraintError:
    parts = value.formula.parts if isinstance(value.formula, Every) else [value.formula]
    found = dict.fromkeys(k for part in parts if isinstance(part, Located) for k in part.keywords)
    return ConstraintError(
        f"{pointer_of(value.formula)}: no value satisfies {', '.join(found) or 'it'}; loosen it"
    )


def _why_empty(value: Value, blamed: dict[Value, Value]) -> ConstraintError:
    trail = {value}
    while value in blamed and blamed[value].formula is not FALSE:
        if blamed[value] in trail:
            return ConstraintError(
                f"{pointer_of(value.formula)}: it requires another of itself, without end; "
                "take the recursive part out of 'required', or allow null or an empty array"
            )
        value = blamed[value]
        trail.add(value)
    return unsatisfiable(value)
