"""Shapes: what a value of one JSON type must be like, with no alternatives left in it."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

from ...language.automaton import SHARED
from ...language.expr import ANY_TEXT, NOTHING, Expr, both
from ...language.quotes import meets
from .formulas import FALSE, TRUE, Formula, Leaf, every


class Constant(NamedTuple):
    """`null`, `true` or `false`."""

    text: str


class Bound(NamedTuple):
    value: Fraction
    exclusive: bool = False
    #: The schema wrote it as a float, and a large float is not exactly `value`.
    is_double: bool = False


class Number(NamedTuple):
    low: Bound | None = None
    high: Bound | None = None
    #: It is a multiple of `step`, and of none of `off_steps`.
    step: Fraction | None = None
    off_steps: frozenset[Fraction] = frozenset()
    #: With `values`, the other fields are unset.
    values: frozenset[Fraction] | None = None

    def holds(self, value: Fraction) -> bool:
        low, high = self.low, self.high
        return not (
            (self.values is not None and value not in self.values)
            or (low and (value < low.value or (low.exclusive and value == low.value)))
            or (high and (value > high.value or (high.exclusive and value == high.value)))
            or (self.step and value % self.step)
            or any(value % step == 0 for step in self.off_steps)
        )


class String(NamedTuple):
    language: Expr = ANY_TEXT
    shortest: int = 0
    longest: int | None = None
    #: With `values`, the other fields are unset.
    values: frozenset[str] | None = None
    #: The `x-verbatim` conditions: quotes that the string must be, or under `not` must not be.
    quoting: Expr = ANY_TEXT

    def holds(self, value: str) -> bool:
        if self.values is not None:
            return value in self.values
        fits = within(len(value), self.shortest, self.longest)
        return fits and SHARED.matches(self.language, value) and meets(self.quoting, value)


class Contains(NamedTuple):
    """From `least` to `most` of the items, from index `start` on, satisfy `formula`."""

    formula: Formula
    least: int = 1
    most: int | None = None
    start: int = 0


class Array(NamedTuple):
    prefix: tuple[Formula, ...] = ()
    rest: Formula = TRUE
    least: int = 0
    most: int | None = None
    unique: bool = False
    contains: tuple[Contains, ...] = ()
    #: Two of its items are equal. Only a check has this, so it is never intersected.
    has_a_repeat: bool = False

    def item(self, index: int) -> Formula:
        return self.prefix[index] if index < len(self.prefix) else self.rest


class KeyRule(NamedTuple):
    """The keys that match one of `patterns` or, if `inverted`, that match none of them and are
    not `exempt`, have values that satisfy `formula`."""

    formula: Formula
    patterns: tuple[Expr, ...] = ()
    inverted: bool = True
    exempt: frozenset[str] = frozenset()

    def covers(self, name: str) -> bool:
        if name in self.exempt:
            return False
        return any(SHARED.matches(pattern, name) for pattern in self.patterns) != self.inverted


class Members(dict[str, Formula]):
    """The formulas of named properties. It is never changed once it is in a shape."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))


class Object(NamedTuple):
    members: Members = Members()
    #: The names under `properties`, in the order in which they are generated.
    declared: tuple[str, ...] | None = None
    required: tuple[str, ...] = ()
    rules: tuple[KeyRule, ...] = ()
    names: Formula = TRUE
    least: int = 0
    most: int | None = None
    #: The object must break this other shape, by a key or a value that it forbids. That shape's
    #: `rules` apply only to keys outside its `members`. Only a check has this field, and then the
    #: other fields are unset.
    breaks: "Object | None" = None

    def member(self, name: str) -> Formula:
        own = self.members.get(name, TRUE)
        rules = [rule.formula for rule in self.rules if rule.covers(name)] if self.rules else None
        return every(own, *rules) if rules else own

    def mentioned(self) -> list[str]:
        """Every name that is treated differently from the others."""
        exempt = sorted(name for rule in self.rules for name in rule.exempt - self.members.keys())
        return list(dict.fromkeys([*(self.declared or ()), *self.required, *self.members, *exempt]))

    @property
    def is_closed(self) -> bool:
        return any(r.formula is FALSE and r.inverted and not r.patterns for r in self.rules)


Shape = Constant | Number | String | Array | Object

ONE = Fraction(1)
BY_TYPE: dict[str, tuple[Shape, ...]] = {
    "null": (Constant("null"),),
    "boolean": (Constant("true"), Constant("false")),
    "number": (Number(),),
    "string": (String(),),
    "array": (Array(),),
    "object": (Object(),),
}
ANY_VALUE = tuple(shape for shapes in BY_TYPE.values() for shape in shapes)


