"""How long a forward pass takes, by its number of tokens."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

#: A size's cost is the least of its latest times, since other work only ever adds to them. Its
#: first pass may have set things up, so one time alone does not count.
_KEPT_TIMES, _LEAST_TIMES = 5, 2
#: A size that has not run for so many passes is forgotten, and so may be tried again.
_MEMORY = 256


class PassCosts:
    """Until passes have been timed, one of `n` tokens is taken to cost `fixed + n`."""

    def __init__(self, fixed: int) -> None:
        self._fixed, self._passes = fixed, 0
        self._times: dict[int, deque[float]] = {}
        self._last_seen: dict[int, int] = {}

    def note(self, size: int, seconds: float) -> None:
        self._passes += 1
        self._times.setdefault(size, deque(maxlen=_KEPT_TIMES)).append(seconds)
        self._last_seen.pop(size, None)
        self._last_seen[size] = self._passes
        oldest = next(iter(self._last_seen))
        if self._last_seen[oldest] < self._passes - _MEMORY:
            del self._times[oldest], self._last_seen[oldest]

    def of(self, sizes: NDArray[np.int64]) -> NDArray[np.float64]:
        """In seconds, once there are any times."""
        known = sorted((n, min(t)) for n, t in self._times.items() if len(t) >= _LEAST_TIMES)
        if not known:
            return (self._fixed + sizes).astype(np.float64)
        timed, seconds = np.array(known).T
        # A smaller pass cannot be slower than a larger one.
        seconds = np.maximum(np.minimum.accumulate(seconds[::-1])[::-1], 1e-9)
        nearest = np.clip(sizes, timed[0], timed[-1])
        found = np.interp(sizes, timed, seconds) * (self._fixed + sizes) / (self._fixed + nearest)
        return np.asarray(found)
