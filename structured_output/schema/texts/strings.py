"""String shapes: whether they hold anything, and how their strings are spelled in JSON.

A string that only has a length may use every escape. Any other string, and every key, has one
spelling, that of `json.dumps(..., ensure_ascii=False)`, so that equal texts mean equal values.
"""

from functools import lru_cache
from json.encoder import encode_basestring as spell

from ...language import charset
from ...language.automaton import SHARED
from ...language.expr import (
    ANY_CHAR,
    ANY_TEXT,
    NOTHING,
    Alt,
    And,
    Chars,
    Expr,
    Not,
    Repeat,
    Seq,
    Text,
    alt,
    both,
    chars,
    literals,
    negate,
    repeat,
    seq,
    text,
)
from ...language.limits import MAX_REPEAT, checkpoint
from ...language.quotes import quotes_in
from ..logic.shapes import String

__all__ = ["few_strings", "simplified", "spell", "string_language", "unquoted_language"]

_ESCAPED = charset.union((0, 0x20), charset.of('"\\'))
_QUOTE = text('"')


def _one_of(characters: str) -> Expr:
    return chars(charset.of(characters))


def _any_spelling() -> Expr:
    digit, d = _one_of("0123456789abcdefABCDEF"), _one_of("dD")
    plane_0 = alt(seq(_one_of("0123456789abcefABCEF"), digit), seq(d, _one_of("01234567")))
    pair = seq(d, _one_of("89abAB"), digit, digit, text("\\u"), d, _one_of("cdefCDEF"))
    escape = alt(_one_of('"\\/bfnrt'), seq(text("u"), alt(plane_0, pair), digit, digit))
    return alt(chars(charset.complement(_ESCAPED)), seq(text("\\"), escape))


_ANY_SPELLING = _any_spelling()


def simplified(shape: String) -> String | None:
    """The shape without the lengths that its pattern implies, or `None` if it holds no string."""
    if shape.values is None:
        plain = _simplified(*shape[:3])
        if plain is None or shape.quoting is ANY_TEXT:
            return plain
        return plain._replace(quoting=shape.quoting)
    kept = frozenset(v for v in shape.values if v.isascii() or text(v) is not NOTHING)
    return String(values=kept) if kept else None


@lru_cache(maxsize=2048)
def _simplified(language: Expr, shortest: int, longest: int | None) -> String | None:
    if language is NOTHING or (longest is not None and longest < shortest):
        return None
    longest = None if longest is None else min(longest, MAX_REPEAT)
    if widths := _widths(language, {}):
        shortest = 0 if shortest <= widths[0] else shortest
        longest = None if longest is None or longest >= widths[1] else longest
        if language is ANY_TEXT or (not shortest and (longest is None or widths[0] <= longest)):
            return String(language, shortest, longest)
    sized = both(language, repeat(ANY_CHAR, shortest, longest))
    return None if SHARED.is_empty(sized) else String(language, shortest, longest)


def few_strings(shape: String) -> list[str] | None:
    """All the strings of a shape, or `None` if they are many."""
    if shape.values is not None:
        return list(shape.values)
    runs = (quote.few_runs() for quote in quotes_in(shape.quoting))
    few = next((found for found in runs if found is not None), None)
    found = SHARED.few_texts(unquoted_language(shape)) if few is None else sorted(few)
    return found if found is None or shape.quoting is ANY_TEXT else [*filter(shape.holds, found)]


def _widths(
    node: Expr, known: dict[Expr, tuple[float, float] | None]
) -> tuple[float, float] | None:
    """The lengths of the shortest and the longest text, where they can be read off."""
    if node not in known:
        parts = [part for child in node.children if (part := _widths(child, known))]
        lows, highs = [part[0] for part in parts], [part[1] for part in parts]
        known[node] = None
        match node if len(parts) == len(node.children) else None:
            case Chars():
                known[node] = 1, 1
            case Text(value):
                known[node] = len(value), len(value)
            case Seq():
                known[node] = sum(lows), sum(highs)
            case Alt():
                known[node] = min(lows), max(highs)
            case Repeat(_, low, high):
                known[node] = lows[0] * low, float("inf") if high is None else highs[0] * high
    return known[node]


def unquoted_language(shape: String) -> Expr:
    """A shape's strings as they are, with no quotes or escapes."""
    if shape.values is not None:
        return literals(shape.values)
    return both(shape.language, repeat(ANY_CHAR, shape.shortest, shape.longest))


def string_language(shape: String, key_except: list[str] | None = None) -> Expr:
    """The JSON texts of a shape's strings. For keys, give the names that they must not be."""
    if shape.values is not None:
        return literals(map(spell, shape.values))
    quoted = _quoted(shape, key_except is not None)
    # In this form, llguidance sees that most tokens are allowed without trying each.
    return both(quoted, negate(literals(map(spell, key_except)))) if key_except else quoted


@lru_cache(maxsize=2048)
def _quoted(shape: String, is_key: bool) -> Expr:
    language, shortest, longest = shape[:3]
    if language is ANY_TEXT and not is_key:
        return seq(_QUOTE, repeat(_ANY_SPELLING, shortest, longest), _QUOTE)
    return seq(_QUOTE, _encoded(both(language, repeat(ANY_CHAR, shortest, longest)), {}), _QUOTE)


def _encoded(node: Expr, known: dict[Expr, Expr]) -> Expr:
    if node not in known:
        checkpoint()
        parts = [_encoded(child, known) for child in node.children]
        match node:
            case Chars(members):
                known[node] = _encoded_characters(members)
            case Text(value):
                known[node] = text(spell(value)[1:-1])
            case Repeat(_, low, high):
                known[node] = repeat(parts[0], low, high)
            case Not():
                known[node] = both(_encoded(ANY_TEXT, known), negate(parts[0]))
            case _:
                known[node] = {Seq: seq, Alt: alt, And: both}[type(node)](*parts)  # type: ignore[index]
    return known[node]


@lru_cache(maxsize=1024)
def _encoded_characters(members: charset.CharSet) -> Expr:
    lasts: dict[str, str] = {}
    for first, last in charset.ranges(charset.intersection(members, _ESCAPED)):
        for code in range(first, last + 1):
            escape = spell(chr(code))[1:-1]
            lasts[escape[:-1]] = lasts.get(escape[:-1], "") + escape[-1]
    escapes = (seq(text(start), _one_of(ends)) for start, ends in lasts.items())
    return alt(chars(charset.difference(members, _ESCAPED)), *escapes)
