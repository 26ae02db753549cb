"""A finished answer beside the tokens that spell it."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from .._util.spans import Scalar
from ..grammar import Grammar, options_of


class Spelled:
    """`ids` are the whole output with its stop token, and `grammar` has accepted them."""

    def __init__(self, answer: str, ids: Sequence[int], grammar: Grammar) -> None:
        self.text, self.ids, self._grammar = answer.encode(), ids, grammar
        self.stops = options_of(grammar).stops
        lengths = [len(self.stops.vocabulary.spell([token])) for token in ids[:-1]]
        #: The byte at which each token starts. For those of the reasoning that is below 0.
        self.starts = list(accumulate(lengths, initial=len(self.text) - sum(lengths)))
        self._bytes = list(accumulate((len(c.encode()) for c in answer), initial=0))

    def in_bytes(self, scalar: Scalar) -> Scalar:
        return Scalar(scalar.path, *(self._bytes[offset] for offset in scalar[1:]))

    def step_at(self, offset: int) -> int:
        """The index of the token that has this byte, or else of the answer's first whole token."""
        return max(bisect_right(self.starts, offset) - 1, bisect_right(self.starts, -1))

    def grammar_before(self, step: int) -> Grammar:
        grammar = self._grammar.fork()
        grammar.rollback(len(self.ids) - step)
        return grammar
