"""Fills the bitmask of a batch, in a buffer that belongs to the calling thread."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from ..backend import Backend
from ..errors import UsageError
from ..grammar import Grammar

_Job = tuple[Grammar, NDArray[np.int32]]


class Filler:
    def __init__(self) -> None:
        self._local = threading.local()

    def fill(
        self,
        grammars: Sequence[Grammar | None],
        drafts: Sequence[Sequence[int] | None] | None,
        vocab_size: int,
    ) -> NDArray[np.int32]:
        if drafts is None:
            drafts = [None] * len(grammars)
        if len(drafts) != len(grammars):
            raise UsageError(f"there are {len(drafts)} drafts for {len(grammars)} grammars")
        span = 1 + max((len(draft) for draft in drafts if draft is not None), default=0)
        bitmask = self._buffer(len(grammars) * span, (vocab_size + 31) // 32)
        jobs: list[_Job] = []
        for index, (grammar, draft) in enumerate(zip(grammars, drafts, strict=True)):
            rows = bitmask[index * span : (index + 1) * span]
            rows[grammar is not None :] = -1
            if isinstance(grammar, Grammar) and grammar._vocabulary.size == vocab_size:
                jobs += zip(_along(grammar, () if draft is None else draft), rows, strict=False)
            elif grammar is not None:
                raise UsageError(f"grammars[{index}] is not a Grammar of this manager, or None")
        while jobs:
            jobs = _fill_available(jobs)
        return bitmask

    def _buffer(self, rows: int, words: int) -> NDArray[np.int32]:
        buffer: NDArray[np.int32] | None = getattr(self._local, "buffer", None)
        if buffer is None or len(buffer) < rows:
            buffer = self._local.buffer = np.empty((rows + rows // 4, words), np.int32)
        return buffer[:rows]


def _along(grammar: Grammar, draft: Sequence[int]) -> Iterator[Grammar]:
    """The grammar, then a copy of it after each legal draft token."""
    yield grammar
    for token in draft:
        grammar = grammar.fork()
        if not grammar.accept([token]):
            return
        yield grammar


def _fill_available(jobs: list[_Job]) -> list[_Job]:
    """Fill the rows whose grammars are not in use, and return the others."""
    busy: list[_Job] = []
    batches: dict[Backend, list[_Job]] = {}
    with ExitStack() as held:
        for index, (grammar, row) in enumerate(jobs):
            # Waiting only while holding nothing rules out a deadlock between two batches.
            if not grammar._lock.acquire(blocking=index == 0):
                busy.append((grammar, row))
                continue
            held.callback(grammar._lock.release)
            if grammar.is_finished:
                grammar._write_row(row, None)
            else:
                batches.setdefault(grammar._compiled.backend, []).append((grammar, row))
        for backend, batch in batches.items():
            masks = backend.fill([grammar._matcher for grammar, _ in batch])
            for (grammar, row), mask in zip(batch, masks, strict=True):
                grammar._write_row(row, mask)
    return busy
