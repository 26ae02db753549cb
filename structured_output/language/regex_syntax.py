"""Read a regex into Python's parse tree, and give its character classes their meaning."""

import re
import sys
from functools import cache, lru_cache
from re import _constants, _parser
from typing import Any

import regex

from ..errors import ConstraintError, UnsupportedError
from . import charset
from .charset import CharSet

sre: Any = _constants
Tree = list[tuple[Any, Any]]

_ASCII_CLASSES = {
    "DIGIT": charset.of("0123456789"),
    "WORD": charset.from_ranges([(48, 57), (65, 90), (95, 95), (97, 122)]),
    "SPACE": charset.of(" \t\n\r\f\v"),
}
_FLAG_LETTERS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.X: "x"}
_NOT_A_NEWLINE = charset.complement((10, 11))


def parse(pattern: str) -> tuple[Tree, int]:
    """The tree and the global flags of a pattern in Python's syntax."""
    try:
        tree = _parser.parse(pattern)
    except (re.error, OverflowError, ValueError) as error:
        raise UnsupportedError(f"invalid regular expression: {error}") from None
    return list(tree), int(tree.state.flags)


def inline_flags(pattern: re.Pattern[str]) -> str:
    """The flags of a compiled pattern, as a group to put before it."""
    letters = "".join(name for flag, name in _FLAG_LETTERS.items() if pattern.flags & flag)
    return f"(?{letters})" if letters else ""


@cache
def _every_character() -> str:
    return "".join(map(chr, range(sys.maxunicode + 1)))


@lru_cache(maxsize=256)
def unicode_class(spelling: str) -> CharSet:
    """The members of `\\d`, `\\w`, `\\s` or a property such as `\\p{L}`."""
    engine: Any = regex if "{" in spelling else re
    try:
        runs = engine.finditer(spelling + "+", _every_character())
    except regex.error:
        raise ConstraintError(f"unknown Unicode property {spelling}") from None
    return charset.from_ranges((run.start(), run.end() - 1) for run in runs)


def shorthand(name: str, flags: int) -> CharSet:
    """The members of `\\d`, `\\w` or `\\s`. Digits are 0-9 whatever the flags."""
    if name == "DIGIT" or flags & re.ASCII:
        return _ASCII_CLASSES[name]
    return unicode_class(r"\w" if name == "WORD" else r"\s")


def members(op: Any, argument: Any, flags: int) -> CharSet | None:
    """The characters that a node matches, or `None` if it is not a single character."""
    if op is sre.IN:
        return _class_members(tuple(argument), flags)
    if op is sre.LITERAL or op is sre.NOT_LITERAL:
        negation = ((sre.NEGATE, None),) if op is sre.NOT_LITERAL else ()
        return _class_members((*negation, (sre.LITERAL, argument)), flags)
    if op is sre.ANY:
        return charset.ALL if flags & sre.SRE_FLAG_DOTALL else _NOT_A_NEWLINE
    return None


@lru_cache(maxsize=2048)
def _class_members(argument: tuple[tuple[Any, Any], ...], flags: int) -> CharSet:
    if {(sre.CATEGORY, sre.CATEGORY_DIGIT), (sre.CATEGORY, sre.CATEGORY_NOT_DIGIT)} <= {*argument}:
        return () if argument[0][0] is sre.NEGATE else charset.ALL
    listed, classes, negated = [], [], argument[0][0] is sre.NEGATE
    for kind, value in argument:
        if kind is sre.CATEGORY:
            name = value.name.rpartition("_")[2]
            found = shorthand(name, flags)
            if name == "DIGIT" and not flags & re.ASCII and negated != ("_NOT_" in value.name):
                found = unicode_class(r"\d")  # What `re` takes for a digit is never a non-digit.
            classes.append(charset.complement(found) if "_NOT_" in value.name else found)
        elif kind is not sre.NEGATE:
            listed.append(value if kind is sre.RANGE else (value, value))
    result = charset.from_ranges(listed)
    if result and flags & re.IGNORECASE:
        result = _in_any_case(result, flags & re.ASCII)
    result = charset.union(result, *classes)
    return charset.complement(result) if negated else result


def class_body(found: CharSet) -> str:
    """A set, spelled as the inside of a character class."""
    return "".join(f"\\U{first:08x}-\\U{last:08x}" for first, last in charset.ranges(found))


@cache
def _cased_characters() -> str:
    # No character past the second plane has a case.
    return "".join(c for c in map(chr, range(0x20000)) if c.lower() != c or c.upper() != c)


@lru_cache(maxsize=1024)
def _in_any_case(found: CharSet, flags: int) -> CharSet:
    matches = re.findall(f"[{class_body(found)}]", _cased_characters(), flags | re.IGNORECASE)
    return charset.union(found, charset.of(matches))
