"""Dates, times and durations, as Pydantic validates them."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import Any, NamedTuple

from pydantic_core import SchemaValidator

from ...language.expr import NOTHING, Expr
from ..texts.digits import integers, magnitudes
from ..texts.formats import CLOCK, DATE
from .basics import BOUNDS, Core, Rule, any_of, matching, regex_of
from .numeric import scaled_range

_TICK, _SECOND, _DAY = timedelta(microseconds=1), timedelta(seconds=1), timedelta(days=1)
# A moment in the future must still be there when the output is validated.
_LEAD = timedelta(minutes=10)
# A time of day is compared as a moment of this day.
_SOME_DAY = date(2000, 1, 15)
_TIME = rf"{CLOCK}:[0-5]\d(?:\.\d{{1,6}})?"
_ANY_OFFSET = f"(?:Z|[+-]{CLOCK})"


class _Limit(NamedTuple):
    moment: datetime
    is_lower: bool
    is_exclusive: bool = False


def date_rule(core: Core, _: Core) -> Rule:
    days = {name: _read("date", core[name]).toordinal() for name in BOUNDS & core.keys()}
    first, last = scaled_range(days, 1, date.max.toordinal())
    today = _now(core).toordinal()
    first = max(first, today + 1 if core.get("now_op") == "future" else 1)
    last = min(last, today - 1) if core.get("now_op") == "past" else last
    if first > last:
        return matching(NOTHING)
    if (first, last) == (1, date.max.toordinal()):
        return {"type": "string", "format": "date"}
    low, high = (date.fromordinal(day).isoformat() for day in (first, last))
    return {"type": "string", "format": "date", "pattern": f"^{_between(low, high)}"}


def moment_rule(core: Core, _: Core) -> Rule:
    """The rule for a `datetime` or a `time`.

    A regex cannot convert between time zones. So within a day of a bound that has an offset, only
    that offset and UTC are allowed.
    """
    kind, wanted = core["type"], core.get("tz_constraint")
    limits = []
    for name in sorted(BOUNDS & core.keys()):
        value = _read(kind, core[name])
        moment = datetime.combine(_SOME_DAY, value) if isinstance(value, time) else value
        limits.append(_Limit(moment, name[0] == "g", name[1] == "t"))
    if "now_op" in core:
        is_future = core["now_op"] == "future"
        limits.append(_Limit(_now(core).replace(second=0) + _LEAD * is_future, is_future, True))
    offsets = {limit.moment.utcoffset() for limit in limits} - {None}
    # Each way to end the text, with the least and the greatest offset that it can stand for.
    endings: list[tuple[str, tuple[Any, Any] | None]] = []
    if wanted in (None, "naive"):
        endings.append(("", None))
    if wanted in (None, "aware"):
        endings.append((_ANY_OFFSET, (-_DAY, _DAY)))
        offsets |= {timedelta(0)} if offsets else set()
    else:
        offsets = set() if wanted == "naive" else {timedelta(seconds=wanted)}
    endings += [(_spelled(offset), (offset, offset)) for offset in sorted(offsets)]  # type: ignore
    by_range: dict[str, list[str]] = {}
    for ending, span in endings:
        by_range.setdefault(_clock_range(kind, limits, span), []).append(ending)
    fields = _TIME if kind == "time" else f"{DATE}T{_TIME}"
    return any_of(
        [
            matching(
                f"{fields}(?:{'|'.join(ends)})",
                **({"allOf": [{"pattern": f"^{within}"}]} if within else {}),
            )
            for within, ends in by_range.items()
        ]
    )


def _clock_range(kind: str, limits: list[_Limit], offsets: tuple[Any, Any] | None) -> str:
    """A regex of the start of a text whose fields are within the limits at all these offsets."""
    if not limits:
        return ""
    start, end = datetime.min, datetime.max
    if kind == "time":
        start, end = (datetime.combine(_SOME_DAY, each) for each in (time.min, time.max))
    # Durations since the start, which unlike dates cannot overflow.
    low, high = timedelta(0), end - start
    for moment, is_lower, is_exclusive in limits:
        since, own = moment.replace(tzinfo=None) - start, moment.utcoffset()
        # Unless both have an offset, Pydantic compares the fields alone.
        since += offsets[is_lower] - own if offsets and own is not None else timedelta(0)
        if is_lower:
            low = max(low, since + _TICK * is_exclusive)
        else:
            high = min(high, since - _TICK * is_exclusive)
    first, last = -(-low // _SECOND), high // _SECOND
    if first > last:
        return "[]"
    texts = [(start + _SECOND * each).isoformat() for each in (first, last)]
    return _between(*(text.partition("T")[2] if kind == "time" else text for text in texts))


def _between(low: str, high: str) -> str:
    """A regex that matches the start of each timestamp from `low` to `high`.

    The two have the same layout, so their order as texts is their order in time.
    """
    if low == high:
        return low + r"(?:[^.]|$)"
    at = next(index for index in range(len(low)) if low[index] != high[index])
    ways = [low, high + r"(?:[^.]|$)"]
    for index in (index for index in range(at, len(low)) if low[index].isdigit()):
        above, below = int(low[index]) + 1, int(high[index]) - 1
        spans = [(low, above, below)] if index == at else [(low, above, 9), (high, 0, below)]
        ways += [f"{text[:index]}[{a}-{b}]" for text, a, b in spans if a <= b]
    return f"(?:{'|'.join(ways)})"


def _spelled(offset: timedelta) -> str:
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    sign = "-" if offset < timedelta(0) else r"\+"
    return f"{sign}{hours:02}:{minutes:02}" + ("" if offset else "|Z")


def _now(core: Core) -> datetime:
    offset = core.get("now_utc_offset")
    zone = None if offset is None else timezone(timedelta(seconds=offset))
    return datetime.now(UTC).astimezone(zone).replace(microsecond=0)


def _read(kind: str, bound: Any) -> Any:
    """A bound may be given as text, or as a date for a `datetime`."""
    return SchemaValidator({"type": kind}).validate_python(bound)


#: For each unit: how it is written around a count, its seconds, its greatest count, and what may
#: follow it while adding less than one more.
_SIXTY = r"[1-5]?\d"
_SECONDS = rf"(?:{_SIXTY}(?:\.\d{{1,6}})?S)"
_MINUTES = f"(?:{_SIXTY}M{_SECONDS}?|{_SECONDS})"
_UNITS = (
    ("P{}Y", 365 * 86400, 999_999, r"(?:(?:\d|1[01])M)?(?:[12]?\dD)?"),
    ("P{}M", 30 * 86400, 999_999, r"(?:[12]?\dD)?"),
    ("P{}W", 7 * 86400, 999_999, ""),
    ("P{}D", 86400, 99_999_999, rf"(?:T(?:(?:1?\d|2[0-3])H{_MINUTES}?|{_MINUTES}))?"),
    ("PT{}H", 3600, 99_999, f"{_MINUTES}?"),
    ("PT{}M", 60, 9_999_999, f"{_SECONDS}?"),
    ("PT{}S", 1, 999_999_999, ""),
)


def duration_rule(core: Core, _: Core) -> Rule:
    """An ISO 8601 duration in which only the first unit may overflow: `PT90M`, not `PT1H90M`."""
    ticks = {name: _read("timedelta", core[name]) // _TICK for name in BOUNDS & core.keys()}
    first, last = scaled_range(ticks, 1, 10**20)
    forms = []
    for sign, low, high in (("", max(first, 0), last), ("-", max(-last, 1), -first)):
        spans: list[tuple[str, Expr, str]] = [
            ("PT{}S", magnitudes(low, min(high, 10**15 - 1), 6), "")
        ]
        for template, seconds, most, rest in _UNITS:
            unit = seconds * 10**6
            least = -(-low // unit)
            spans.append((template, integers(least, min(high // unit, most)), ""))
            if rest:
                spans.append((template, integers(least, min((high + 1) // unit - 1, most)), rest))
        forms += [sign + t.format(regex_of(n)) + rest for t, n, rest in spans if n is not NOTHING]
    return matching("|".join(forms) or NOTHING)
