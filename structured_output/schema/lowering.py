"""From a schema to its plan."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import ConstraintError, UnsupportedError
from ..formats.styles import JSON, Elements, Style
from ..language.expr import ANY_TEXT, Expr, alt
from ..language.grammars.dialects import string_grammar
from .logic.formulas import FALSE, Every, Leaf, Located, every, pointer_of
from .logic.shapes import BY_TYPE
from .plan.planner import Planner, TooLargeError
from .plan.pruning import prune
from .plan.values import ObjectPlan, Order, Plan, Value
from .read.reader import Reader
from .styled.styling import restyle
from .texts.spelling import Spelling
from .texts.strings import unquoted_language

MAX_WHITESPACE = 96

_FAN_OUT = 24
_MAX_UNFOLDED = 12_000
_ANY = Spelling()
_NO_OBJECTS = ("null", "boolean", "integer", "number", "string", "array")


def lower(
    schema: Any,
    documents: Mapping[str, Any] | None = None,
    *,
    closed: bool = False,
    compact: bool = False,
    ordered: bool = False,
    any_order: bool = False,
    whitespace: int = MAX_WHITESPACE,
    only_objects: bool = False,
    lists_calls: bool = False,
    style: Style = JSON,
    gap: str | None = None,
    excludes: Sequence[str] = (),
    grammar: Mapping[str, str] | None = None,
) -> Plan:
    """Raises `ConstraintError`, with the JSON pointer of the cause.

    Args:
        lists_calls: The document is an array of tool calls. Their arguments come in any order,
            but each call starts with its name, which a streaming parser needs first.
        style: In any but JSON, the document is an object.
        gap: As for `restyle`.
        excludes: Texts that no key, and no string without a pattern, may hold.
        grammar: A custom tool's, which every string must follow.
    """
    reader = Reader(schema, documents or {})
    if style != JSON and isinstance(schema, dict) and schema.get("type") in _NO_OBJECTS:
        raise UnsupportedError("#/type: this style writes an object; use the style 'json'")
    if only_objects or style != JSON:
        reader.root = every(reader.root, Leaf(BY_TYPE["object"]))
    order = Order.ANY if any_order or lists_calls else Order.REQUIRED_ONLY
    spelling = Spelling(style.banned, excludes, string_grammar(grammar) if grammar else ANY_TEXT)
    plan = plan_of(reader, closed, Order.FIXED if ordered else order, spelling)
    plan.whitespace = 0 if compact else min(whitespace, MAX_WHITESPACE)
    for array in plan.root.containers if lists_calls else ():
        for call in () if isinstance(array, ObjectPlan) else array.items[0][0].value.containers:
            if isinstance(call, ObjectPlan):
                call.order = Order.FIXED
    if style == JSON:
        return plan
    return _pruned(restyle(plan, style, gap, spelling.free), 0, is_styled=True)


def is_raw_string(schema: Any, style: Style) -> bool:
    """Whether an XML style is asked for a string alone, as a tag does that writes its own marks."""
    is_string = isinstance(schema, dict) and schema.get("type") == "string"
    return is_string and isinstance(style, Elements)


def raw_string(schema: Any, style: Style, banned: Sequence[str]) -> Expr:
    """The strings of `schema` with no quotes or escapes. None holds a text of `banned`."""
    spelling = Spelling([*style.banned, *banned], (), ANY_TEXT)
    strings = plan_of(Reader(schema, {}), False, spelling=spelling).root.strings
    if any(string.quoting is not ANY_TEXT for string in strings):
        raise ConstraintError("#/x-verbatim: a raw string in a tag cannot quote a source")
    return alt(*map(unquoted_language, strings))


def plan_of(
    reader: Reader, closed: bool, order: Order = Order.REQUIRED_ONLY, spelling: Spelling = _ANY
) -> Plan:
    try:
        values = Planner(_FAN_OUT, closed, order, spelling, _MAX_UNFOLDED).values(reader.root)
    except TooLargeError:
        # Expanding negations into shapes can multiply their number at each level of nesting. A
        # fan-out of 0 keeps them all as checks, whose number only adds up.
        values = Planner(0, closed, order, spelling).values(reader.root)
    return _pruned(values, MAX_WHITESPACE, is_styled=False)


def _pruned(values: list[Value], whitespace: int, is_styled: bool) -> Plan:
    blamed = prune(values)
    if not values[0]:
        raise _why_empty(values[0], blamed)
    return Plan(values[0], values, whitespace, is_styled)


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
