"""A format's templates as regexes. Partial matching tells whether more text could complete one."""

from functools import cache
from typing import NamedTuple

import regex

from ..formats.tool_calls import BLANKS, COUNTERS, Choice, Format, options

Pattern = regex.Pattern[str]

_BLANKS = f"[{BLANKS}]*+"
_JSON_CALL = '{"name"'


class Head(NamedTuple):
    """The regex of the part of a call that comes before its arguments.

    If it has a group `next`, the arguments start at that group. If it has no group `name`, a JSON
    object follows that holds both the name and the arguments.
    """

    pattern: Pattern
    #: What comes after the arguments, as a template and as a regex.
    end: str
    tail: Pattern
    format: Format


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
    return regex.compile("|".join(pattern_of(one) for one in options(choice) if one) or "(*FAIL)")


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
        if _JSON_CALL in start:
            start, end = start.partition(_JSON_CALL)[0], end.partition("}")[2]
            following = _BLANKS + r"(?P<next>\{)"
        elif start.endswith("$name"):
            following = r"(?P<next>\()" if "(" in form.name_ends else r"(?P<next>[\s<{])"
        else:
            following = ""
        pattern = regex.compile(before + pattern_of(start, {"$name": name}) + following)
        tail = regex.compile(pattern_of(end) if end else "")
        found.append(Head(pattern, end.strip(BLANKS), tail, form))
    return (*found, *(heads(form.older, True) if is_first and form.older else ()))
