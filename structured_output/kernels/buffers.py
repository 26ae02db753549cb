"""The memory that each calling thread has to itself."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .rows import Rows


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.bitmask = np.empty((0, 0), np.int32)
        self.device_tables: dict[Any, Any] = {}


class Buffers:
    def __init__(self) -> None:
        self._own = _OfThread()

    @property
    def device_tables(self) -> dict[Any, Any]:
        """A table of masks on each CUDA stream that this thread has used."""
        return self._own.device_tables

    def write(self, batch: Rows, words: int) -> NDArray[np.int32]:
        own, count = self._own, batch.rows
        if len(own.bitmask) < count or not own.bitmask.size:
            own.bitmask = np.empty((count + count // 4 + 1, words), np.int32)
        bitmask = own.bitmask[:count]
        batch.write(bitmask)
        return bitmask

    def release(self) -> None:
        """Free the memory of every thread, on the host and on devices."""
        self._own = _OfThread()
