"""The `pattern` keyword: ECMA-262 regular expressions, respelled in Python's syntax."""

import re
from functools import lru_cache

from ...errors import UnsupportedError
from ...language import charset
from ...language.expr import Expr
from ...language.regex.lowering import regex_language
from ...language.regex_classes import class_body
from ...language.scanner import SourceError

_SPACE = charset.union(
    charset.of("\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"), (0x2000, 0x200B)
)
_SURROGATE_PAIR = r"u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_ESCAPE = rf"\\(?:[pP]\{{[^}}]*\}}|u\{{[0-9a-fA-F]{{1,6}}\}}|{_SURROGATE_PAIR}|c[A-Za-z]|.)"
_OUTSIDE = re.compile(rf"{_ESCAPE}|\[(\^?)((?:[^\]\\]|\\.)*+)\]|\(\?<(?![=!])[^>]*>|[.$]", re.S)
_INSIDE = re.compile(rf"{_ESCAPE}|.", re.S)
_CLASS_ESCAPE = re.compile(r"\\[dDwWsSpP]")


@lru_cache(maxsize=1024)
def pattern_language(pattern: str) -> Expr:
    """The strings that have a match of `pattern` anywhere in them."""
    try:
        return regex_language("(?a)" + _OUTSIDE.sub(_respell, pattern), search=True)
    except SourceError as error:
        # Drop the error's position: it is in the respelled pattern, which the user has never seen.
        raise UnsupportedError(error.problem) from None


def _respell(found: re.Match[str]) -> str:
    piece = found[0]
    if piece[0] == "[":
        if not found[2]:
            return r"[\s\S]" if found[1] else r"[^\s\S]"
        return f"[{found[1]}{_class_contents(found[2])}]"
    if piece[0] == "\\":
        return f"[{_escape(piece)}]" if piece[1] in "sS" else _escape(piece)
    return {".": "[^\n\r\u2028\u2029]", "$": r"\Z"}.get(piece, "(")


def _class_contents(source: str) -> str:
    pieces = _INSIDE.findall(source)
    spelled, can_start_range = [], False
    for index, piece in enumerate(pieces):
        following = pieces[index + 1 : index + 2]
        if piece == "-" and can_start_range and following and not _CLASS_ESCAPE.match(*following):
            spelled.append("-")
            can_start_range = False
        else:
            can_start_range = spelled[-1:] != ["-"] and not _CLASS_ESCAPE.match(piece)
            spelled.append(_escape(piece) if piece[0] == "\\" else re.escape(piece))
    return "".join(spelled)


def _escape(piece: str) -> str:
    """An escape sequence, in a form that may stand inside a character class."""
    letter = piece[1]
    if letter in "sS":
        return class_body(charset.complement(_SPACE) if letter == "S" else _SPACE)
    if letter == "u" and len(piece) == 12:
        pair = bytes.fromhex(piece[2:6] + piece[8:]).decode("utf-16-be")
        return f"\\U{ord(pair):08x}"
    return piece
