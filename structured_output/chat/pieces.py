"""Compare texts piece by piece, so that no marker or word is cut in two."""

import re
from collections.abc import Iterable
from itertools import dropwhile, takewhile

from ..formats.tool_calls import BLANKS

_TAG = r"<[^<>\n]+>|\[/?[A-Za-z_]\w*\]"


class Pieces:
    """A piece is one of `tokens`, a tag such as `<call>` or `[CALL]`, a word or a character."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self._tokens = dict.fromkeys(sorted(tokens, key=len, reverse=True))

    def split(self, text: str) -> list[str]:
        present = (re.escape(name) for name in self._tokens if name in text)
        return re.findall("|".join([*present, _TAG, r"\$?\w+", r"[\s\S]"]), text)

    def is_marker(self, piece: str) -> bool:
        return piece in self._tokens or bool(re.fullmatch(_TAG, piece))

    def prefix(self, first: str, second: str) -> str:
        """What both start with."""
        return "".join(_shared(self.split(first), self.split(second)))

    def suffix(self, first: str, second: str) -> str:
        """What both end with, less the ends of two tags that differ."""
        shared = _shared(self.split(first)[::-1], self.split(second)[::-1])[::-1]
        return "".join(dropwhile(lambda piece: piece == ">", shared))


def leading_blanks(text: str) -> str:
    return text.removesuffix(text.lstrip(BLANKS))


def trailing_blanks(text: str) -> str:
    return text.removeprefix(text.rstrip(BLANKS))


def _shared(first: list[str], second: list[str]) -> list[str]:
    pairs = zip(first, second, strict=False)
    return [piece for piece, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
