"""What all the requests for one constraint share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .backend import Backend, Matcher, MatcherError
from .cursor.cursor import Cursor
from .cursor.token_index import TokenIndex
from .errors import summarise
from .tokenizer.vocabulary import Vocabulary


class StartMatcher:
    """The matcher that requests fork. The first thread to ask for it compiles it."""

    def __init__(self, compile_it: Callable[[], Matcher]) -> None:
        self._compile: Callable[[], Matcher] | None = compile_it
        self._lock = threading.Lock()
        self._matcher: Matcher | None = None
        self._failure = ""

    def get(self) -> Matcher:
        """Raises `MatcherError`."""
        with self._lock:
            if self._compile:
                try:
                    self._matcher = self._compile()
                except Exception as error:
                    self._failure = summarise(error)
                self._compile = None
        if self._matcher is None:
            raise MatcherError(self._failure)
        return self._matcher


@dataclass(frozen=True)
class Compiled:
    backend: Backend
    start: StartMatcher
    cursor: Cursor | None
    vocabulary: Vocabulary
    index: TokenIndex
    #: The graph of each set of stop tokens.
    graphs: dict[tuple[int, ...], Any] = field(default_factory=dict)
