"""The masks of a manager, each stored once, and the bound on all that is cached."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from weakref import ReferenceType, WeakValueDictionary, ref

import numpy as np
from numpy.typing import ArrayLike, NDArray

_KEY_BYTES = 400


class Mask:
    """One row of a bitmask. It never changes, so whoever holds it can outlast an eviction."""

    __slots__ = ("__weakref__", "data", "is_empty", "outline")

    def __init__(self, data: bytes, is_empty: bool = False) -> None:
        self.data = data
        self.is_empty = is_empty
        #: The byte that all its tokens start with, or -1, and the length of the longest.
        self.outline: tuple[int, int] | None = None

    @classmethod
    def of(cls, bits: NDArray[np.uint8]) -> "Mask":
        return cls(bits.tobytes(), not bits.any())

    @classmethod
    def allowing(cls, tokens: ArrayLike, words: int) -> "Mask":
        allowed = np.zeros(32 * words, bool)
        allowed[np.asarray(tokens)] = True
        return cls.of(np.packbits(allowed, bitorder="little"))

    def without(self, tokens: Iterable[int]) -> "Mask":
        data = None
        for token in filter(self.allows, tokens):
            data = data or bytearray(self.data)
            data[token >> 3] &= ~(1 << (token & 7))
        return self if data is None else Mask.of(np.frombuffer(data, np.uint8))

    def bits(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.data, np.uint8)

    def allows(self, token: int) -> bool:
        return bool(self.data[token >> 3] >> (token & 7) & 1)

    def tokens(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.unpackbits(self.bits(), bitorder="little").view(bool))


class MaskTable:
    """Masks by signature. It is the unit of eviction, and `size` is what it has been charged."""

    def __init__(self, cache: "MaskCache") -> None:
        self.cache = cache
        self.masks: dict[Hashable, Mask] = {}
        self.size = 0
        self.reference = ref(self)
        hash(self.reference)  # Only a live reference can be hashed, and `__del__` needs the hash.

    def __del__(self) -> None:
        self.cache.forget(self)
        self.clear()

    def put(self, key: Hashable, mask: Mask) -> None:
        self.masks[key] = mask
        self.charge(_KEY_BYTES)

    def charge(self, size: int) -> None:
        cache = self.cache
        if not self.size:
            cache.touch(self)
        self.size += size
        cache.table_bytes += size
        if cache.size > cache.limit:
            cache.trim()

    def clear(self) -> None:
        size, self.size, self.masks = self.size, 0, {}
        self.cache.table_bytes -= size


class MaskCache:
    """Holds its tables to `limit` bytes, by emptying those that were used longest ago."""

    def __init__(self, limit: int, words: int) -> None:
        self.limit = limit
        #: The bytes of all the tables, without their masks.
        self.table_bytes = 0
        self.served = self.computed = self.evictions = self.failures = 0
        self._mask_bytes = 4 * words + 200
        self._weights = np.random.default_rng(0).integers(1 << 30, size=words, dtype=np.int32) | 1
        self._nothing = bytes(4 * words)
        self._masks: WeakValueDictionary[int, Mask] = WeakValueDictionary()
        self._tables: OrderedDict[ReferenceType[MaskTable], None] = OrderedDict()
        self._lock = threading.RLock()
        #: For the signatures that hold for every schema.
        self.common = MaskTable(self)

    @property
    def size(self) -> int:
        return self.table_bytes + len(self._masks) * self._mask_bytes

    def intern(self, row: NDArray[np.int32]) -> Mask:
        data = row.tobytes()
        # Hashing the bytes would cost a good part of what computing them did.
        key = int(np.dot(row, self._weights))
        while (mask := self._masks.get(key)) and mask.data != data:
            key += 1 << 32
        if mask is None:
            mask = self._masks[key] = Mask(data, data == self._nothing)
        return mask

    def touch(self, table: MaskTable) -> None:
        with self._lock:
            self._tables[table.reference] = None
            self._tables.move_to_end(table.reference)

    def forget(self, table: MaskTable) -> None:
        self._tables.pop(table.reference, None)

    def trim(self, limit: int | None = None) -> None:
        with self._lock:
            while self.size > (self.limit if limit is None else limit) and self._tables:
                if table := self._tables.popitem(last=False)[0]():
                    table.clear()
                    self.evictions += 1
