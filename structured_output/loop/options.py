"""Score whole options: those of a choice, or the values of an enum field.

An option's score is the probability that the model writes its tokens and then ends it. The
likeliest first token need not start the likeliest option, so this is a search over the tree of
their tokens. A longer path is never likelier than its start. So the search goes best first, and
leaves out every path that is already less likely than some whole option.
"""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .model import Logits

Path = tuple[int, ...]

#: For probabilities, every option is scored until so many paths have been read...
_ALWAYS_READ = 2_000
#: ...and then only until the other options together have less than this share.
_NEGLIGIBLE = 1e-3


class Option(NamedTuple):
    """One way to write a value."""

    value: Any
    tokens: Sequence[int]
    #: The tokens that end it.
    ends: Sequence[int]


@dataclass(slots=True)
class _Node:
    #: The options whose tokens end here.
    options: tuple[Option, ...] = ()
    children: dict[int, "_Node"] = field(default_factory=dict)


class OptionTree:
    """`values` are those of all the options, also of any that cannot be written."""

    def __init__(self, values: Sequence[Any], options: Iterable[Option]) -> None:
        self.values, self.root = values, _Node()
        for option in options:
            node = self.root
            for token in option.tokens:
                node = node.children.get(token) or node.children.setdefault(token, _Node())
            node.options += (option,)


class Scored(NamedTuple):
    total: float
    #: With the stop token.
    tokens: Path
    logprobs: tuple[float, ...]


class _Unread(NamedTuple):
    """A path whose own probability is known, but not what the model writes after it."""

    node: _Node
    logprobs: tuple[float, ...]


class OptionSearch:
    """Call `read` for the empty path, and then for those of `next_paths`, until there are none.

    Args:
        place: How many of the output's tokens come before the options.
        scores_all: Go on after the likeliest option is known, for `probabilities`.
        pointer: That of the field, or `None` for a choice.
        allows: Whether the request may write these tokens, given its bad words and its budget.
    """

    def __init__(
        self,
        tree: OptionTree,
        place: int,
        scores_all: bool,
        pointer: str | None = None,
        allows: Callable[[Path], bool] = lambda _: True,
    ) -> None:
        self.place, self.pointer = place, pointer
        self.best: Scored | None = None
        self._values, self._allows, self._scores_all = tree.values, allows, scores_all
        self._totals: dict[Any, float] = {}
        self._unread: dict[Path, _Unread] = {(): _Unread(tree.root, ())}
        #: The unread paths, the likeliest first. It may still hold some that have been read.
        self._queue: list[tuple[float, Path]] = []
        self._count = 0

    @property
    def has_started(self) -> bool:
        return self._count > 0

    @property
    def is_done(self) -> bool:
        while self._queue and self._queue[0][1] not in self._unread:
            heapq.heappop(self._queue)
        return self.has_started and (not self._queue or -self._queue[0][0] <= self._floor())

    def read(self, path: Path, logits: Logits) -> None:
        """Take the logits that follow `path`. Its start must have been read before it."""
        if (unread := self._unread.pop(path, None)) is None:
            return
        self._count += 1
        (node, earlier), following = unread, log_softmax(logits)
        so_far = sum(earlier)
        for token, logprob in zip(node.children, following[[*node.children]].tolist(), strict=True):
            if logprob > -math.inf:
                self._unread[(*path, token)] = _Unread(node.children[token], (*earlier, logprob))
                heapq.heappush(self._queue, (-so_far - logprob, (*path, token)))
        for option in node.options:
            ends = following[list(option.ends)]
            tokens = (*path, option.ends[int(ends.argmax())])
            total = so_far + float(np.logaddexp.reduce(ends))
            if total > -math.inf and self._allows(tokens):
                other = self._totals.get(option.value, -math.inf)
                self._totals[option.value] = float(np.logaddexp(other, total))
                if self.best is None or total > self.best.total:
                    self.best = Scored(total, tokens, (*earlier, float(ends.max())))

    def next_paths(self, room: int, free_room: int) -> list[Path]:
        """At most `room` paths to read in one pass, each after its start.

        Up to `free_room` tokens take no more time than one, so paths fill them that may turn out
        not to be needed.
        """
        # The first passes are narrow, so that a search that ends soon wastes little.
        width = min(room, free_room + self._count)
        floor, taken, fed = self._floor(), [], set[Path]()
        while self._queue and -self._queue[0][0] > floor and len(fed) < width:
            if (entry := heapq.heappop(self._queue))[1] in self._unread:
                taken.append(entry)
                fed.update(entry[1][:end] for end in range(1, len(entry[1]) + 1))
        for entry in taken:  # They stay until they are read, as the pass may fail.
            heapq.heappush(self._queue, entry)
        paths = [path for _, path in taken]
        further = deque((path, self._unread[path].node) for path in paths)
        # The starts are fed again in each pass. Going on for as many tokens keeps that cost linear.
        spare = min(max(free_room - len(fed), len(fed) - len(paths)), room - len(paths))
        while further and spare > 0:
            path, node = further.popleft()
            for token, child in islice(node.children.items(), spare):
                paths.append((*path, token))
                further.append((paths[-1], child))
            spare -= len(node.children)
        return paths

    def probabilities(self) -> dict[Any, float]:
        """The likeliest first."""
        weights = self._weights()
        whole = sum(weights.values())
        shares = ((option, weights.get(option, 0.0) / whole) for option in self._values)
        return dict(sorted(shares, key=lambda pair: -pair[1]))

    def _weights(self) -> dict[Any, float]:
        """The probability of each option that is scored, as a share of the best one's."""
        best = self.best.total if self.best else 0.0
        return {option: math.exp(total - best) for option, total in self._totals.items()}

    def _floor(self) -> float:
        """Paths with no higher log-probability than this need not be read."""
        if self.best is None or (self._scores_all and self._count < _ALWAYS_READ):
            return -math.inf
        if not self._scores_all:
            return self.best.total
        # Leave the least likely paths unread, as many as together are negligible.
        allowance = _NEGLIGIBLE * sum(self._weights().values())
        floor = -math.inf
        for total in sorted(sum(unread.logprobs) for unread in self._unread.values()):
            allowance -= math.exp(min(total - self.best.total, 700))
            if allowance < 0:
                return math.nextafter(total, -math.inf) if total == floor else floor
            floor = total
        return math.inf


def log_softmax(logits: Logits) -> Logits:
    shifted: Logits = logits - logits.max()
    shifted -= np.log(np.exp(shifted).sum())
    return shifted
