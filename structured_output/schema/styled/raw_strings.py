"""Strings that stand in an element as they are, with no quotes or escapes."""

from ...language.automaton import SHARED
from ...language.expr import (
    ANY_CHAR,
    ANY_TEXT,
    EMPTY,
    NOTHING,
    Expr,
    alt,
    both,
    negate,
    optional,
    repeat,
    seq,
    text,
)
from ..logic.shapes import String
from ..plan.values import Form

_BREAK = text("\n")
_STARTS_WITH_A_BREAK, _ENDS_WITH_A_BREAK = seq(_BREAK, ANY_TEXT), seq(ANY_TEXT, _BREAK)


def restricted(strings: list[String], allowed: Expr) -> list[String]:
    """`strings`, narrowed to the language `allowed`.

    A pattern that this leaves empty is kept, since the matcher detects that faster than Python.
    """
    if allowed is ANY_TEXT:
        return strings
    result = []
    for string in strings:
        if string.values is None:
            result.append(string._replace(language=both(string.language, allowed)))
        elif kept := frozenset(v for v in string.values if SHARED.matches(allowed, v)):
            result.append(String(values=kept))
    return result


def between_line_breaks(
    string: String, is_free: bool, is_judged: bool
) -> list[tuple[Form, String]]:
    """The ways to write it for a parser that drops one line break from each end.

    The line break at either end is optional, unless the string itself has one there, which the
    parser would drop instead. Losing a final line break is harmless if the shorter string is valid
    too and no check could tell the two apart. `is_judged` says that the schema has checks, and
    `is_free` that the string has no pattern or minimum length.
    """
    loose = negate(_ENDS_WITH_A_BREAK)
    if string.values is None and string.quoting is ANY_TEXT and not is_judged:
        allowed = both(string.language, repeat(ANY_CHAR, string.shortest))
        loose = ANY_TEXT if is_free else alt(loose, seq(allowed, _BREAK))
    return [
        (Form(opening, closing), kept)
        for opening, start in ((_BREAK, ANY_TEXT), (EMPTY, negate(_STARTS_WITH_A_BREAK)))
        for closing, end in ((optional(_BREAK), loose), (_BREAK, negate(loose)))
        if end is not NOTHING
        for kept in restricted([string], both(start, end))
    ]
