"""llguidance's parametric rules: functions of one 64-bit number, and conditions on it."""

import operator
from collections.abc import Callable

from ...scanner import Scanner

_ALL_BITS = 2**64 - 1
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_NUMBER = r"\s*(0[xX][0-9a-fA-F]{1,16}|[0-9]{1,20})"


def read_parameter(scanner: Scanner) -> Callable[[int], int]:
    if scanner.take(r"_(?!\w)"):
        return lambda value: value
    if scanner.peek(_NUMBER):
        constant = _number(scanner)
        return lambda _: constant
    name = scanner.expect(r"(set_bit|clear_bit|bit_and|bit_or|incr|decr)\(", "a parameter")[1]
    read = _field if name in ("incr", "decr") else _bit if name.endswith("_bit") else _number
    bits = read(scanner)
    scanner.expect(r"\s*\)", "')'")
    lowest = bits & -bits
    functions: dict[str, Callable[[int], int]] = {
        "set_bit": lambda value: value | bits,
        "bit_or": lambda value: value | bits,
        "clear_bit": lambda value: value & ~bits,
        "bit_and": lambda value: value & bits,
        "incr": lambda value: value if value & bits == bits else value + lowest,
        "decr": lambda value: value - lowest if value & bits else value,
    }
    return functions[name]


def read_condition(scanner: Scanner) -> Callable[[int], bool]:
    if scanner.take(r"\s*true\b(?:\(\))?"):
        return lambda _: True
    found = scanner.expect(r"\s*(\w+)\(", "a condition")
    condition = _condition(scanner, found[1])
    if condition is None:
        scanner.fail(f"unknown condition '{found[1]}'", found.start(1))
    scanner.expect(r"\s*\)", "')'")
    return condition


def _condition(scanner: Scanner, name: str) -> Callable[[int], bool] | None:
    if name in ("and", "or", "not"):
        first = read_condition(scanner)
        if name == "not":
            return lambda value: not first(value)
        scanner.expect(r"\s*,", "','")
        second, combine = read_condition(scanner), all if name == "and" else any
        return lambda value: combine((first(value), second(value)))
    if name in ("bit_set", "bit_clear", "is_ones", "is_zeros"):
        tested = (_bit if name.startswith("bit") else _field)(scanner)
        wanted = tested if name in ("bit_set", "is_ones") else 0
        return lambda value: value & tested == wanted
    if compare := _COMPARISONS.get(name.removeprefix("bit_count_")):
        bits = _field(scanner)
        scanner.expect(r"\s*,", "','")
        number = _number(scanner)
        if name.startswith("bit_count_"):
            return lambda value: compare((value & bits).bit_count(), number)
        return lambda value: compare((value & bits) // (bits & -bits), number)
    return None


def _number(scanner: Scanner) -> int:
    digits = scanner.expect(_NUMBER, "a number")[1]
    return int(digits, 16 if "x" in digits.lower() else 10) & _ALL_BITS


def _bit(scanner: Scanner) -> int:
    index = _number(scanner)
    return 1 << index if index < 64 else scanner.fail("a bit's index must be below 64")


def _field(scanner: Scanner) -> int:
    """The bits of a range such as `[0:3]`."""
    if scanner.take(r"\s*_"):
        return _ALL_BITS
    start, end = map(int, scanner.expect(r"\s*\[(\d\d?):(\d\d?)\]", "bits such as [0:3]").groups())
    if not start < end <= 64:
        scanner.fail("a range of bits must be in order, and within 64")
    return (1 << end) - (1 << start)
