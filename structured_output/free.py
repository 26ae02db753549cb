"""What stands in for a backend where a request has no constraint."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .backend import Matcher, MatcherError
from .bitmask.cache import Mask
from .language.expr import Expr
from .tokenizer.vocabulary import Vocabulary


class Free:
    """A backend, and its only matcher. It allows every token."""

    max_unordered = 0

    def __init__(self, vocabulary: Vocabulary, threads: int = 1) -> None:
        self._mask = Mask.allowing(np.arange(len(vocabulary.tokens)), vocabulary.words)

    def compile(self, language: Expr) -> Matcher:
        return self

    def fill(self, matchers: Sequence[Any]) -> list[NDArray[np.int32] | MatcherError]:
        return [np.frombuffer(self._mask.data, np.int32).copy() for _ in matchers]

    def close(self) -> None:
        pass

    def consume(self, tokens: Sequence[int]) -> None:
        pass

    def rollback(self, count: int) -> None:
        pass

    def is_complete(self) -> bool:
        return True

    def fork(self) -> Self:
        return self
