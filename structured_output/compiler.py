"""Compiles each constraint once, on a bounded pool, and keeps the latest results."""

import sys
import threading
import time
from collections import OrderedDict
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from .backend import Backend, Matcher, MatcherError, create_backend
from .compiled import Compiled, StartMatcher
from .config import ManagerConfig
from .constraint import Constraint
from .cursor.coverage import cursor_for
from .cursor.token_index import TokenIndex
from .errors import ConstraintError, StructuredOutputError, UsageError, summarise
from .free import Free
from .language.automaton import TooManyStatesError
from .language.expr import Expr
from .language.limits import checkpoint, time_limit
from .language.walking import documents_in, walk
from .pool import Pool
from .routing import is_routine, suits_xgrammar
from .stats import Stats
from .tokenizer.vocabulary import Vocabulary
from .translation import translate


class Compiler:
    def __init__(
        self, config: ManagerConfig, vocabulary: Vocabulary, pool: Pool | None, threads: int
    ) -> None:
        self.stats = Stats()
        self._config = config
        self._vocabulary = vocabulary
        self.index = TokenIndex(vocabulary.tokens)
        self.pool = pool
        self._threads = threads
        self._lock = threading.Lock()
        self._running: dict[Constraint, Future[Compiled]] = {}
        self._cache: OrderedDict[Constraint, Future[Compiled]] = OrderedDict()
        self._closed = threading.Event()
        self._backends_lock = threading.Lock()
        self._backends: dict[str, Backend] = {}
        self._default = self._backend("llguidance" if config.backend == "auto" else config.backend)
        free = Free(vocabulary)
        self._free: Future[Compiled] = Future()
        self._free.set_result(Compiled(free, StartMatcher(free.fork), None, vocabulary, self.index))

    def submit(self, constraint: Constraint | None) -> Future[Compiled]:
        if constraint is None:
            return self._free
        with self._lock:
            if self._closed.is_set():
                raise UsageError("the manager is closed")
            if future := self._cache.get(constraint):
                self._cache.move_to_end(constraint)
                return future
            if future := self._running.get(constraint):
                return future
            future = Future()
            if self.pool:
                self.pool.submit(self._run, constraint, future)
            self._running[constraint] = future
        if not self.pool:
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
        began = time.perf_counter()
        try:
            compiled = self._prepare(constraint)
        except BaseException as error:
            self._settle(constraint, future, _as_refusal(error), time.perf_counter() - began)
            if isinstance(error, KeyboardInterrupt | SystemExit):
                raise
        else:
            self._settle(constraint, future, compiled, time.perf_counter() - began)
            with suppress(MatcherError):  # The request that needs the matcher reports it.
                compiled.start.get()

    def _prepare(self, constraint: Constraint) -> Compiled:
        with time_limit(self._config.compile_timeout, self._closed):
            checkpoint()
            language = translate(constraint, self._vocabulary, self._default.max_unordered)
            cursor = cursor_for(language)
        backend = self._choose(constraint, language)
        compile_it = partial(self._compile, backend, language, bool(cursor and cursor.watched))
        if self._can_start_early(constraint, language):
            start = StartMatcher(compile_it)
        else:
            matcher = compile_it()
            start = StartMatcher(lambda: matcher)
        return Compiled(backend, start, cursor, self._vocabulary, self.index)

    def _settle(
        self,
        constraint: Constraint,
        future: Future[Compiled],
        outcome: Compiled | StructuredOutputError,
        seconds: float,
    ) -> None:
        with self._lock:
            self.stats = Stats(
                compiles=self.stats.compiles + 1,
                compile_failures=self.stats.compile_failures + (not isinstance(outcome, Compiled)),
                compile_seconds=self.stats.compile_seconds + seconds,
                max_compile_seconds=max(self.stats.max_compile_seconds, seconds),
            )
            del self._running[constraint]
            if isinstance(outcome, Compiled):
                self._cache[constraint] = future
                if len(self._cache) > self._config.max_cached_constraints:
                    self._cache.popitem(last=False)
        if isinstance(outcome, Compiled):
            future.set_result(outcome)
        else:
            future.set_exception(outcome)

    def _compile(self, backend: Backend, language: Expr, is_watched: bool) -> Matcher:
        with time_limit(self._config.compile_timeout, self._closed):
            try:
                matcher = backend.compile(language)
            except TooManyStatesError as error:
                raise _located(error, language) from None
        for document in documents_in(language):
            # Their many small objects would slow every garbage collection.
            document.drop_grammar()
            if not is_watched:
                document.plan.drop_formulas()
        # This also warms the matcher's tables, for every request that forks it.
        (row,) = backend.fill([matcher])
        if isinstance(row, MatcherError):
            raise row
        if not row.any() and not matcher.is_complete():
            raise ConstraintError("no text can satisfy the constraint; loosen it")
        return matcher

    def _choose(self, constraint: Constraint, language: Expr) -> Backend:
        is_free = self._config.backend == "auto" and constraint._kind == "grammar"
        # Importing xgrammar imports torch, which a process that has done without should be spared.
        is_free = is_free and "torch" in sys.modules
        return self._backend("xgrammar") if is_free and suits_xgrammar(language) else self._default

    def _can_start_early(self, constraint: Constraint, language: Expr) -> bool:
        """The first masks are nearly always cached, so the backend can compile meanwhile."""
        return bool(
            self.pool
            and constraint._kind == "json_schema"
            and self._config.backend in ("auto", "llguidance")
            and all(map(is_routine, documents_in(language)))
        )

    def _backend(self, name: str) -> Backend:
        if name not in self._backends:
            with self._backends_lock:
                if name not in self._backends:
                    self._backends[name] = create_backend(name, self._vocabulary, self._threads)
        return self._backends[name]


def _located(error: TooManyStatesError, language: Expr) -> ConstraintError:
    origins = (entry for island in documents_in(language) for entry in island.origins.items())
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
