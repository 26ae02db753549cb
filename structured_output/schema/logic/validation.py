"""Whether a finished value satisfies a formula."""

import math
from collections.abc import Hashable
from typing import Any

from .formulas import Every, ExactlyOne, Formula, Leaf, Located, Negation, Some
from .shapes import Array, Constant, Number, Object, Shape, String, constant, exact, within

_MAX_DEPTH = 24


def holds(formula: Formula, value: Any) -> bool:
    validation, pending = _Validation(), [(formula, value)]
    while True:
        try:
            result = validation.holds(*pending[-1])
        except _TooDeep as deep:
            pending.append(deep.args)
        else:
            pending.pop()
            if not pending:
                return result


def _identity(value: Any) -> Hashable:
    """Equal for the values that JSON Schema calls equal: 1 and 1.0, but not 1 and true."""
    if type(value) is list:
        return tuple(map(_identity, value))
    if type(value) is dict:
        return frozenset((name, _identity(member)) for name, member in value.items())
    return (bool, value) if type(value) is bool else value


class _TooDeep(Exception):
    """Unwinds Python's stack, so that `holds` can validate a deep part first and then retry."""


class _Validation:
    def __init__(self) -> None:
        # Without this, nested alternatives take time exponential in the depth of the value.
        self._known: dict[tuple[Located, int], bool] = {}
        self._depth = 0

    def holds(self, formula: Formula, value: Any) -> bool:
        match formula:
            case Located():
                key = formula, id(value)
                if key not in self._known:
                    if self._depth == _MAX_DEPTH:
                        self._depth = 0
                        raise _TooDeep(formula, value)
                    self._depth += 1
                    self._known[key] = self.holds(formula.body, value)
                    self._depth -= 1
                return self._known[key]
            case Leaf(shapes):
                return any(self._fits(shape, value) for shape in shapes)
            case Every(parts):
                return all(self.holds(part, value) for part in parts)
            case Some(parts):
                return any(self.holds(part, value) for part in parts)
            case ExactlyOne(parts, rivals):
                met = {index for index, rival in enumerate(rivals) if self.holds(rival, value)}
                return any(met <= {i} and self.holds(part, value) for i, part in enumerate(parts))
            case Negation(part):
                return not self.holds(part, value)
        raise AssertionError(formula)

    def _fits(self, shape: Shape, value: Any) -> bool:
        match shape, value:
            case Constant(), None | bool():
                return shape == constant(value)
            case Number(), int() | float() if type(value) is not bool:
                return (type(value) is int or math.isfinite(value)) and shape.holds(exact(value))
            case String(), str():
                return shape.holds(value)
            case Array(), list():
                return self._fits_array(shape, value)
            case Object(), dict():
                return (
                    within(len(value), shape.least, shape.most)
                    and all(name in value for name in shape.required)
                    and all(self.holds(shape.names, name) for name in value)
                    and all(self.holds(shape.member(name), v) for name, v in value.items())
                )
        return False

    def _fits_array(self, shape: Array, items: list[Any]) -> bool:
        return (
            within(len(items), shape.least, shape.most)
            and all(self.holds(shape.item(index), item) for index, item in enumerate(items))
            and (not shape.unique or len(set(map(_identity, items))) == len(items))
            and all(
                within(sum(self.holds(formula, item) for item in items[start:]), least, most)
                for formula, least, most, start in shape.contains
            )
        )
