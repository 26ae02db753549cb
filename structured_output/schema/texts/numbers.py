"""Number shapes as languages of JSON texts.

A number must be in range twice over: as the exact decimal that is written, and as the double that a
JSON parser rounds it to.
"""

import math
import sys
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from ...errors import ConstraintError
from ...language.expr import NOTHING, Expr, alt, chars, literals, optional, seq, text
from ...language.regex.lowering import regex_language
from ..logic.shapes import Bound, Number, exact
from .digits import integers, magnitudes, signed

MAX_DIGITS = 32

# A double tells a multiple from its neighbours only up to this many digits.
_EXACT_DIGITS = 15
_MAX_TEXT = 100
_MAX_LISTED = 5_000
_MAX_STEP = 10**18  # The matcher does its arithmetic in 64 bits.
_LARGEST = exact(sys.float_info.max)
_SMALLEST = exact(5e-324)
_UNBOUNDED = regex_language(
    rf"-?(?:(?:0|[1-9]\d{{0,{MAX_DIGITS - 1}}})(?:\.\d{{1,{MAX_DIGITS}}})?"
    r"(?:[eE](?:\+?\d\d?|-\d{1,3}))?"
    rf"|[1-9](?:\.\d{{1,{MAX_DIGITS}}})?[eE]\+?(?:[12]\d\d|30[0-7]))"
)


class Multiples(NamedTuple):
    """Multiples of `step`, and of none of `off_steps`, from `first` to `last`.

    All are scaled by `10 ** places`, which makes them whole.
    """

    step: int
    off_steps: tuple[int, ...]
    places: int
    first: int
    last: int
    #: The most digits on both sides of the point together. It needs a `step` of 1.
    digits: int | None = None


