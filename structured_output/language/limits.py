"""What one compile may cost. Past a limit, the constraint is refused."""

import math
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar

from ..errors import ConstraintError

MAX_SOURCE_CHARACTERS = 4_000_000
MAX_REPEAT = 1_000_000
MAX_AUTOMATON_STATES = 20_000

# Python would let a decode step wait 5 ms for the GIL. A slow compile hands it over this often.
_CHECK_SECONDS = 0.0002
# It goes on doing so for this long after the last sign of decoding.
_POLITE_SECONDS = 0.5

_current: ContextVar["TimeLimit | None"] = ContextVar("compile_limit", default=None)


class OutOfTurn(BaseException):
    """A compile has used up its lane's time, and must start again in a slower lane."""


class TimeLimit:
    """Inside it, `checkpoint` raises on this thread after `seconds`, or once `cancelled` is set."""

    def __init__(self, seconds: float, cancelled: threading.Event, spent: float = 0.0) -> None:
        #: After this many seconds of work, `checkpoint` raises `OutOfTurn`.
        self.turn: float | None = None
        #: A counter that rises while requests decode. `checkpoint` then hands over the GIL.
        self.activity: Callable[[], int] | None = None
        self.next_check = 0.0
        self._seconds, self._cancelled = seconds, cancelled
        self.deadline = time.monotonic() + seconds - spent
        self._began = time.thread_time()
        # It starts polite. Otherwise a step could wait so long that no sign of decoding ever came.
        self._last_activity, self._polite_until = -1, 0.0

    def __enter__(self) -> None:
        self._previous = _current.set(self)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        _current.reset(self._previous)
        if kind is RecursionError:
            raise ConstraintError("the constraint is nested too deeply; flatten it") from None

    def left_of_turn(self) -> float:
        return math.inf if self.turn is None else self.turn - (time.thread_time() - self._began)

    def refusal(self) -> ConstraintError:
        return ConstraintError(
            f"compiling took more than {self._seconds:g} s; "
            "simplify the constraint or raise ManagerConfig.compile_timeout"
        )

    def check(self, now: float) -> None:
        if self._cancelled.is_set():
            raise ConstraintError("the manager was closed before the constraint was compiled")
        if now > self.deadline:
            raise self.refusal()
        if self.left_of_turn() < 0:
            raise OutOfTurn
        if self.activity and (activity := self.activity()) != self._last_activity:
            self._last_activity, self._polite_until = activity, now + _POLITE_SECONDS
        if now < self._polite_until:
            time.sleep(1e-6)
        self.next_check = time.monotonic() + _CHECK_SECONDS


def checkpoint() -> None:
    """Called from every loop of a compile whose length the input decides."""
    limit = _current.get()
    if limit is not None and (now := time.monotonic()) >= limit.next_check:
        limit.check(now)


def before_long_call() -> None:
    """Move to the slowest lane before work that may be slow and has no checkpoint."""
    limit = _current.get()
    if limit is not None and limit.turn is not None:
        raise OutOfTurn
