"""A format's templates as regexes. Partial matching tells whether more text could complete one."""

from functools import cache
from typing import NamedTuple

import regex

from ..formats.styles import Elements
from ..formats.tool_calls import BLANKS, COUNTERS, Choice, Format, options

Pattern = regex.Pattern[str]

_BLANKS = f"[{BLANKS}]*+"
#: A JSON object that holds a call's name and its arguments, and perhaps an id.
_MEMBER = r"""\s*"(?P<key>[^"$]+)"\s*:\s*(?P<value>"[^"]*"|\$[a-z]+)\s*"""
_ENVELOPE = regex.compile(rf"\{{{_MEMBER}(?:,{_MEMBER})+\}}")


class Keys(NamedTuple):
    """Those of a call that is one JSON object."""

    name: str
    arguments: str


class Head(NamedTuple):
    """The regex of the part of a call that comes before its arguments.

    If it has a group `next`, the arguments start at that group. With `keys`, a JSON object follows
    that holds both the name and the arguments.
    """

    pattern: Pattern
    #: What comes after the arguments, as a template and as a regex.
    end: str
    tail: Pattern
    format: Format
    keys: Keys | None


def pattern_of(template: str, groups: dict[str, str] | None = None) -> str:
    """The regex of a template, with `groups` for its placeholders.

    Unconstrained models vary their whitespace. So any whitespace matches in place of the template's
    own, and before a control token.
    """
    known = COUNTERS | (groups or {})
    pieces = regex.split(rf"(\$[a-z]+|[{BLANKS}]+)", template.replace("<|", " <|").strip(BLANKS))
    return _BLANKS + "".join(
        known.get(piece) or (regex.escape(piece) if piece.strip(BLANKS) else _BLANKS * bool(piece))
        for piece in pieces
    )


@cache
def any_of(choice: Choice) -> Pattern:
    """The regex of any of these templates, other than empty ones."""
    longest_first = sorted(filter(None, options(choice)), key=len, reverse=True)
    return regex.compile("|".join(map(pattern_of, longest_first)) or "(*FAIL)")


@cache
def first_of(texts: tuple[str, ...]) -> Pattern:
    """The regex of any of these literal texts, which prefers the longest."""
    longest_first = sorted(texts, key=len, reverse=True)
    return regex.compile("|".join(map(regex.escape, longest_first)) or "(*FAIL)")


@cache
def heads(form: Format, is_first: bool) -> tuple[Head, ...]:
    """The ways in which a call can start. The first call includes the format's opening."""
    before = f"(?:{any_of(form.separator).pattern})*"
    if is_first:
        before = f"(?:{any_of(form.lead).pattern})?"
        before += f"(?:{any_of(form.opening).pattern})" if form.opening else ""
    name = rf'(?P<name>[^\s{{}}<>"\\{regex.escape(form.name_ends)}]{{1,256}}?)'
    found = []
    for template in options(form.call):
        start, end = template.split("$arguments")
        keys, following = None, ""
        if envelope := _envelope_in(template):
            keys, start, end = envelope
            following = _BLANKS + r"(?P<next>\{)"
        elif start.rstrip(BLANKS).endswith("$name"):
            following = f"(?P<next>[{_after_a_name(form, end)}])"
        # A name that is written twice must be the same.
        first, *others = pattern_of(start, {"$name": "\0"}).split("\0")
        own = first + (name + "(?P=name)".join(others) if others else "")
        tail = regex.compile(pattern_of(end, {"$name": name}) if end else "")
        found.append(
            Head(regex.compile(before + own + following), end.strip(BLANKS), tail, form, keys)
        )
    return (*found, *(heads(form.older, True) if is_first and form.older else ()))


def _after_a_name(form: Format, end: str) -> str:
    """The characters that end a name which no mark follows."""
    if isinstance(form.style, Elements):
        return r"\s" + regex.escape(form.style.member[0] + end[:1], special_only=False)
    return r"(" if form.style.is_call else r"\s{"


def _envelope_in(template: str) -> tuple[Keys, str, str] | None:
    """The keys of the object that holds a whole call, and what comes before and after it."""
    found = _ENVELOPE.search(template)
    if not found or template.count("$name") > 1:
        return None
    keys = dict(zip(found.captures("value"), found.captures("key"), strict=True))
    if not {'"$name"', "$arguments"} <= keys.keys():
        return None
    start, end = found.span()
    return Keys(keys['"$name"'], keys["$arguments"]), template[:start], template[end:]
