"""A compile's time limit, as the matcher's own loops see it."""

import threading
import time

from ..language.limits import OutOfTurn, TimeLimit
from . import native


class CompileLimit(TimeLimit):
    """Inside it, native calls on this thread are interrupted where `checkpoint` would raise."""

    def __init__(self, seconds: float, cancelled: threading.Event, spent: float = 0.0) -> None:
        super().__init__(seconds, cancelled, spent)
        self._native = native.Deadline()

    def __enter__(self) -> None:
        self._wind_up(time.monotonic())
        self._outer = native.bind_deadline(self._native)
        super().__enter__()

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        native.bind_deadline(self._outer)
        super().__exit__(kind, *rest)
        if kind is native.OutOfTime:
            super().check(time.monotonic())
            raise self.refusal() if self.turn is None else OutOfTurn from None

    def check(self, now: float) -> None:
        # In this order, an `interrupt` that comes meanwhile is not lost.
        self._wind_up(now)
        super().check(now)

    def interrupt(self) -> None:
        """End a native call now. Any thread may call it, once it has set `cancelled`."""
        self._native.expire_in(0)

    def _wind_up(self, now: float) -> None:
        self._native.expire_in(min(self.deadline - now, self.left_of_turn()))
