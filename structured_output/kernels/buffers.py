"""The memory that each calling thread has to itself."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .rows import Rows


class Buffers(threading.local):
    def __init__(self) -> None:
        self._buffer = np.empty((0, 0), np.int32)
        #: A table of masks on each CUDA stream that this thread has used.
        self.device_tables: dict[Any, Any] = {}

    def write(self, batch: Rows, words: int) -> NDArray[np.int32]:
        count = batch.rows
        if len(self._buffer) < count or not self._buffer.size:
            self._buffer = np.empty((count + count // 4 + 1, words), np.int32)
        bitmask = self._buffer[:count]
        batch.write(bitmask)
        return bitmask
