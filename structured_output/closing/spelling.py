"""The fewest tokens that spell a text."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ..cursor.script import to_bytes

_MAX_PIECE = 512

UNSPELLABLE = 1 << 30


class Speller:
    def __init__(self, by_text: Mapping[bytes, int]) -> None:
        self._by_text = by_text
        self._longest: dict[bytes, int] = {}
        for text in by_text:
            if len(text) > self._longest.get(text[:2], 0):
                self._longest[text[:2]] = len(text)
        data = np.frombuffer(b"\xff".join(by_text), np.uint8)
        #: Whether some token has these two bytes side by side.
        self._joins = np.zeros((256, 256), bool)
        self._joins[data[:-1], data[1:]] = True
        self._piece = lru_cache(16_384)(self._spell_piece)

    def tokens(self, data: bytes, avoid: frozenset[int] = frozenset()) -> list[int] | None:
        """`None` if it takes a token that is missing, or is one to avoid."""
        result: list[int] = []
        for index, part in enumerate(data.split(b"\xff")):
            if index % 2:
                result.append(int(part))
                continue
            for piece in self._pieces(part):
                if (tokens := self._piece(piece, avoid)) is None:
                    return None
                result += tokens
        return result

    def reach(self, text: str, avoid: frozenset[int]) -> int:
        """How many characters of a text can be spelled without the tokens to avoid."""
        data, ends = to_bytes(text), {0}
        for start in range(len(data)):
            longest = self._longest.get(data[start : start + 2], 1) if start in ends else 0
            for end in range(start + 1, min(start + longest, len(data)) + 1):
                token = self._by_text.get(data[start:end])
                if data[start:end] == b"\xff" or (token is not None and token not in avoid):
                    ends.add(end)
        return len(data[: max(ends)].decode(errors="surrogateescape"))

    def count(self, text: str) -> int:
        tokens = self.tokens(to_bytes(text))
        return UNSPELLABLE if tokens is None else len(tokens)

    def _pieces(self, data: bytes) -> Iterator[bytes]:
        """Cut where no token could reach across, since such pieces come again and again."""
        cuts = [0, len(data)]
        if len(data) > 16:
            codes = np.frombuffer(data, np.uint8)
            cuts[1:1] = (np.flatnonzero(~self._joins[codes[:-1], codes[1:]]) + 1).tolist()
        for start, end in pairwise(cuts):
            for stop in range(
                end - (end - start - 1) // _MAX_PIECE * _MAX_PIECE, end + 1, _MAX_PIECE
            ):
                yield data[max(stop - _MAX_PIECE, start) : stop]

    def _spell_piece(self, data: bytes, avoid: frozenset[int]) -> tuple[int, ...] | None:
        best: list[tuple[int, ...] | None] = [*[None] * len(data), ()]
        for start in reversed(range(len(data))):
            reach = min(start + self._longest.get(data[start : start + 2], 1), len(data))
            for end in range(reach, start, -1):
                token, rest, known = self._by_text.get(data[start:end]), best[end], best[start]
                if token is None or token in avoid or rest is None:
                    continue
                if known is None or len(rest) + 1 < len(known):
                    best[start] = (token, *rest)
        return best[0]
