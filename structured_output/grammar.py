"""One request's place in its constraint."""

import copy
import operator
import threading
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from . import checks
from .backend import MatcherError
from .bitmask.bits import get_bit, set_bit
from .compiler import Compiled
from .errors import UsageError


class Grammar:
    """Follows the tokens of one output. Get one from `StructuredOutputManager.grammar_init`.

    Any thread may call it.
    """

    def __init__(
        self, compiled: Compiled, stop_ids: tuple[int, ...], max_tokens: int | None
    ) -> None:
        self._compiled = compiled
        self._matcher = compiled.start.fork()
        self._vocabulary = compiled.vocabulary
        self._stop_ids = stop_ids
        self._max_tokens = max_tokens
        self._lock = threading.Lock()
        self._length = 0
        self._stopped = False
        self._dead_end: str | None = None
        self._failure: str | None = None

    @property
    def is_finished(self) -> bool:
        """Whether a stop token was accepted or the grammar failed."""
        return self._stopped or self.error is not None

    @property
    def error(self) -> str | None:
        """Why decoding failed. The output of a grammar with an error is not valid."""
        return self._failure or self._dead_end

    def accept(self, tokens: Iterable[int]) -> bool:
        """Advance over all of `tokens`, or return `False` and stay put."""
        ids = _ids(tokens)
        with self._lock:
            if not ids or self._legal_prefix(ids) < len(ids):
                return not ids
            stopped = ids[-1] in self._stop_ids
            try:
                self._matcher.consume(ids[:-1] if stopped else ids)
            except MatcherError as error:
                self._failure = str(error)
                return False
            self._length += len(ids)
            self._stopped = stopped
            return True

    def validate(self, tokens: Iterable[int]) -> int:
        """How many of `tokens`, from the first on, could be accepted."""
        ids = _ids(tokens)
        with self._lock:
            return self._legal_prefix(ids)

    def rollback(self, n: int) -> None:
        """Undo the last `n` accepted tokens. A stop token counts as one."""
        with self._lock:
            if checks.integer("n", n, 0) > self._length:
                raise UsageError(f"cannot roll back {n} tokens: {self._length} were accepted")
            if n == 0 or self._failure:
                return
            try:
                self._matcher.rollback(n - self._stopped)
            except MatcherError as error:
                self._failure = str(error)
            self._length -= n
            self._stopped, self._dead_end = False, None

    def fork(self) -> "Grammar":
        """An independent copy, which can also roll back what this grammar accepted."""
        with self._lock:
            twin = copy.copy(self)
            twin._matcher, twin._lock = self._matcher.fork(), threading.Lock()
            return twin

    def _legal_prefix(self, ids: list[int]) -> int:
        if self.is_finished:
            return 0
        room = len(ids) if self._max_tokens is None else self._max_tokens - self._length - 1
        count = 0
        for token in ids[:room]:
            if token in self._stop_ids or not 0 <= token < len(self._vocabulary.tokens):
                break
            count += 1
        try:
            legal = self._matcher.validate(ids[:count])
            if legal < len(ids) and ids[legal] in self._stop_ids:
                self._matcher.consume(ids[:legal])
                stops = self._may_stop_with(ids[legal])
                self._matcher.rollback(legal)
                return legal + stops
        except MatcherError as error:
            self._failure = str(error)
            return 0
        return legal

    def _may_stop_with(self, stop: int) -> bool:
        if self._matcher.is_complete():
            return True
        # A structural tag may name the stop token as its own last marker.
        if not self._vocabulary.is_control(stop) or not self._matcher.validate([stop]):
            return False
        self._matcher.consume([stop])
        complete = self._matcher.is_complete()
        self._matcher.rollback(1)
        return complete

    def _write_row(
        self, row: NDArray[np.int32], mask: NDArray[np.int32] | MatcherError | None
    ) -> None:
        """Make the backend's mask into this request's row. The caller holds the lock."""
        try:
            if isinstance(mask, MatcherError):
                raise mask
            if mask is not None:
                row[:] = mask
                self._set_stop_bits(row)
        except MatcherError as error:
            self._failure = str(error)
        if self.is_finished:
            row.fill(0)
            for stop in self._stop_ids:
                set_bit(row, stop, True)

    def _set_stop_bits(self, row: NDArray[np.int32]) -> None:
        complete = self._matcher.is_complete()
        stops = [complete or (get_bit(row, s) and self._may_stop_with(s)) for s in self._stop_ids]
        last = self._length + 1 == self._max_tokens
        if last:
            row.fill(0)
        for stop, allowed in zip(self._stop_ids, stops, strict=True):
            set_bit(row, stop, allowed)
        if not complete and not row.any():
            self._dead_end = (
                f"the output is not complete after max_tokens={self._max_tokens}"
                if last
                else f"no token can continue the output after {self._length} tokens"
            )


def _ids(tokens: Iterable[int]) -> list[int]:
    try:
        return list(map(operator.index, tokens))
    except TypeError:
        raise UsageError(f"tokens must be a list of integer ids, not {tokens!r}") from None
