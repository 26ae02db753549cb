"""Which cells of the cache each sequence has. A cell holds one token, and forks share theirs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...loop.model import CacheFullError, Feed

Numbers = NDArray[np.int64]

_FIRST_SIZE = 1024
_NONE: Numbers = np.empty(0, np.int64)
#: Fetching a cell takes about as long as so many tokens' attention to it.
_FETCH_COST = 6


class Placed(NamedTuple):
    """A feed in the cache: all the cells of its sequences, of which the last `new` are new."""

    cells: Numbers
    new: int


class Group(NamedTuple):
    """Tokens of a pass that attend together, to the same `cells`."""

    tokens: slice
    cells: Numbers
    #: For each token and each cell, how many tokens back the cell is, or below 0 if it is not seen.
    distances: NDArray[np.int32]


class Cells:
    def __init__(self, most: int) -> None:
        self._most = most
        #: For each cell, how many sequences have it.
        self._users = np.zeros(min(_FIRST_SIZE, most), np.int32)
        self._of: dict[int, Numbers] = {}

    @property
    def size(self) -> int:
        return len(self._users)

    def place(self, feeds: Sequence[Feed]) -> list[Placed]:
        """Give the feeds' tokens cells. Raises `CacheFullError`."""
        needed = int(np.count_nonzero(self._users)) + sum(len(feed.tokens) for feed in feeds)
        if needed > self._most:
            raise CacheFullError(f"its cache of {self._most:,} tokens is full")
        if needed > self.size:
            self._users = np.pad(self._users, (0, min(2 * needed, self._most) - self.size))
        unused, placed = np.flatnonzero(self._users == 0), []
        for sequences, tokens, _ in feeds:
            new, unused = unused[: len(tokens)], unused[len(tokens) :]
            cells = np.concatenate([self._of.get(sequences[0], _NONE), new])
            self._users[new] = len(sequences)
            self._of |= dict.fromkeys(sequences, cells)
            placed.append(Placed(cells, len(tokens)))
        return placed

    def fork(self, source: int, target: int, length: int) -> None:
        self._of[target] = self._of[source][:length]
        self._users[self._of[target]] += 1

    def truncate(self, sequence: int, length: int) -> None:
        cells = self._of.pop(sequence, _NONE)
        self._users[cells[length:]] -= 1
        if length:
            self._of[sequence] = cells[:length]
        elif not self._of:
            self._users[:] = 0  # An interrupt may have left the counts too high.

    def groups(self, placed: list[Placed], call_cost: int) -> Iterator[Group]:
        """Neighbours attend together where that is cheaper, as it is if they share a long prefix.

        A unit of `call_cost` is the attention of one token to one cell.
        """
        members: list[Placed] = []
        seen = np.zeros(self.size, bool)
        start = tokens = cells = 0
        for each in placed:
            more = len(each.cells) - int(np.count_nonzero(seen[each.cells]))
            together = (cells + more) * (tokens + each.new + _FETCH_COST)
            apart = cells * (tokens + _FETCH_COST) + len(each.cells) * (each.new + _FETCH_COST)
            if members and together > apart + call_cost:
                yield _group(members, seen, slice(start, start + tokens))
                members, seen[:], start = [], False, start + tokens
                tokens, cells, more = 0, 0, len(each.cells)
            members.append(each)
            seen[each.cells] = True
            tokens, cells = tokens + each.new, cells + more
        yield _group(members, seen, slice(start, start + tokens))


def _group(members: list[Placed], seen: NDArray[np.bool_], tokens: slice) -> Group:
    cells, columns = np.flatnonzero(seen), np.cumsum(seen) - 1
    distances, row = np.full((tokens.stop - tokens.start, len(cells)), -1, np.int32), 0
    for own, count in members:
        positions = np.arange(len(own), dtype=np.int32)
        distances[row : row + count, columns[own]] = positions[-count:, None] - positions
        row += count
    return Group(tokens, cells, distances)
