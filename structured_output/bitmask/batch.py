"""The masks of one batch, which can be started early and collected in either of two forms."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..checks import token_list
from ..errors import UsageError
from ..grammar import Grammar
from ..pool import Pool
from .apply import apply_masks
from .buffers import Buffers
from .cache import Mask, MaskCache
from .misses import compute_masks

Drafts = Sequence[Sequence[int] | None]


class MaskBatch:
    """The masks of some grammars as they stood when `StructuredOutputManager.masks` was called."""

    def __init__(
        self,
        grammars: Sequence[Grammar | None],
        drafts: Drafts | None,
        cache: MaskCache | None,
        pool: Pool | None,
        buffers: Buffers,
        words: int,
    ) -> None:
        self._buffers, self._words = buffers, words
        grammars = list(grammars)
        layer = _Layer(grammars, _points(grammars, cache))
        if drafts is not None and len(drafts) != len(grammars):
            raise UsageError(f"there are {len(drafts)} drafts for {len(grammars)} grammars")
        ahead = [[] if d is None else token_list(d) for d in (() if drafts is None else drafts)]
        self._masks: list[Mask | None] | Future[list[Mask | None]]
        # Hits cost less than a hand-over to another thread.
        if pool and (layer.misses or any(ahead)):
            self._masks = pool.submit(_resolve, layer, ahead, cache)
        else:
            self._masks = _resolve(layer, ahead, cache)

    def bitmask(self) -> NDArray[np.int32]:
        """Wait for the masks, and give them as `grammar_bitmask` does."""
        return self._buffers.write(self._wait(), self._words)

    def apply(self, logits: Any) -> None:
        """Wait for the masks, and apply them to `logits` in place, without copying any row.

        On CUDA they are kept on the device, and only row numbers and new masks are uploaded.
        """
        apply_masks(logits, self._wait(), self._words, self._buffers)

    def _wait(self) -> list[Mask | None]:
        return self._masks.result() if isinstance(self._masks, Future) else self._masks


def _points(grammars: list[Any], cache: MaskCache | None) -> list[Any]:
    for index, grammar in enumerate(grammars):
        if grammar is not None and not (type(grammar) is Grammar and grammar._graph.cache is cache):
            raise UsageError(f"grammars[{index}] is not a Grammar of this manager, or None")
    return [grammar and grammar._point for grammar in grammars]


def _resolve(
    layer: "_Layer", drafts: list[list[int]], cache: MaskCache | None
) -> list[Mask | None]:
    layers = [layer.masks()]
    for depth in range(max(map(len, drafts), default=0)):
        # The rows past the end of a draft, or past an illegal token, are never used.
        points = [
            grammar._step(point, draft[depth]) if point and depth < len(draft) else None
            for grammar, point, draft in zip(layer.grammars, layer.points, drafts, strict=True)
        ]
        layer = _Layer(layer.grammars, points)
        layers.append(layer.masks())
    masks = [m for rows in zip(*layers, strict=True) for m in rows] if layers[1:] else layers[0]
    if cache:
        cache.served += len(masks) - masks.count(None)
    return masks


class _Layer:
    """One point, or `None`, for each grammar."""

    def __init__(self, grammars: list[Any], points: list[Any]) -> None:
        self.grammars, self.points = grammars, points
        self.misses: list[int] = []
        self._unready: list[int] = []
        self._masks: list[Any] = [point and point[0].ready for point in points]
        for row, (grammar, point, mask) in enumerate(
            zip(grammars, points, self._masks, strict=True)
        ):
            if point and (
                mask is None or point[1] or point[2] + point[0].ceiling >= grammar._plain_until
            ):
                self._unready.append(row)
                mask = self._masks[row] = (
                    grammar._graph.stop_mask if grammar._error else point[0].mask
                )
                if mask is None:
                    self.misses.append(row)

    def masks(self) -> list[Mask | None]:
        grammars, points, masks = self.grammars, self.points, self._masks
        if self.misses:
            jobs = [
                (grammars[row]._graph, points[row], grammars[row]._layer.idle)
                for row in self.misses
            ]
            for row, result in zip(self.misses, compute_masks(jobs), strict=True):
                masks[row] = result
        for row in self._unready:
            point, grammar = points[row], grammars[row]
            is_near = point[2] + point[0].ceiling >= grammar._plain_until
            if point[0].ready is not masks[row] or point[1] or is_near:
                masks[row] = grammar._own_mask(point, masks[row])
        return masks
