"""A backend's matcher, which runs beside ours for one request."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..backend import Backend, Matcher, MatcherError
from ..compile.compiled import BackendProgram
from ..errors import summarise
from ..tokenizer.vocabulary import Vocabulary

#: A mask, or why there is none.
Answer = NDArray[np.int32] | str


class Follower:
    """It is asked for a mask only where none is cached, and is then told how to catch up."""

    def __init__(
        self, program: BackendProgram, vocabulary: Vocabulary, stop_ids: tuple[int, ...]
    ) -> None:
        self._program, self._vocabulary, self._stop_ids = program, vocabulary, stop_ids
        self._matcher: Matcher | None = None

    def fork(self) -> Self:
        twin = type(self)(self._program, self._vocabulary, self._stop_ids)
        twin._matcher = self._matcher and self._matcher.fork()
        return twin

    @staticmethod
    def answer(questions: Sequence[tuple["Follower", int, list[int]]]) -> list[Answer]:
        """Each question is a follower, how many tokens it takes back, and those it then consumes.

        All of one backend's masks are computed in one call. A failure is only its own request's.
        """
        answers: dict[Follower, Answer] = {}
        batches: dict[Backend, dict[Follower, Matcher]] = {}
        for follower, undo, tokens in questions:
            try:
                matcher = follower._move(undo, tokens)
                batches.setdefault(follower._program.backend, {})[follower] = matcher
            except Exception as error:
                answers[follower] = follower._fail(error)
        for backend, batch in batches.items():
            rows: list[NDArray[np.int32] | Exception]
            try:
                rows = list(backend.fill(list(batch.values())))
            except Exception as error:
                rows = [error] * len(batch)
            for (follower, matcher), row in zip(batch.items(), rows, strict=True):
                answers[follower] = follower._with_stop_tokens(matcher, row)
        return [answers[follower] for follower, _, _ in questions]

    def _move(self, undo: int, tokens: list[int]) -> Matcher:
        matcher = self._matcher = self._matcher or self._program.start.fork()
        matcher.rollback(undo)
        matcher.consume(tokens)
        return matcher

    def _with_stop_tokens(self, matcher: Matcher, row: NDArray[np.int32] | Exception) -> Answer:
        if isinstance(row, Exception):
            return self._fail(row)
        row = np.ascontiguousarray(row, np.int32)
        words = row.view(np.uint32)
        try:
            is_complete = matcher.is_complete()
            for stop in self._stop_ids:
                word, bit = words.item(stop >> 5), 1 << (stop & 31)
                is_named = word & bit and self._vocabulary.is_control(stop)
                is_allowed = is_complete or (is_named and _completes(matcher, stop))
                words[stop >> 5] = word | bit if is_allowed else word & ~bit
        except MatcherError as error:
            return self._fail(error)
        return row

    def _fail(self, error: Exception) -> str:
        self._matcher = None
        return summarise(error)


def _completes(matcher: Matcher, stop: int) -> bool:
    """A structural tag may name the stop token as its own last marker."""
    matcher.consume([stop])
    complete = matcher.is_complete()
    matcher.rollback(1)
    return complete
