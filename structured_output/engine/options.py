"""Find the likeliest whole option of a choice.

An option's score is the probability that the model writes its tokens and then stops. The likeliest
first token need not start the likeliest option, so this is a search over the tree of their tokens.
A longer path is never likelier than its start. So the search goes best first, and leaves out every
path that is already less likely than some whole option.
"""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from ..tokenizer.vocabulary import Vocabulary

Path = tuple[int, ...]

#: For probabilities, every option is scored until so many paths have been read...
_ALWAYS_READ = 2_000
#: ...and then only until the other options together have less than this share.
_NEGLIGIBLE = 1e-3


@dataclass(slots=True)
class OptionTree:
    #: The option whose tokens end here.
    option: str | None = None
    children: dict[int, "OptionTree"] = field(default_factory=dict)


def option_tree(options: Iterable[str], written: bytes, vocabulary: Vocabulary) -> OptionTree:
    """The rest of each option that starts with `written`."""
    root = OptionTree()
    for option in options:
        spelled = option.encode(errors="surrogatepass")
        tokens = vocabulary.tokens_for(spelled[len(written) :])
        if tokens is not None and spelled.startswith(written):
            node = root
            for token in tokens:
                node = node.children.get(token) or node.children.setdefault(token, OptionTree())
            node.option = option
    return root


class Scored(NamedTuple):
    total: float
    #: With the stop token.
    tokens: Path
    logprobs: tuple[float, ...]


class _Unread(NamedTuple):
    """A path whose own probability is known, but not what the model writes after it."""

    node: OptionTree
    logprobs: tuple[float, ...]


class OptionSearch:
    """Call `read` for the empty path, and then for those of `next_paths`, until there are none.

    Args:
        allows: Whether the request may write these tokens, given its bad words and its budget.
        scores_all: Go on after the likeliest option is known, for `probabilities`.
    """

    def __init__(
        self,
        tree: OptionTree,
        stop_ids: Sequence[int],
        allows: Callable[[Path], bool],
        scores_all: bool,
    ) -> None:
        self.best: Scored | None = None
        self._stop_ids, self._allows, self._scores_all = list(stop_ids), allows, scores_all
        self._totals: dict[str, float] = {}
        self._unread: dict[Path, _Unread] = {(): _Unread(tree, ())}
        #: The unread paths, the likeliest first. It may still hold some that have been read.
        self._queue: list[tuple[float, Path]] = []
        self._count = 0

    def read(self, path: Path, logits: Any) -> None:
        """Take the logits that follow `path`. Its start must have been read before it."""
        if (unread := self._unread.pop(path, None)) is None:
            return
        self._count += 1
        (node, earlier), following = unread, logits.float().log_softmax(dim=-1)
        total = sum(earlier)
        for token, logprob in zip(node.children, following[[*node.children]].tolist(), strict=True):
            if logprob > -math.inf:
                self._unread[(*path, token)] = _Unread(node.children[token], (*earlier, logprob))
                heapq.heappush(self._queue, (-total - logprob, (*path, token)))
        if node.option is not None:
            stops = following[self._stop_ids]
            tokens = (*path, self._stop_ids[int(stops.argmax())])
            total += stops.logsumexp(dim=0).item()
            if total > -math.inf and self._allows(tokens):
                self._totals[node.option] = total
                if self.best is None or total > self.best.total:
                    self.best = Scored(total, tokens, (*earlier, stops.max().item()))

    def next_paths(self, room: int, free_room: int) -> list[Path]:
        """The paths to read in one pass, each after its start.

        The pass feeds about `room` tokens, with the starts of these paths. Up to `free_room` tokens
        take no more time than one, so paths fill them that may turn out not to be needed.
        """
        floor, paths, fed = self._floor(), [], set[Path]()
        further: deque[tuple[Path, OptionTree]] = deque()
        while self._queue and -self._queue[0][0] > floor and len(fed) < room:
            if (path := heapq.heappop(self._queue)[1]) in self._unread:
                paths.append(path)
                further.append((path, self._unread[path].node))
                fed.update(path[:end] for end in range(1, len(path) + 1))
        # The starts are fed again in each pass. Going on for as many tokens keeps that cost linear.
        spare = max(free_room - len(fed), len(fed) - len(paths))
        while further and spare > 0:
            path, node = further.popleft()
            for token, child in islice(node.children.items(), spare):
                paths.append((*path, token))
                further.append((paths[-1], child))
            spare -= len(node.children)
        return paths

    def probabilities(self, options: Iterable[str]) -> dict[str, float]:
        """The likeliest first."""
        weights = self._weights()
        whole = sum(weights.values())
        shares = ((option, weights.get(option, 0.0) / whole) for option in options)
        return dict(sorted(shares, key=lambda pair: -pair[1]))

    def _weights(self) -> dict[str, float]:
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
