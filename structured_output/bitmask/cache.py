"""The masks of a manager, each stored once, and the bound on all that is cached."""

import threading
from collections import OrderedDict
from typing import Protocol
from weakref import ReferenceType, WeakValueDictionary, ref

import numpy as np
from numpy.typing import NDArray


class Mask:
    """One row of a bitmask. It never changes, so whoever holds it can outlast an eviction."""

    __slots__ = ("__weakref__", "data", "is_empty")

    def __init__(self, data: bytes, is_empty: bool = False) -> None:
        self.data = data
        self.is_empty = is_empty

    def allows(self, token: int) -> bool:
        return bool(self.data[token >> 3] >> (token & 7) & 1)

    def tokens(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.unpackbits(np.frombuffer(self.data, np.uint8), bitorder="little"))


class Evictable(Protocol):
    size: int

    def clear(self) -> None: ...


class MaskCache:
    """Holds the graphs to `limit` bytes, by emptying those that were used longest ago."""

    def __init__(self, limit: int, words: int) -> None:
        self.limit = limit
        #: The bytes of all the graphs, without their masks.
        self.graph_bytes = 0
        self.evictions = 0
        self._mask_bytes = 4 * words + 200
        self._weights = np.random.default_rng(0).integers(1 << 30, size=words, dtype=np.int32) | 1
        self._nothing = bytes(4 * words)
        self._masks: WeakValueDictionary[int, Mask] = WeakValueDictionary()
        self._graphs: OrderedDict[ReferenceType[Evictable], None] = OrderedDict()
        self._lock = threading.RLock()

    @property
    def size(self) -> int:
        return self.graph_bytes + len(self._masks) * self._mask_bytes

    def intern(self, row: NDArray[np.int32]) -> Mask:
        data = row.tobytes()
        # Hashing the bytes would cost a good part of what computing them did.
        key = int(np.dot(row, self._weights))
        while (mask := self._masks.get(key)) and mask.data != data:
            key += 1 << 32
        if mask is None:
            mask = self._masks[key] = Mask(data, data == self._nothing)
        return mask

    def touch(self, graph: Evictable) -> None:
        with self._lock:
            reference = ref(graph)
            self._graphs[reference] = None
            self._graphs.move_to_end(reference)

    def trim(self) -> None:
        with self._lock:
            while self.size > self.limit and self._graphs:
                if graph := self._graphs.popitem(last=False)[0]():
                    graph.clear()
                    self.evictions += 1
