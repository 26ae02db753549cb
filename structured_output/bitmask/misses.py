"""Compute the masks that are not cached: each once, and all of a backend's in one call."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..backend import Backend, Matcher, MatcherError
from .bits import get_bit, set_bit
from .cache import Mask, MaskTable
from .follower import Follower, Point
from .graph import Graph

#: A request's graph, the point that needs a mask, and the request's idle followers.
Miss = tuple[Graph, Point, list[Follower]]
_Key = tuple[MaskTable, Hashable]


def compute_masks(misses: Sequence[Miss]) -> list[Mask | MatcherError]:
    keys = [graph.mask_key(point[0]) for graph, point, _ in misses]
    found: dict[_Key, Mask | MatcherError | None] = {}
    batches: dict[Backend, list[tuple[_Key, Miss, Follower]]] = {}
    for key, miss in zip(keys, misses, strict=True):
        if key not in found and found.setdefault(key, key[0].masks.get(key[1])) is None:
            graph, point, idle = miss
            try:
                follower = graph.take_follower(idle)
                follower.move_to(point)
                batches.setdefault(graph.backend, []).append((key, miss, follower))
            except MatcherError as error:
                found[key] = error
    for backend, batch in batches.items():
        rows = backend.fill([follower.matcher for _, _, follower in batch])
        for (key, (graph, _, idle), follower), row in zip(batch, rows, strict=True):
            graph.cache.computed += 1
            try:
                found[key] = mask = _finished_mask(graph, follower.matcher, row)
            except MatcherError as error:
                found[key] = error
            else:
                idle[:] = [follower]
                if graph.shares:
                    key[0].put(key[1], mask)
    results = []
    for key, miss in zip(keys, misses, strict=True):
        result = found[key]
        assert result is not None
        if isinstance(result, Mask):
            miss[0].assign(miss[1][0], result)
        elif len(misses) > 1:
            result = compute_masks([miss])[0]  # Another request's failure is not this one's.
        results.append(result)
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
