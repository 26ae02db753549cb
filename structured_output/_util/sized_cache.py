"""A cache that is bounded both in entries and in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from .forking import reset_in_child

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")


class SizedCache(Generic[_Key, _Value]):
    """Drops the entries that were used longest ago. Any thread may call it.

    A value may grow while it is cached, as an automaton does. So each is measured again whenever
    it is used, and all of them each time half of the entries have been replaced.
    """

    def __init__(self, entries: int, size: int, size_of: Callable[[_Value], int]) -> None:
        self._max_entries, self._max_size, self._size_of = entries, size, size_of
        self._values: OrderedDict[_Key, tuple[_Value, int]] = OrderedDict()
        self._lock = threading.Lock()
        self._unmeasured = 0
        self.size = 0
        reset_in_child(self)

    def get(self, key: _Key) -> _Value | None:
        with self._lock:
            found = self._values.get(key)
            if found is None:
                return None
            self._values.move_to_end(key)
            if self._size_of(found[0]) != found[1]:
                self._store(key, found[0])
                self._trim()
            return found[0]

    def put(self, key: _Key, value: _Value) -> None:
        with self._lock:
            self._store(key, value)
            self._unmeasured += 1
            if 2 * self._unmeasured > len(self._values):
                self._unmeasured = 0
                for other, (held, _) in list(self._values.items()):
                    self._store(other, held)
            self._trim()

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
            self.size = 0

    def reset_after_fork(self) -> None:
        self._lock = threading.Lock()

    def _store(self, key: _Key, value: _Value) -> None:
        size = self._size_of(value)
        self.size += size - self._values.get(key, (None, 0))[1]
        self._values[key] = value, size

    def _trim(self) -> None:
        while self._values and (
            self.size > self._max_size or len(self._values) > self._max_entries
        ):
            self.size -= self._values.popitem(last=False)[1][1]
