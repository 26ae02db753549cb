"""Finds the masks of a batch, and copies them into a buffer that belongs to the calling thread."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import UsageError
from ..grammar import Grammar, _ids
from .cache import Mask, MaskCache
from .follower import Point
from .misses import compute_masks

Drafts = Sequence[Sequence[int] | None]


def find_masks(
    grammars: Sequence[Grammar | None], drafts: Drafts | None, cache: MaskCache | None
) -> list[Mask | None]:
    """A mask for each row of the bitmask; `None` for a free one."""
    points: list[Point | None] = []
    for index, grammar in enumerate(grammars):
        if grammar is not None and not (type(grammar) is Grammar and grammar._graph.cache is cache):
            raise UsageError(f"grammars[{index}] is not a Grammar of this manager, or None")
        points.append(None if grammar is None else grammar._point)
    layers = [_masks_at(grammars, points)]
    if drafts is None:
        return layers[0]
    if len(drafts) != len(grammars):
        raise UsageError(f"there are {len(drafts)} drafts for {len(grammars)} grammars")
    ahead = [[] if draft is None else _ids(draft) for draft in drafts]
    for depth in range(max(map(len, ahead), default=0)):
        # The rows past the end of a draft, or past an illegal token, are never used.
        points = [
            grammar._step(point, draft[depth]) if grammar and point and depth < len(draft) else None
            for grammar, point, draft in zip(grammars, points, ahead, strict=True)
        ]
        layers.append(_masks_at(grammars, points))
    return [mask for rows in zip(*layers, strict=True) for mask in rows]


def _masks_at(grammars: Sequence[Any], points: list[Any]) -> list[Mask | None]:
    masks: list[Any] = []
    unready, misses = [], []
    for grammar, point in zip(grammars, points, strict=True):
        mask = point and point[0].ready
        if point and (mask is None or point[1] or point[2] >= grammar._plain_until):
            unready.append(len(masks))
            mask = grammar._graph.stop_mask if grammar._error else point[0].mask
            if mask is None:
                misses.append(len(masks))
        masks.append(mask)
    if misses:
        jobs = [(grammars[row]._graph, points[row], grammars[row]._idle) for row in misses]
        for row, result in zip(misses, compute_masks(jobs), strict=True):
            masks[row] = result
    for row in unready:
        masks[row] = grammars[row]._own_mask(points[row], masks[row])
    return masks


class Buffers(threading.local):
    """Each thread sees a buffer of its own."""

    def __init__(self) -> None:
        self._buffer = np.empty((0, 0), np.int32)

    def write(self, masks: Sequence[Mask | None], words: int) -> NDArray[np.int32]:
        count, size = len(masks), 4 * words
        if len(self._buffer) < count or not self._buffer.size:
            self._buffer = np.empty((count + count // 4 + 1, words), np.int32)
            self._bytes, self._free = self._buffer.data.cast("B"), b"\xff" * size
        target, start = self._bytes, 0
        for mask in masks:
            target[start : (start := start + size)] = self._free if mask is None else mask.data
        return self._buffer[:count]