def only_if(shape: Shape, origin: str) -> Formula:
    """A value of the shape's type has that shape; a value of any other type passes."""
    return Leaf(tuple(shape if type(s) is type(shape) else s for s in ANY_VALUE), origin)


def within(count: int, least: int, most: int | None) -> bool:
    return least <= count and (most is None or count <= most)


def smaller(a: int | None, b: int | None) -> int | None:
    return b if a is None else a if b is None else min(a, b)


def exact(number: int | float) -> Fraction:
    """The decimal that a JSON number was written as."""
    return Fraction(number if isinstance(number, int) else repr(number))


def constant(value: Any) -> Constant:
    return Constant("null" if value is None else "true" if value else "false")


def shapes_of_values(values: list[Any]) -> tuple[Shape, ...]:
    """The shapes that hold exactly these JSON values."""
    shapes: list[Shape] = []
    if strings := frozenset(value for value in values if type(value) is str):
        shapes.append(String(values=strings))
    if numbers := frozenset(exact(value) for value in values if type(value) in (int, float)):
        shapes.append(Number(values=numbers))
    for value in values:
        if value is None or type(value) is bool:
            shapes.append(constant(value))
        elif type(value) is list:
            items = tuple(Leaf(shapes_of_values([item])) for item in value)
            shapes.append(Array(items, FALSE, len(items), len(items)))
        elif type(value) is dict:
            members = Members((k, Leaf(shapes_of_values([v]))) for k, v in value.items())
            closed = KeyRule(FALSE, exempt=frozenset(value))
            shapes.append(Object(members, tuple(value), tuple(value), (closed,)))
    return tuple(shapes)


def intersect(a: Shape, b: Shape) -> Shape | None:
    """What two shapes have in common, or `None` where that is plainly nothing."""
    match a, b:
        case Constant(), Constant():
            return a if a == b else None
        case Number(), Number():
            return _intersect_numbers(a, b)
        case String(), String():
            return _intersect_strings(a, b)
        case Array(), Array():
            return _intersect_arrays(a, b)
        case Object(), Object():
            return _intersect_objects(a, b)
    return None


def _intersect_numbers(a: Number, b: Number) -> Number | None:
    if listed := a.values or b.values:
        kept = frozenset(value for value in listed if a.holds(value) and b.holds(value))
        return Number(values=kept) if kept else None
    low = max(filter(None, (a.low, b.low)), default=None)
    high = min(filter(None, (a.high, b.high)), key=lambda h: (h.value, -h.exclusive), default=None)
    step = common_multiple(a.step, b.step) if a.step and b.step else a.step or b.step
    return Number(low, high, step, a.off_steps | b.off_steps)


def common_multiple(a: Fraction, b: Fraction) -> Fraction:
    return Fraction(math.lcm(a.numerator, b.numerator), math.gcd(a.denominator, b.denominator))


def _intersect_strings(a: String, b: String) -> String | None:
    if listed := min(filter(None, (a.values, b.values)), key=len, default=None):
        kept = frozenset(value for value in listed if a.holds(value) and b.holds(value))
        return String(values=kept) if kept else None
    language, quoting = both(a.language, b.language), both(a.quoting, b.quoting)
    if language is NOTHING or quoting is NOTHING:
        return None
    lengths = max(a.shortest, b.shortest), smaller(a.longest, b.longest)
    return String(language, *lengths, quoting=quoting)


def _intersect_arrays(a: Array, b: Array) -> Array:
    return Array(
        tuple(every(a.item(i), b.item(i)) for i in range(max(len(a.prefix), len(b.prefix)))),
        every(a.rest, b.rest),
        max(a.least, b.least),
        smaller(a.most, b.most),
        a.unique or b.unique,
        _merged(a.contains, b.contains),
    )


def _intersect_objects(a: Object, b: Object) -> Object:
    members = Members(a.members)
    for name, formula in b.members.items():
        members[name] = every(members[name], formula) if name in members else formula
    return Object(
        members,
        a.declared if b.declared is None else _merged(a.declared or (), b.declared),
        _merged(a.required, b.required),
        _merged(a.rules, b.rules),
        every(a.names, b.names),
        max(a.least, b.least),
        smaller(a.most, b.most),
    )


def _merged(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(a + b)) if a and b else a or b
