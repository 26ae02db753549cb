"""Sequences of tokens that an output must not hold."""

from collections.abc import Iterable, Sequence
from typing import Any

from .. import checks
from ..backend import MatcherError
from ..bitmask.cache import Mask
from ..bitmask.follower import Point
from ..errors import UsageError
from ..tokenizer.vocabulary import Vocabulary
from .thinking import is_thought
from .walk import Layer

MAX_BAD_WORDS = 10_000
MAX_WORD_TOKENS = 256

#: The tokens that are banned after some history, and, by the token before it, longer histories.
_Node = tuple[set[int], dict[int, Any]]


class BadWords:
    """A text stands for the tokenizer's own tokens for it, with and without a space before it."""

    def __init__(self, words: Iterable[str | Sequence[int]], vocabulary: Vocabulary) -> None:
        if isinstance(words, str | bytes) or not isinstance(words, Iterable):
            raise UsageError("bad_words is a list of texts, or of lists of token ids")
        self._root: _Node = set(), {}
        for index, word in enumerate(words):
            if index == MAX_BAD_WORDS:
                raise UsageError(f"there are more than {MAX_BAD_WORDS:,} bad words; give fewer")
            for *before, last in _sequences(f"bad_words[{index}]", word, vocabulary):
                node = self._root
                for token in reversed(before):
                    node = node[1].setdefault(token, (set(), {}))
                node[0].add(last)

    def __bool__(self) -> bool:
        return any(self._root)

    def banned(self, point: Point) -> Iterable[set[int]]:
        node: _Node | None = self._root
        while node:
            yield node[0]
            node, point = point[4] and node[1].get(point[3]), point[4]

    def first_in(self, point: Point, tokens: list[int]) -> list[int]:
        """Those of `tokens` that would be part of the first bad word, were they to follow."""
        for index, token in enumerate(tokens):
            for before, banned in enumerate(self.banned(point)):
                if token in banned:
                    return tokens[max(index - before, 0) : index + 1]
            point = None, None, 0, token, point, None
        return []


class Censor(Layer):
    def __init__(self, inner: Layer, bad_words: BadWords) -> None:
        super().__init__(inner)
        self._bad_words = bad_words
        self.plain_until = -1

    def step(self, point: Point, token: int) -> Point | None:
        is_banned = any(token in banned for banned in self._bad_words.banned(point))
        return None if is_banned and not self._is_exempt(point) else self.inner.step(point, token)

    def narrow(self, point: Point, shared: Mask) -> Mask:
        mask = self.inner.narrow(point, shared)
        if self._is_exempt(point):
            return mask
        narrowed = mask.without(t for banned in self._bad_words.banned(point) for t in banned)
        if narrowed.is_empty and not mask.is_empty:
            raise MatcherError(f"bad_words ban every token that could follow the first {point[2]}")
        return narrowed

    def _is_exempt(self, point: Point) -> bool:
        """The marker that ends the thinking is forced whatever it holds."""
        return is_thought(point) and bool(self.inner.forced(point))


def _sequences(name: str, word: Any, vocabulary: Vocabulary) -> list[list[int]]:
    if isinstance(word, str):
        texts = dict.fromkeys([word, f" {word}"] if word[:1].strip() else [word])
        found = [vocabulary.encode_with_controls(text) for text in texts]
        if word in vocabulary.control_ids:
            found = found[:1]
    elif isinstance(word, Iterable) and not isinstance(word, bytes):
        found = [[checks.integer(f"each token of {name}", token, 0) for token in word]]
    else:
        raise UsageError(f"{name} should be a text or a list of token ids, not {word!r}")
    found = [tokens for tokens in found if tokens]
    if not found:
        raise UsageError(f"{name} is empty, or the tokenizer cannot spell it; remove it")
    if max(map(len, found)) > MAX_WORD_TOKENS:
        raise UsageError(f"{name} has more than {MAX_WORD_TOKENS} tokens; shorten it")
    if max(map(max, found)) >= vocabulary.size:
        raise UsageError(f"{name} has a token outside the vocabulary of {vocabulary.size}")
    return found
