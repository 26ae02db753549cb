"""A bounded pool of threads that start on demand."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

_T = TypeVar("_T")


class Pool:
    def __init__(self, size: int) -> None:
        self._size = size
        self._local = threading.local()
        self._open()

    def submit(self, work: Callable[..., _T], *arguments: Any) -> Future[_T]:
        if self._process != os.getpid():
            self._open()  # A forked child has none of the threads.
        return self._executor.submit(work, *arguments)

    def close(self) -> None:
        """Wait for the queued work, unless this is one of the pool's threads, as in a callback."""
        self._executor.shutdown(wait=self._process == os.getpid() and not vars(self._local))

    def _open(self) -> None:
        mark = (self._local, "is_worker", True)
        self._executor = ThreadPoolExecutor(self._size, "structured-output", setattr, mark)
        self._process = os.getpid()
