"""The innermost layer, which follows the constraint alone, and the base of the others."""

import copy
from typing import Self

from ..backend import MatcherError
from ..bitmask.cache import Mask
from ..bitmask.follower import Follower, Point
from ..bitmask.graph import Graph, Place
from ..bitmask.guarding import guarded_mask, guarded_step
from ..bitmask.misses import compute_masks
from ..cursor.guard import Violation
from .jump import forced_tokens


class Layer:
    """Steps from point to point, and holds no position of its own.

    Its methods raise `MatcherError` where the output cannot go on. Unless it overrides them, they
    pass through to the layer inside it.
    """

    wraps = True

    def __init__(self, inner: "Layer") -> None:
        self.inner = inner
        self.graph: Graph = inner.graph
        self.idle: list[Follower] = inner.idle
        #: While a point's length and its place's ceiling add up to less than this, the place's
        #: edges and its ready mask hold as they are.
        self.plain_until: int = inner.plain_until

    def step(self, point: Point, token: int) -> Point | None:
        """The point after a token of the vocabulary, or `None` if it is not legal."""
        return self.inner.step(point, token)

    def narrow(self, point: Point, shared: Mask) -> Mask:
        """This request's mask, from that of the point's place."""
        return self.inner.narrow(point, shared)

    def back(self, point: Point) -> Point:
        """The point before the last token."""
        return self.inner.back(point)

    def forced(self, point: Point) -> list[int]:
        """Tokens that must come next, though this layer may not allow them all."""
        return self.inner.forced(point)

    def fork(self, idle: list[Follower]) -> Self:
        twin = copy.copy(self)
        twin.idle, twin.inner = idle, self.inner.fork(idle)
        return twin

    def shared_mask(self, point: Point) -> Mask:
        mask = point[0].mask or compute_masks([(self.graph, point, self.idle)])[0]
        if isinstance(mask, MatcherError):
            raise mask
        return mask


class Walk(Layer):
    wraps = False

    def __init__(self, graph: Graph) -> None:
        self.graph, self.idle, self.plain_until = graph, [], (1 << 30) - 1

    def step(self, point: Point, token: int) -> Point | None:
        graph = self.graph
        place, memory, length, _, previous, _ = point
        mask = place.mask or self.shared_mask(point)
        if place is graph.end or not mask.allows(token):
            return None
        if graph.cursor:
            try:
                target, memory = guarded_step(graph, place, mask, memory, token)
            except Violation:
                return None
        else:
            target = graph.end if token in graph.stop_ids else Place(None)
        if not graph.shares and previous:
            before = previous[0]
            before.mask = before.ready = before.risky = None  # Or the history would hold them all.
        return target, memory, length + 1, token, point, None

    def narrow(self, point: Point, shared: Mask) -> Mask:
        return guarded_mask(self.graph, point[0], shared, point[1])

    def back(self, point: Point) -> Point:
        previous: Point = point[4]
        return previous

    def forced(self, point: Point) -> list[int]:
        place, graph = point[0], self.graph
        if point[1] or place.ready is None or not graph.shares:
            return forced_tokens(self, point)
        if (forced := place.forced) is None:
            forced = place.forced = forced_tokens(self, point)
            graph.charge(64 + 8 * len(forced))
        return list(forced)

    def fork(self, idle: list[Follower]) -> Self:
        twin = copy.copy(self)
        twin.idle = idle
        return twin
