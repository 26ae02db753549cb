"""Compiles each constraint once, off the caller's thread, and keeps the latest results."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from .._util.forking import reset_in_child
from .._util.pool import Pool
from .._util.sized_cache import SizedCache
from ..backend import MatcherError
from ..constraint import Constraint, is_a_grammar, key_of, without_types
from ..errors import ConstraintError, StructuredOutputError, UnsupportedError, UsageError, summarise
from ..language.limits import OutOfTurn, checkpoint
from ..matcher.deadline import CompileLimit
from ..stats import Stats
from .builder import Builder
from .compiled import Compiled

MAX_CACHED_BYTES = 256 << 20
_MAX_REFUSED_BYTES = 32 << 20
# A compile that timed out on a busy machine may succeed later, so no refusal is kept for good.
_REFUSAL_SECONDS = 60

# Nothing tells in advance how long a compile will take. So each starts in the first lane, and one
# that outlasts its lane's seconds starts again in the next. No compile waits for a far slower one.
_LANE_SECONDS = (0.04, 1.0, None)
# A longer text takes the first lane's time just to read.
_QUICK_SOURCE_CHARACTERS = 400_000
# A grammar takes about a hundred times as long as a schema of its length.
_QUICK_GRAMMAR_CHARACTERS = 2_500

_T = TypeVar("_T")


@dataclass(slots=True)
class _Job:
    work: Callable[[], Any]
    #: The constraint that the work compiles. `None` for a request's own work.
    constraint: Constraint | None
    future: Future[Any] = field(default_factory=Future)
    seconds: float = 0.0
    limit: CompileLimit | None = None


class _Refusal(NamedTuple):
    kind: type[ConstraintError]
    message: str
    expires: float
    size: int


class Compiler:
    """With no `workers`, it compiles on the calling thread.

    `activity` is a count that rises while requests decode. Slow compiles then give way to them.
    """

    def __init__(
        self,
        builder: Builder,
        *,
        workers: int | None,
        timeout: float,
        max_cached: int,
        activity: Callable[[], int],
    ) -> None:
        self.stats = Stats()
        self._builder, self._timeout, self._activity = builder, timeout, activity
        self._lanes = [Pool(workers) for _ in _LANE_SECONDS] if workers else []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._running: dict[Constraint | Future[Any], _Job] = {}
        self._cache: SizedCache[Constraint, Compiled] = SizedCache(
            max_cached, MAX_CACHED_BYTES, Compiled.size
        )
        self._refusals: SizedCache[Constraint, _Refusal] = SizedCache(
            max_cached, _MAX_REFUSED_BYTES, lambda refusal: refusal.size
        )
        reset_in_child(self)

    def submit(self, constraint: Constraint) -> Compiled | Future[Compiled]:
        with self._lock:
            if self._closed.is_set():
                raise UsageError("the manager is closed")
            if compiled := self._cache.get(constraint):
                return compiled
            if job := self._running.get(constraint):
                return job.future
            job = _Job(partial(self._builder.build, constraint), constraint)
            refusal = self._refusals.get(constraint)
            if refusal and time.monotonic() < refusal.expires:
                job.future.set_exception(refusal.kind(refusal.message))
                return job.future
            if self._lanes:
                lane = _first_lane(constraint)
                self._lanes[lane].submit(self._run, job, lane)
            self._running[constraint] = job
        if not self._lanes:
            self._run(job, None)
        return job.future

    def run_limited(self, work: Callable[[], _T], future: Future[_T]) -> None:
        """Settle `future` with work that may be as slow as a compile. Its first turn is here."""
        job = _Job(work, None, future)
        with self._lock:
            self._running[future] = job
        self._run(job, 0 if self._lanes else None)

    def close(self) -> None:
        """Fail the compiles that are queued or running, and wait for them to end."""
        with self._lock:
            self._closed.set()
            self._cache.clear()
            self._refusals.clear()
            for job in self._running.values():
                if job.limit:
                    job.limit.interrupt()
        for lane in self._lanes:
            lane.close()
        self._builder.close()

    def reset_after_fork(self) -> None:
        self._lock = threading.Lock()
        orphans, self._running = self._running, {}
        for job in orphans.values():
            error = ConstraintError("the process forked during this compile; submit it again")
            job.future.set_exception(error)

    def _run(self, job: _Job, lane: int | None) -> None:
        began = time.perf_counter()
        limit = job.limit = CompileLimit(self._timeout, self._closed, spent=job.seconds)
        if lane is not None:
            limit.turn = _LANE_SECONDS[lane]
            limit.activity = self._activity if lane else None
        try:
            with limit:
                checkpoint()
                outcome = job.work()
        except BaseException as error:
            outcome = error
        job.seconds += time.perf_counter() - began
        if isinstance(outcome, OutOfTurn) and lane is not None:
            with self._lock:
                if not self._closed.is_set():
                    self._lanes[lane + 1].submit(self._run, job, lane + 1)
                    return
            self._run(job, None)  # Its first checkpoint gives the reason.
            return
        self._settle(job, outcome)
        if isinstance(outcome, KeyboardInterrupt | SystemExit):
            raise outcome

    def _settle(self, job: _Job, outcome: Any) -> None:
        with self._lock:
            del self._running[job.constraint or job.future]
            if job.constraint:
                self._record(job.constraint, job.seconds, outcome)
        if isinstance(outcome, BaseException):
            job.future.set_exception(_as_refusal(outcome))
        else:
            job.future.set_result(outcome)

    def _record(
        self, constraint: Constraint, seconds: float, outcome: Compiled | BaseException
    ) -> None:
        self.stats = Stats(
            compiles=self.stats.compiles + 1,
            compile_failures=self.stats.compile_failures + (not isinstance(outcome, Compiled)),
            compile_seconds=self.stats.compile_seconds + seconds,
            max_compile_seconds=max(self.stats.max_compile_seconds, seconds),
        )
        if isinstance(outcome, Compiled) and not self._closed.is_set():
            self._cache.put(without_types(constraint), outcome)
        elif isinstance(outcome, ConstraintError) and not self._closed.is_set():
            self._refusals.put(without_types(constraint), _remembered(outcome, constraint))


def _first_lane(constraint: Constraint) -> int:
    most = _QUICK_GRAMMAR_CHARACTERS if is_a_grammar(constraint) else _QUICK_SOURCE_CHARACTERS
    return int(len(key_of(constraint)) > most)


def _remembered(error: ConstraintError, constraint: Constraint) -> _Refusal:
    """Not the exception itself, whose traceback holds all that the compile had built."""
    kind = UnsupportedError if isinstance(error, UnsupportedError) else ConstraintError
    expires = time.monotonic() + _REFUSAL_SECONDS
    return _Refusal(kind, str(error), expires, len(key_of(constraint)) + len(str(error)))


def _as_refusal(error: BaseException) -> StructuredOutputError:
    if isinstance(error, StructuredOutputError) and not isinstance(error, MatcherError):
        return error
    refusal = ConstraintError(f"the constraint could not be compiled: {summarise(error)}")
    refusal.__cause__ = error
    return refusal
