"""A library's own thread pool, started on first use and gone after `close`."""

import os
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

_Pool = TypeVar("_Pool")
_EXIT_WAIT_SECONDS = 0.2


class NativePool(Generic[_Pool]):
    def __init__(self, create: Callable[[int], _Pool], threads: int) -> None:
        self._create = create
        self._threads = threads
        self._lock = threading.Lock()
        self._pool: _Pool | None = None
        self._process = os.getpid()
        self._started: set[str] = set()

    def get(self) -> _Pool | None:
        """`None` where the caller should do the work itself."""
        with self._lock:
            if self._pool is not None and self._process != os.getpid():
                return None  # A forked child has none of the threads.
            if self._pool is None and self._threads > 1:
                self._process = os.getpid()
                before = _thread_ids()
                self._pool = self._create(self._threads)
                self._started = _thread_ids() - before
            return self._pool

    def close(self) -> None:
        with self._lock:
            self._pool, self._threads = None, 1
        # Dropping the pool tells its threads to exit, but there is nothing to join.
        deadline = time.monotonic() + _EXIT_WAIT_SECONDS
        while self._started & _thread_ids() and time.monotonic() < deadline:
            time.sleep(0.001)


def _thread_ids() -> set[str]:
    return set(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else set()
