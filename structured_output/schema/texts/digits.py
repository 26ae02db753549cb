"""The decimal texts of the numbers in a range."""

from ...language.expr import EMPTY, NOTHING, Expr, alt, chars, optional, repeat, seq, text

_DIGIT = chars((48, 58))


def signed(first: int, last: int, places: int) -> Expr:
    """As `magnitudes`, for a range that may have negative numbers."""
    negative = magnitudes(max(-last, 1), -first, places)
    return alt(magnitudes(max(first, 0), last, places), seq(text("-"), negative))


def magnitudes(first: int, last: int, places: int) -> Expr:
    """The unsigned numbers from `first` to `last`, both of which are scaled by `10 ** places`.

    For example, `magnitudes(50, 125, 2)` is 0.5 to 1.25, with one or two decimals.
    """
    if first > last:
        return NOTHING
    if not places:
        return integers(first, last)
    (low, low_part), (high, high_part) = divmod(first, 10**places), divmod(last, 10**places)
    top = 10**places - 1

    def with_fraction(start: int, end: int, least: int, most: int) -> Expr:
        fraction = _digits(f"{least:0{places}}", f"{most:0{places}}", may_stop=True)
        return seq(integers(start, end), text("."), fraction)

    if low == high:
        return with_fraction(low, low, low_part, high_part)
    return alt(
        with_fraction(low, low, low_part, top) if low_part else NOTHING,
        with_fraction(low + (low_part > 0), high - (high_part < top), 0, top),
        with_fraction(high, high, 0, high_part) if high_part < top else NOTHING,
    )


def integers(first: int, last: int) -> Expr:
    if first > last:
        return NOTHING
    low, high = str(first), str(last)
    if len(low) == len(high):
        return _digits(low, high)
    ends_full = high == "9" * len(high)
    return alt(
        _digits(low, "9" * len(low)),
        seq(chars((49, 58)), repeat(_DIGIT, len(low), len(high) - 1 - (not ends_full))),
        NOTHING if ends_full else _digits("1".ljust(len(high), "0"), high),
    )


def _digits(low: str, high: str, may_stop: bool = False) -> Expr:
    """Strings of digits from `low` to `high`. With `may_stop`, final zeros may be left out."""
    size = len(low)
    if not low.strip("0") and (not high.strip("9") or not high.strip("0")):
        return repeat(_DIGIT if high[0] == "9" else text("0"), 1 if may_stop else size, size)

    def branch(first: int, last: int, least: str, most: str) -> Expr:
        if first > last:
            return NOTHING
        rest = _digits(least, most, may_stop) if least else EMPTY
        stops = may_stop and not least.strip("0")
        return seq(chars((48 + first, 49 + last)), optional(rest) if stops else rest)

    a, b, zeros, nines = int(low[0]), int(high[0]), "0" * (size - 1), "9" * (size - 1)
    if a == b:
        return branch(a, a, low[1:], high[1:])
    return alt(
        branch(a, a, low[1:], nines) if low[1:] != zeros else NOTHING,
        branch(a + (low[1:] != zeros), b - (high[1:] != nines), zeros, nines),
        branch(b, b, zeros, high[1:]) if high[1:] != nines else NOTHING,
    )
