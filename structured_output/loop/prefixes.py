"""The sequences in a model's cache. A new one starts as a fork of the one that is most like it."""

from bisect import bisect_left
from dataclasses import dataclass

from .model import Model


@dataclass(eq=False)
class Held:
    """A sequence, and the tokens that the model has read into it."""

    id: int
    tokens: list[int]


class Prefixes:
    """After their requests have ended, the latest `max_kept` sequences are kept for later ones."""

    def __init__(self, model: Model, max_kept: int) -> None:
        self._model, self._max_kept = model, max_kept
        self._unused = list(reversed(range(model.max_sequences)))
        self._open: list[Held] = []
        #: The one that was used longest ago comes first.
        self._kept: list[Held] = []

    @property
    def is_on(self) -> bool:
        return self._max_kept > 0

    @property
    def spare(self) -> int:
        """How many more sequences there is room for."""
        return len(self._unused)

    def longest(self, tokens: list[int]) -> tuple[Held | None, int]:
        """The sequence with the most of `tokens`, and how many. The last is left for its logits."""
        best, most = None, 0
        for held in (*self._open, *self._kept) if self.is_on else ():
            if held.tokens[most : most + 1] == tokens[most : most + 1]:
                length = min(common_length(held.tokens, tokens), len(tokens) - 1)
                is_whole = length == len(held.tokens)
                if length > most and (is_whole or self._model.can_return_to(held.id, length)):
                    best, most = held, length
        return best, most

    def open(self, tokens: list[int]) -> Held:
        """A sequence that holds as many of `tokens` as are known."""
        source, length = self.longest(tokens)
        if source in self._kept:
            self._kept.remove(source)
            self._kept.append(source)
        self._open.append(held := self.fork(source, length))
        return held

    def fork(self, source: Held | None, length: int) -> Held:
        """Unlike one from `open`, no other sequence will start from it."""
        held = Held(self._unused.pop(), source.tokens[:length] if source else [])
        if source and length:
            self._model.fork(source.id, held.id, length)
        return held

    def truncate(self, held: Held, length: int) -> None:
        """A model that cannot do so loses all of the sequence."""
        if length < len(held.tokens) and self._model.can_return_to(held.id, length):
            self._model.truncate(held.id, length)
            del held.tokens[length:]
        elif length < len(held.tokens):
            self._model.free(held.id)
            held.tokens.clear()

    def keep(self, held: Held) -> None:
        """Its request is over."""
        self._open.remove(held)
        for other in [k for k in self._kept if k.tokens == held.tokens[: len(k.tokens)]]:
            self.free(other)
        self._kept.append(held)
        if len(self._kept) > self._max_kept:
            self.evict()

    def evict(self) -> bool:
        """Free the kept sequence that was used longest ago, if there is any."""
        if has_one := bool(self._kept):
            self.free(self._kept[0])
        return has_one

    def free(self, held: Held) -> None:
        for each in (self._open, self._kept):
            if held in each:
                each.remove(held)
        self._model.free(held.id)
        self._unused.append(held.id)


def common_length(first: list[int], second: list[int]) -> int:
    # Comparing slices runs in C, and so is quicker than a loop over the tokens.
    ends = range(1, min(len(first), len(second)) + 1)
    return bisect_left(ends, True, key=lambda end: first[:end] != second[:end])
