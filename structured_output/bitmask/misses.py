"""Compute the masks that are not cached: each once, and all of a backend's in one call."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..backend import Backend, Matcher, MatcherError
from .bits import get_bit, set_bit
from .cache import Mask
from .follower import Follower, Point
from .graph import Graph, Place

#: A request's graph, the point that needs a mask, and the request's idle followers.
Miss = tuple[Graph, Point, list[Follower]]


def compute_masks(misses: Sequence[Miss]) -> list[Mask | MatcherError]:
    owners = [graph.owner(point[0]) for graph, point, _ in misses]
    found: dict[Place, Mask | MatcherError] = {}
    batches: dict[Backend, dict[Place, tuple[Miss, Follower]]] = {}
    for owner, miss in zip(owners, misses, strict=True):
        graph, point, idle = miss
        batch = batches.setdefault(graph.backend, {})
        if mask := owner.mask:
            found[owner] = mask
        elif owner not in batch and owner not in found:
            try:
                follower = graph.take_follower(idle)
                follower.move_to(point)
                batch[owner] = miss, follower
            except MatcherError as error:
                found[owner] = error
    for backend, batch in batches.items():
        rows = backend.fill([follower.matcher for _, follower in batch.values()]) if batch else []
        for (owner, ((graph, _, idle), follower)), row in zip(batch.items(), rows, strict=True):
            try:
                found[owner] = mask = _finished_mask(graph, follower.matcher, row)
            except MatcherError as error:
                found[owner] = error
            else:
                graph.assign(owner, mask)
                idle[:] = [follower]
    results = [found[owner] for owner in owners]
    for (graph, point, _), result in zip(misses, results, strict=True):
        if isinstance(result, Mask) and point[0].mask is None:
            graph.assign(point[0], result)
    return results


def _finished_mask(graph: Graph, matcher: Matcher, row: NDArray[np.int32] | MatcherError) -> Mask:
    if isinstance(row, MatcherError):
        raise row
    complete = matcher.is_complete()
    for stop in graph.stop_ids:
        if complete:
            set_bit(row, stop, True)
        elif get_bit(row, stop):
            set_bit(row, stop, graph.vocabulary.is_control(stop) and _completes(matcher, stop))
    return graph.cache.intern(row)


def _completes(matcher: Matcher, stop: int) -> bool:
    """A structural tag may name the stop token as its own last marker."""
    matcher.consume([stop])
    complete = matcher.is_complete()
    matcher.rollback(1)
    return complete
