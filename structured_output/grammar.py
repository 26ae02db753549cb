"""One request's place in its constraint."""

import threading
from collections.abc import Iterable

from . import checks
from .backend import MatcherError
from .bitmask.cache import Mask
from .bitmask.follower import Point, untrack
from .bitmask.graph import Place
from .errors import UsageError
from .layers.thinking import is_thought
from .layers.walk import Layer


class Grammar:
    """Follows the tokens of one output. Get one from `StructuredOutputManager.grammar_init`.

    Any thread may call it.
    """

    __slots__ = ("__weakref__", "_error", "_graph", "_layer", "_lock", "_plain_until", "_point")

    def __init__(self, layer: Layer, point: Point) -> None:
        self._layer, self._graph, self._point = layer, layer.graph, point
        self._lock = threading.Lock()
        self._error: str | None = None
        self._plain_until = layer.plain_until

    @property
    def is_finished(self) -> bool:
        """Whether a stop token was accepted or the grammar failed."""
        return self._point[0] is self._graph.end or self._error is not None

    @property
    def error(self) -> str | None:
        """Why decoding failed. The output of a grammar with an error is not valid."""
        return self._error

    @property
    def is_thinking(self) -> bool:
        """Whether the marker that ends the model's reasoning is still to come."""
        return is_thought(self._point)

    @property
    def budget_forced(self) -> bool:
        """Whether `max_tokens` took away choices from any token that was accepted.

        The output is then valid, but the model may have had more to say.
        """
        point = self._point
        while point and point[5] is None:
            point = point[4]
        return point is not None

    def accept(self, tokens: Iterable[int]) -> bool:
        """Advance over all of `tokens`, or return `False` and stay put."""
        if type(tokens) is not list:
            tokens = checks.token_list(tokens)
        with self._lock:
            point = self._point
            for token in tokens:
                if type(token) is not int:
                    (token,) = checks.token_list([token])
                place, memory, length, _, _, _ = point
                key = token
                if place.by_length and 0 <= token < len(lengths := self._graph.plain_length):
                    key = -lengths[token] or token
                target = place.edges.get(key) if token >= 0 else None
                if (
                    type(target) is Place
                    and length + place.ceiling < self._plain_until
                    and (memory is None or not (memory.starts or memory.is_tight))
                ):
                    point = target, memory, length + 1, token, point, None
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
        for token in checks.token_list(tokens):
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
                point = self._layer.back(point)
            if n:
                self._point, self._error = point, None
                self._plain_until = self._layer.plain_until

    def fork(self) -> "Grammar":
        """An independent copy, which can also roll back what this grammar accepted."""
        with self._lock:
            twin = Grammar(self._layer.fork([]), self._point)
            twin._error, twin._plain_until = self._error, self._plain_until
        if not self._graph.shares and self._point[2]:
            # Every step will need the backend, so a copy is cheaper than a replay.
            follower = self._graph.take_follower(self._layer.idle)
            twin._layer.idle.append(follower.fork())
            self._layer.idle.append(follower)
        return twin

    def forced_tokens(self) -> list[int]:
        """The tokens that must come next, for an engine to accept and feed in one forward pass.

        They are split as the tokenizer would split them, and end with a stop token if nothing else
        can follow. The grammar does not advance.
        """
        try:
            forced = [] if self.is_finished else self._layer.forced(self._point)
        except MatcherError:
            return []  # The request's own mask will report it.
        return forced[: self.validate(forced)] if forced and self._layer.wraps else forced

    def _step(self, point: Point, token: int) -> Point | None:
        """The point after `token`, or `None` if it is not legal."""
        graph = self._graph
        if self._error or point[0] is graph.end or not 0 <= token < graph.vocabulary.size:
            return None
        try:
            return self._layer.step(point, token)
        except MatcherError as error:
            self._fail(point, str(error))
            return None

    def _own_mask(self, point: Point, shared: Mask | MatcherError) -> Mask:
        """This request's mask at `point`, from that of its place."""
        if self._error or point[0] is self._graph.end:
            return self._graph.stop_mask
        try:
            if isinstance(shared, MatcherError):
                raise shared
            mask = self._layer.narrow(point, shared)
        except MatcherError as error:
            return self._fail(point, str(error))
        if mask.is_empty:
            return self._fail(point, f"no token can continue the output after {point[2]} tokens")
        return mask

    def _fail(self, point: Point, reason: str) -> Mask:
        """A failure further on, in a draft, is not the grammar's own."""
        if point is self._point:
            self._error, self._plain_until = reason, -1
            self._graph.cache.failures += 1
        return self._graph.stop_mask
