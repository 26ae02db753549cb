"""What one compile may cost. Past a limit, the constraint is refused."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..errors import ConstraintError

MAX_SOURCE_CHARACTERS = 4_000_000
MAX_REPEAT = 1_000_000
MAX_AUTOMATON_STATES = 20_000

_current: ContextVar[tuple[float, float, threading.Event] | None] = ContextVar(
    "compile_limit", default=None
)


@contextmanager
def time_limit(seconds: float, cancelled: threading.Event) -> Iterator[None]:
    """Make `checkpoint` raise on this thread after `seconds`, or once `cancelled` is set."""
    previous = _current.set((time.monotonic() + seconds, seconds, cancelled))
    try:
        yield
    except RecursionError:
        raise ConstraintError("the constraint is nested too deeply; flatten it") from None
    finally:
        _current.reset(previous)


def checkpoint() -> None:
    """Called from every loop of a compile whose length the input decides."""
    if limit := _current.get():
        deadline, seconds, cancelled = limit
        if cancelled.is_set():
            raise ConstraintError("the manager was closed before the constraint was compiled")
        if time.monotonic() > deadline:
            raise ConstraintError(
                f"compiling took more than {seconds:g} s; "
                "simplify the constraint or raise ManagerConfig.compile_timeout"
            )
