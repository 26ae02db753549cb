"""What the character classes of a regex hold."""

import re
import string
import sys
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import regex

from ..errors import ConstraintError
from . import charset
from .charset import CharSet


def _ascii(*spans: str) -> CharSet:
    return charset.from_ranges((ord(span[0]), ord(span[-1])) for span in spans)


#: As in `[[:alpha:]]`.
POSIX_CLASSES = {
    "alnum": _ascii("09", "AZ", "az"),
    "alpha": _ascii("AZ", "az"),
    "ascii": _ascii("\0\x7f"),
    "blank": _ascii(" ", "\t"),
    "cntrl": _ascii("\0\x1f", "\x7f"),
    "digit": _ascii("09"),
    "graph": _ascii("!~"),
    "lower": _ascii("az"),
    "print": _ascii(" ~"),
    "punct": _ascii("!/", ":@", "[`", "{~"),
    "space": _ascii(" ", "\t\r"),
    "upper": _ascii("AZ"),
    "word": _ascii("09", "AZ", "_", "az"),
    "xdigit": _ascii("09", "AF", "af"),
}
_SHORTHANDS = {"d": "digit", "w": "word", "s": "space"}
#: Unicode's spaces are in its first plane, its digits in the first two, and its letters in four.
_CLASS_ENDS = {"\\s": 0x10000, "\\d": 0x20000, "\\w": 0x40000}
#: All that an ASCII letter matches when case is ignored, as the manual of `re` lists them.
_CASES_OF_ASCII = string.ascii_letters + "\u0130\u0131\u017f\u212a"
FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}


def inline_flags(pattern: re.Pattern[str]) -> str:
    """The flags of a compiled pattern, as a group to put before it."""
    letters = "".join(name for name, flag in FLAGS.items() if pattern.flags & flag)
    return f"(?{letters})" if letters else ""


def _characters_below(end: int) -> str:
    return np.arange(end, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@lru_cache(maxsize=256)
def unicode_class(spelling: str) -> CharSet:
    """The members of `\\d`, `\\w`, `\\s` or a property such as `\\p{L}`."""
    engine: Any = regex if "{" in spelling else re
    end = _CLASS_ENDS.get(spelling, sys.maxunicode + 1)
    try:
        runs = engine.finditer(spelling + "+", _characters_below(end))
    except regex.error:
        raise ConstraintError(f"unknown Unicode property {spelling}") from None
    return charset.from_ranges((run.start(), run.end() - 1) for run in runs)


def shorthand(letter: str, flags: int, is_negated: bool = False) -> CharSet:
    """The members of `\\d`, `\\W` and the like, in a class that may be negated.

    `\\d` is only 0-9, whatever the flags. Its negation still excludes every Unicode digit, so that
    both match only what they match in `re`.
    """
    kind = letter.lower()
    is_ascii = flags & re.ASCII or (kind == "d" and is_negated == letter.isupper())
    members = POSIX_CLASSES[_SHORTHANDS[kind]] if is_ascii else unicode_class("\\" + kind)
    return charset.complement(members) if letter.isupper() else members


@lru_cache(maxsize=2048)
def class_members(
    listed: Sequence[CharSet], shorthands: str, is_negated: bool, flags: int
) -> CharSet:
    """The members of a class such as `[a-z\\d]`, given its ranges and its shorthands' letters."""
    members = charset.union(*listed)
    if members and flags & re.IGNORECASE:
        members = _in_any_case(members, flags & re.ASCII)
    if "d" in shorthands and "D" in shorthands:
        members = charset.ALL
    members = charset.union(members, *(shorthand(one, flags, is_negated) for one in shorthands))
    return charset.complement(members) if is_negated else members


def class_body(found: CharSet) -> str:
    """A set, spelled as the inside of a character class."""
    return "".join(f"\\U{first:08x}-\\U{last:08x}" for first, last in charset.ranges(found))


@cache
def _cased_characters() -> str:
    # No character past the second plane has a case.
    return "".join(c for c in map(chr, range(0x20000)) if c.lower() != c or c.upper() != c)


@lru_cache(maxsize=1024)
def _in_any_case(found: CharSet, flags: int) -> CharSet:
    cased = _CASES_OF_ASCII if found[-1] <= 0x80 else _cased_characters()
    matches = re.findall(f"[{class_body(found)}]", cased, flags | re.IGNORECASE)
    return charset.union(found, charset.of(matches))
