"""One request's place in its constraint."""

import operator
import sys
import threading
from collections.abc import Iterable

from . import checks
from .backend import MatcherError
from .bitmask.cache import Mask
from .bitmask.follower import Follower, Point, untrack
from .bitmask.graph import Graph, Place
from .bitmask.guarding import guarded_mask, guarded_step
from .bitmask.misses import compute_masks
from .cursor.guard import Violation
from .errors import UsageError
from .jump import MAX_JUMP, forced_tokens


class Grammar:
    """Follows the tokens of one output. Get one from `StructuredOutputManager.grammar_init`.

    Any thread may call it.
    """

    __slots__ = (
        "__weakref__",
        "_error",
        "_graph",
        "_idle",
        "_last",
        "_lock",
        "_plain_until",
        "_point",
    )

    def __init__(self, graph: Graph, max_tokens: int | None) -> None:
        self._graph = graph
        self._point: Point = graph.start(), None, 0, -1, None
        self._idle: list[Follower] = []
        self._lock = threading.Lock()
        self._error: str | None = None
        #: The length at which only a stop token fits.
        self._last = sys.maxsize if max_tokens is None else max_tokens - 1
        #: Below this length, a place's edges and its ready mask hold as they are.
        self._plain_until = self._last

    @property
    def is_finished(self) -> bool:
        """Whether a stop token was accepted or the grammar failed."""
        return self._point[0] is self._graph.end or self._error is not None

    @property
    def error(self) -> str | None:
        """Why decoding failed. The output of a grammar with an error is not valid."""
        return self._error

    def accept(self, tokens: Iterable[int]) -> bool:
        """Advance over all of `tokens`, or return `False` and stay put."""
        if type(tokens) is not list:
            tokens = token_list(tokens)
        with self._lock:
            point = self._point
            for token in tokens:
                if type(token) is not int:
                    (token,) = token_list([token])
                place, memory, length, _, _ = point
                key = token
                if place.by_length and 0 <= token < len(lengths := self._graph.plain_length):
                    key = -lengths[token] or token
                target = place.edges.get(key) if token >= 0 else None
                if (
                    type(target) is Place
                    and length < self._plain_until
                    and (memory is None or not (memory.starts or memory.is_tight))
                ):
                    point = target, memory, length + 1, token, point
                elif after := self._step(point, token):
                    point = after
                else:
                    return False
                untrack(point)
            self._point = point
            return True

    def validate(self, tokens: Iterable[int]) -> int:
        """How many of `tokens`, from the first on, could be accepted."""
        point = start = self._point
        for token in token_list(tokens):
            if (after := self._step(point, token)) is None:
                break
            point = after
        return point[2] - start[2]

    def rollback(self, n: int) -> None:
        """Undo the last `n` accepted tokens, and the error that they led to, if any."""
        with self._lock:
            point = self._point
            if checks.integer("n", n, 0) > point[2]:
                raise UsageError(f"cannot roll back {n} tokens: {point[2]} were accepted")
            for _ in range(n):
                point = point[4]
            if n:
                self._point, self._error, self._plain_until = point, None, self._last

    def fork(self) -> "Grammar":
        """An independent copy, which can also roll back what this grammar accepted."""
        twin = Grammar.__new__(Grammar)
        twin._graph, twin._idle, twin._lock = self._graph, [], threading.Lock()
        with self._lock:
            twin._point, twin._error = self._point, self._error
            twin._last, twin._plain_until = self._last, self._plain_until
        if not self._graph.shares and self._point[2]:
            # Every step will need the backend, so a copy is cheaper than a replay.
            follower = self._graph.take_follower(self._idle)
            twin._idle.append(follower.fork())
            self._idle.append(follower)
        return twin

    def forced_tokens(self) -> list[int]:
        """The tokens that must come next, for an engine to accept and feed in one forward pass.

        They are split as the tokenizer would split them, and end with a stop token if nothing else
        can follow. The grammar does not advance.
        """
        point, graph = self._point, self._graph
        if self.is_finished:
            return []
        place = point[0]
        if point[1] or place.ready is None or not graph.shares or point[2] + MAX_JUMP >= self._last:
            return forced_tokens(self, point)
        if (forced := place.forced) is None:
            forced = place.forced = forced_tokens(self, point)
            graph.charge(64 + 8 * len(forced))
        return list(forced)

    def _mask_at(self, point: Point) -> Mask:
        shared = point[0].mask or compute_masks([(self._graph, point, self._idle)])[0]
        return self._own_mask(point, shared)

    def _step(self, point: Point, token: int) -> Point | None:
        """The point after `token`, or `None` if it is not legal."""
        graph = self._graph
        place, memory, length, _, _ = point
        if self._error or place is graph.end or not 0 <= token < graph.vocabulary.size:
            return None
        stops = token in graph.stop_ids
        if length >= self._last and not stops:
            return None
        mask = place.mask or compute_masks([(graph, point, self._idle)])[0]
        try:
            if isinstance(mask, MatcherError):
                raise mask
            if not mask.allows(token):
                return None
            if graph.cursor:
                target, memory = guarded_step(graph, place, mask, memory, token)
            else:
                target = graph.end if stops else Place(None)
        except Violation:
            return None
        except MatcherError as error:
            self._fail(point, str(error))
            return None
        if not graph.shares and point[4]:
            before = point[4][0]
            before.mask = before.ready = before.risky = None  # Or the history would hold them all.
        return target, memory, length + 1, token, point

    def _own_mask(self, point: Point, shared: Mask | MatcherError) -> Mask:
        """This request's mask at `point`, from that of its place."""
        graph = self._graph
        if self._error or point[0] is graph.end:
            return graph.stop_mask
        try:
            if isinstance(shared, MatcherError):
                raise shared
            mask = guarded_mask(graph, point[0], shared, point[1])
        except MatcherError as error:
            return self._fail(point, str(error))
        if mask.is_empty:
            return self._fail(point, f"no token can continue the output after {point[2]} tokens")
        if point[2] < self._last:
            return mask
        if all(map(mask.allows, graph.stop_ids)):
            return graph.stop_mask
        return self._fail(point, f"the output is not complete after max_tokens={self._last + 1}")

    def _fail(self, point: Point, reason: str) -> Mask:
        """A failure further on, in a draft, is not the grammar's own."""
        if point is self._point:
            self._error, self._plain_until = reason, -1
            self._graph.cache.failures += 1
        return self._graph.stop_mask


def token_list(tokens: Iterable[int]) -> list[int]:
    try:
        return list(map(operator.index, tokens))
    except TypeError:
        raise UsageError(f"tokens must be a list of integer ids, not {tokens!r}") from None
