"""Numbers, as Pydantic validates them."""

import math
from fractions import Fraction
from typing import Any

from ...language.expr import NOTHING, Expr, alt
from ..logic.shapes import exact
from ..texts.digits import signed
from ..texts.numbers import MAX_DIGITS
from .basics import BOUNDS, Core, Rule, any_of, matching

_KEYWORDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
#: A double holds any decimal of this many digits.
DOUBLE_DIGITS = 15
# Pydantic finds a multiple with doubles and a tolerance of 1e-9, which larger values can miss.
_LARGEST_INEXACT_MULTIPLE = 2_000_000
_UNSIGNED = r"(?:0|[1-9]\d{0,15})(?:\.\d{1,16})?"
_BYTE_UNITS = "[bB]|[kKMGTPE]i?(?:B|bit)|[kmgtpe]i?b"


def number_rule(core: Core, _: Core) -> Rule:
    rule = {"type": "integer" if core["type"] == "int" else "number", **_bounds(core)}
    if core.get("multiple_of") is None:
        return rule
    step = _fraction(core["multiple_of"])
    rule["multipleOf"] = _json_number(step)
    if core["type"] == "int":
        return rule
    # A whole number comes out exactly if the step's double is within half a unit of rounding.
    is_close = abs(Fraction(float(step)) - step) <= step / 2**54
    limit = min(10**DOUBLE_DIGITS, int(step * 2**50))
    wholes = [{"type": "integer", **_within(limit)}] if is_close else []
    is_exact = Fraction(float(step)) == step
    return rule | any_of(
        [_within(limit if is_exact else min(limit, _LARGEST_INEXACT_MULTIPLE)), *wholes]
    )


def decimal_rule(core: Core, _: Core) -> Rule:
    """A `Decimal` as a JSON string, or as a number, which is read as a double and so is shorter."""
    digits, places = core.get("max_digits"), core.get("decimal_places")
    step = None if core.get("multiple_of") is None else _fraction(core["multiple_of"])
    if places is not None:
        layouts = [(MAX_DIGITS if digits is None else max(digits - places, 0), places)]
    elif digits is not None:
        layouts = [(digits - each, each) for each in range(min(digits, MAX_DIGITS) + 1)]
    else:
        layouts = [(MAX_DIGITS, MAX_DIGITS)]
    number: Rule = {"type": "number", **_bounds(core)}
    number |= {} if step is None else {"multipleOf": _json_number(step)}
    if digits is not None or places is not None:
        number["allOf"] = [any_of([_laid_out(*layout) for layout in layouts])]
    if step is not None:
        own = next((n for n in range(MAX_DIGITS) if step == Fraction(1, 10**n)), None)
        if own is None:
            return number
        layouts = [(whole, min(fraction, own)) for whole, fraction in layouts]
    return any_of([number, matching(alt(*(decimal_texts(core, *each) for each in layouts)))])


def _laid_out(whole: int, places: int) -> Rule:
    places = min(places, DOUBLE_DIGITS - 1)
    limit = 10 ** min(whole, DOUBLE_DIGITS)
    rule = {
        "multipleOf": float(f"1e-{places}"),
        "exclusiveMinimum": -limit,
        "exclusiveMaximum": limit,
    }
    # Zero counts as one digit before the point.
    return rule if whole else rule | {"not": {"const": 0}}


def decimal_texts(core: Core, whole: int, places: int) -> Expr:
    """Texts within the bounds, with at most so many digits before the point and after it."""

    def texts(own_places: int) -> Expr:
        limit = 10 ** (min(whole, MAX_DIGITS) + own_places) - 1
        return signed(*scaled_range(core, 10**own_places, limit), own_places)

    return alt(
        texts(0) if whole else NOTHING, texts(min(places, MAX_DIGITS)) if places else NOTHING
    )


def scaled_range(core: Core, scale: int, limit: int) -> tuple[int, int]:
    """The first and the last whole number within the bounds times `scale`, and within `limit`."""
    first, last = -limit, limit
    for name, value in _finite_bounds(core).items():
        bound = value * scale
        if name in ("ge", "gt"):
            first = max(first, math.ceil(bound) if name == "ge" else math.floor(bound) + 1)
        else:
            last = min(last, math.floor(bound) if name == "le" else math.ceil(bound) - 1)
    return first, last


def fraction_rule(core: Core, _: Core) -> Rule:
    if BOUNDS & core.keys():
        return matching(decimal_texts(core, MAX_DIGITS, MAX_DIGITS))
    return matching(rf"-?(?:{_UNSIGNED}|\d{{1,16}}/[1-9]\d{{0,15}})")


def complex_rule(*_: Core) -> Rule:
    return matching(f"-?{_UNSIGNED}(?:j|[+-]{_UNSIGNED}j)?")


def byte_size_rule(core: Core, _: Core) -> Rule:
    whole = {"type": "integer", "minimum": 0}
    if BOUNDS & core.keys():
        return {"allOf": [whole, _bounds(core)]}
    return any_of([whole, matching(f"{_UNSIGNED}(?: ?(?:{_BYTE_UNITS}))?")])


def _within(limit: int) -> Rule:
    return {"minimum": -limit, "maximum": limit}


def _fraction(value: Any) -> Fraction:
    return exact(value) if isinstance(value, float) else Fraction(value)


def _json_number(value: Fraction) -> int | float:
    return value.numerator if value.denominator == 1 else float(value)


def _finite_bounds(core: Core) -> dict[str, Fraction]:
    given = {name: core[name] for name in _KEYWORDS if core.get(name) is not None}
    return {name: _fraction(value) for name, value in given.items() if abs(value) != math.inf}


def _bounds(core: Core) -> Rule:
    """A bound that JSON cannot spell is moved inward."""
    rule = {}
    for name, value in _finite_bounds(core).items():
        # Pydantic compares a float field as a double, even where the bound is a whole number.
        number = float(value) if core["type"] == "float" else _json_number(value)
        inward = 1 if name in ("ge", "gt") else -1
        if core["type"] != "float" and (exact(number) - value) * inward < 0:
            number = math.nextafter(number, inward * math.inf)
        rule[_KEYWORDS[name]] = number
    return rule
