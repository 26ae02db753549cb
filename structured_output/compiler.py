"""Compiles each constraint once, on a bounded pool, and keeps the latest results."""

import threading
import time
from collections import OrderedDict
from concurrent.futures import Future

from .backend import Backend, MatcherError, create_backend
from .compiled import Compiled
from .config import ManagerConfig
from .constraint import Constraint
from .cursor.coverage import cursor_for
from .cursor.suspects import TokenIndex
from .errors import ConstraintError, StructuredOutputError, UsageError, summarise
from .language.automaton import TooManyStatesError
from .language.expr import Expr, Island, Repeat, walk
from .language.limits import checkpoint, time_limit
from .pool import Pool
from .stats import Stats
from .tokenizer.vocabulary import Vocabulary
from .translation import translate

_XGRAMMAR_MAX_COUNT = 20


class Compiler:
    def __init__(
        self, config: ManagerConfig, vocabulary: Vocabulary, pool: Pool | None, threads: int
    ) -> None:
        self.stats = Stats()
        self._config = config
        self._vocabulary = vocabulary
        self._index = TokenIndex(vocabulary.tokens)
        self._pool = pool
        self._threads = threads
        self._lock = threading.Lock()
        self._running: dict[Constraint, Future[Compiled]] = {}
        self._cache: OrderedDict[Constraint, Future[Compiled]] = OrderedDict()
        self._closed = threading.Event()
        self._backends_lock = threading.Lock()
        self._backends: dict[str, Backend] = {}
        self._default = self._backend("llguidance" if config.backend == "auto" else config.backend)

    def submit(self, constraint: Constraint) -> Future[Compiled]:
        with self._lock:
            if self._closed.is_set():
                raise UsageError("the manager is closed")
            if future := self._cache.get(constraint):
                self._cache.move_to_end(constraint)
                return future
            if future := self._running.get(constraint):
                return future
            future = Future()
            if self._pool:
                self._pool.submit(self._run, constraint, future)
            self._running[constraint] = future
        if not self._pool:
            self._run(constraint, future)
        return future

    def close(self) -> None:
        """Make the compiles that are queued or running fail at their next checkpoint."""
        with self._lock:
            self._closed.set()
            self._cache.clear()
        for backend in list(self._backends.values()):
            backend.close()

    def _run(self, constraint: Constraint, future: Future[Compiled]) -> None:
        start = time.perf_counter()
        try:
            compiled = self._compile(constraint)
        except BaseException as error:
            with self._lock:
                self._record(time.perf_counter() - start, failed=True)
                del self._running[constraint]
            future.set_exception(_as_refusal(error))
            if isinstance(error, KeyboardInterrupt | SystemExit):
                raise
        else:
            with self._lock:
                self._record(time.perf_counter() - start, failed=False)
                self._cache[constraint] = self._running.pop(constraint)
                if len(self._cache) > self._config.max_cached_constraints:
                    self._cache.popitem(last=False)
            future.set_result(compiled)

    def _record(self, seconds: float, failed: bool) -> None:
        self.stats = Stats(
            compiles=self.stats.compiles + 1,
            compile_failures=self.stats.compile_failures + failed,
            compile_seconds=self.stats.compile_seconds + seconds,
            max_compile_seconds=max(self.stats.max_compile_seconds, seconds),
        )

    def _compile(self, constraint: Constraint) -> Compiled:
        with time_limit(self._config.compile_timeout, self._closed):
            checkpoint()
            language = translate(constraint, self._vocabulary, self._default.max_unordered)
            cursor = cursor_for(language)
        backend = self._choose(constraint, language)
        with time_limit(self._config.compile_timeout, self._closed):
            try:
                matcher = backend.compile(language)
            except TooManyStatesError as error:
                raise _located(error, language) from None
        # This also warms the matcher's tables, for every request that forks it.
        (row,) = backend.fill([matcher])
        if isinstance(row, MatcherError):
            raise row
        if not row.any() and not matcher.is_complete():
            raise ConstraintError("no text can satisfy the constraint; loosen it")
        return Compiled(backend, matcher, cursor, self._vocabulary, self._index)

    def _choose(self, constraint: Constraint, language: Expr) -> Backend:
        # llguidance's lexer is greedy, so it is exact on a recursive grammar only when it goes a
        # character at a time, which is slow. xgrammar has no lexer, but long counts slow it more.
        if (
            self._config.backend == "auto"
            and constraint._kind == "grammar"
            and not language.regular
        ):
            repeats = (part for part in walk(language) if isinstance(part, Repeat))
            if all(max(part.low, part.high or 0) <= _XGRAMMAR_MAX_COUNT for part in repeats):
                return self._backend("xgrammar")
        return self._default

    def _backend(self, name: str) -> Backend:
        if name not in self._backends:
            with self._backends_lock:
                if name not in self._backends:
                    self._backends[name] = create_backend(name, self._vocabulary, self._threads)
        return self._backends[name]


def _located(error: TooManyStatesError, language: Expr) -> ConstraintError:
    islands = [part for part in walk(language) if isinstance(part, Island)]
    origins = (entry for island in islands for entry in island.origins.items())
    place = next((f"{at}: " for string, at in origins if error.start in set(walk(string))), "")
    return ConstraintError(
        f"{place}this backend cannot enforce so intricate a pattern, or so long a maxLength with "
        "it; simplify it, or use the backend 'auto'"
    )


def _as_refusal(error: BaseException) -> StructuredOutputError:
    if isinstance(error, StructuredOutputError) and not isinstance(error, MatcherError):
        return error
    refusal = ConstraintError(f"the constraint could not be compiled: {summarise(error)}")
    refusal.__cause__ = error
    return refusal
