"""Keep the progress bars of a load from leaving anything behind."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_intervals: list[float] = []


@contextmanager
def no_lasting_progress_bars() -> Iterator[None]:
    """The first tqdm bar, even a disabled one, makes a named semaphore that outlives a terminated
    process, and a monitor thread that never ends."""
    from tqdm.std import tqdm

    with _lock:
        if not hasattr(tqdm, "_lock"):
            tqdm.set_lock(threading.RLock())
        _intervals.append(tqdm.monitor_interval)
        tqdm.monitor_interval = 0
    try:
        yield
    finally:
        with _lock:
            tqdm.monitor_interval = _intervals.pop()  # type: ignore[assignment]