@lru_cache(maxsize=2048)
def number_language(shape: Number) -> tuple[Expr, Multiples | None]:
    """The texts of a shape's numbers, and the arithmetic that must also hold of them, if any."""
    if shape == Number():
        return _UNBOUNDED, None
    if shape.values is not None:
        return literals(map(_spell, shape.values)), None
    if not has_numbers(shape):
        return NOTHING, None
    step = shape.step
    if not shape.off_steps and step in (None, 1):
        whole = _signed(shape, places=0, digits=MAX_DIGITS)
        if step:
            return whole, None
        return alt(whole, _signed(shape, MAX_DIGITS, MAX_DIGITS), _scientific(shape)), None
    places = _places(step) if step else max(6, *map(_places, shape.off_steps))
    if not step and places < _EXACT_DIGITS and max(shape.off_steps) * 10**places <= _MAX_STEP:
        return _non_multiples(shape)
    digits, scale = _whole_digits(places), 10**places
    in_range = alt(_signed(shape, 0, digits), _signed(shape, places, digits))
    if not shape.off_steps and step == Fraction(1, scale):
        return in_range, None
    off_steps = tuple(sorted((other * scale).numerator for other in shape.off_steps))
    first, last = _scaled_range(shape, places, digits)
    multiples = Multiples(int(step * scale) if step else 1, off_steps, places, first, last)
    if max((multiples.step, *off_steps)) <= _MAX_STEP:
        return in_range, multiples
    if not step or multiples.step <= _MAX_STEP:
        raise ConstraintError("a multipleOf of over 18 digits cannot be negated; remove it")
    low, high = -(-first // multiples.step), last // multiples.step
    low = max(low, min(-_MAX_LISTED // 2, high + 1 - _MAX_LISTED))  # Those nearest to zero.
    listed = (step * n for n in range(low, min(high + 1, low + _MAX_LISTED)))
    return literals(map(_spell, filter(shape.holds, listed))), None


def _non_multiples(shape: Number) -> tuple[Expr, Multiples]:
    """With no step of its own, a number may have its exact digits on either side of the point."""
    places = max(n for n in range(_EXACT_DIGITS) if max(shape.off_steps) * 10**n <= _MAX_STEP)
    (low, high), scale, most = _double_range(shape), 10**places, 10**_EXACT_DIGITS - 1
    texts = (
        signed(max(math.ceil(low * 10**n), -most), min(math.floor(high * 10**n), most), n)
        for n in range(places + 1)
    )
    off_steps = tuple(sorted((other * scale).numerator for other in shape.off_steps))
    first, last = math.ceil(max(low, -most) * scale), math.floor(min(high, most) * scale)
    return alt(*texts), Multiples(1, off_steps, places, first, last, _EXACT_DIGITS)


def has_numbers(shape: Number) -> bool:
    """Whether a shape may hold a number, by arithmetic alone."""
    if shape.step and any(shape.step % other == 0 for other in shape.off_steps):
        return False
    if not (shape.low and shape.high):
        return True
    low, high, step = shape.low.value, shape.high.value, shape.step
    if not step:
        return low < high or shape.holds(low)
    first, last = math.ceil(low / step), math.floor(high / step)
    return last - first > 8 or any(shape.holds(step * n) for n in range(first, last + 1))


def _whole_digits(places: int) -> int:
    return max(_EXACT_DIGITS - places, 1) if places else 19


def _places(value: Fraction) -> int:
    return next(n for n in range(2000) if 10**n % value.denominator == 0)


def _spell(value: Fraction) -> str:
    return str(value.numerator) if value.denominator == 1 else repr(float(value))


def _as_double(bound: Bound, inward: float) -> Fraction:
    """The bound moved inward until no text within it can be rounded to a double outside it."""
    near = float(max(min(bound.value, _LARGEST), -_LARGEST))
    sign = 1 if inward > 0 else -1
    is_integer = bound.value.denominator == 1 and not bound.is_double
    inside = (Fraction(near) - bound.value) * sign if is_integer else 0
    if inside < 0 or (bound.exclusive and (inside == 0 or exact(near) == bound.value)):
        near = math.nextafter(near, inward)
    moved = exact(near) if math.isfinite(near) else bound.value * 2
    return max(moved, bound.value) if sign > 0 else min(moved, bound.value)


def _double_range(shape: Number) -> tuple[Fraction, Fraction]:
    return (
        _as_double(shape.low, math.inf) if shape.low else -_LARGEST,
        _as_double(shape.high, -math.inf) if shape.high else _LARGEST,
    )


def _scaled_range(shape: Number, places: int, digits: int) -> tuple[int, int]:
    """The least and the greatest number that can be written, times `10 ** places`."""
    scale = 10**places
    if places:
        low, high = _double_range(shape)
        first, last = math.ceil(low * scale), math.floor(high * scale)
    else:
        first, last = _integer_range(shape)
    # Normally at most `digits` whole digits are written. If every number in range is longer, allow
    # enough digits to reach the range.
    limit = 10 ** max(digits + places, len(str(max(first, -last, 0))) + 1) - 1
    if limit >= 10 ** (digits + places + 2 if places else _MAX_TEXT) or places > _MAX_TEXT:
        return 1, 0
    return max(first, -limit), min(last, limit)


def _signed(shape: Number, places: int, digits: int) -> Expr:
    """Texts with no exponent: integers if `places` is 0, and otherwise texts with a point."""
    return signed(*_scaled_range(shape, places, digits), places)


def _integer_range(shape: Number) -> tuple[int, int]:
    def inner(bound: Bound, sign: int) -> int:
        compared = Fraction(float(bound.value)) if bound.is_double else bound.value
        value = max(bound.value * sign, compared * sign)
        return (math.floor(value) + 1 if bound.exclusive else math.ceil(value)) * sign

    far = 10**1000
    return inner(shape.low, 1) if shape.low else -far, inner(shape.high, -1) if shape.high else far


def _scientific(shape: Number) -> Expr:
    """Texts such as `1.5e-07`, with one digit before the point."""
    low, high = _double_range(shape)
    negative = _with_exponent(max(-high, _SMALLEST), min(-low, _LARGEST))
    return alt(_with_exponent(max(low, _SMALLEST), min(high, _LARGEST)), seq(text("-"), negative))


def _with_exponent(low: Fraction, high: Fraction) -> Expr:
    if low > high:
        return NOTHING
    places = 16

    def split(value: Fraction) -> tuple[Fraction, int]:
        power = len(str(value.numerator)) - len(str(value.denominator))
        power -= value < Fraction(10) ** power
        return value / Fraction(10) ** (power - places), power

    def texts(least: int, most: int, first: int, last: int) -> Expr:
        whole = integers(-(-least // 10**places), most // 10**places)
        mantissa = alt(whole, magnitudes(least, most, places))
        plus = seq(optional(text("+")), _padded(max(first, 0), last))
        exponent = alt(plus, seq(text("-"), _padded(max(-last, 1), -first)))
        return seq(mantissa, chars((69, 70, 101, 102)), exponent)

    (least, first), (most, last) = split(low), split(high)
    bottom, top = 10**places, 10 ** (places + 1) - 1
    if first == last:
        return texts(math.ceil(least), math.floor(most), first, first)
    return alt(
        texts(math.ceil(least), top, first, first) if low > _SMALLEST else NOTHING,
        texts(bottom, top, first + 1, last - 1),
        texts(bottom, math.floor(most), last, last),
    )


def _padded(first: int, last: int) -> Expr:
    return alt(integers(first, last), seq(text("0"), integers(first, min(last, 9))))
