"""The memory that each calling thread has to itself."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cache import Mask
from .cpu import copy_rows


class Buffers(threading.local):
    def __init__(self) -> None:
        self._buffer = np.empty((0, 0), np.int32)
        #: A table of masks on each CUDA stream that this thread has used.
        self.device_tables: dict[Any, Any] = {}

    def write(self, masks: Sequence[Mask | None], words: int) -> NDArray[np.int32]:
        count = len(masks)
        if len(self._buffer) < count or not self._buffer.size:
            self._buffer = np.empty((count + count // 4 + 1, words), np.int32)
            self._free = b"\xff" * (4 * words)
        rows, free = self._buffer[:count], self._free
        copy_rows(rows, [free if mask is None else mask.data for mask in masks])
        return rows
