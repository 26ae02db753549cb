"""What the readers of regexes and grammars share: a place in a text, and errors that name it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NoReturn

from ..errors import ConstraintError, UnsupportedError

# The cache inside `re` takes longer than most matches do.
_compiled = lru_cache(maxsize=256)(re.compile)


class SourceError(UnsupportedError):
    """An error that names its line and column. `problem` is the message without them."""

    problem = ""


class Scanner:
    def __init__(self, source: str) -> None:
        self.source = source
        self.at = 0

    def peek(self, pattern: str) -> re.Match[str] | None:
        return _compiled(pattern).match(self.source, self.at)

    def take(self, pattern: str) -> re.Match[str] | None:
        found = _compiled(pattern).match(self.source, self.at)
        if found:
            self.at = found.end()
        return found

    def expect(self, pattern: str, what: str) -> re.Match[str]:
        return self.take(pattern) or self.fail(f"expected {what}")

    def fail(self, problem: str, at: int | None = None) -> NoReturn:
        error = SourceError(self.message(problem, self.at if at is None else at))
        error.problem = problem
        raise error from None

    @contextmanager
    def blaming(self, at: int) -> Iterator[None]:
        """Report errors raised inside it at offset `at`, as for a bad regex in a grammar."""
        try:
            yield
        except ConstraintError as error:
            if str(error).startswith("grammar line"):
                raise
            self.fail(error.problem if isinstance(error, SourceError) else str(error), at)

    def message(self, problem: str, at: int) -> str:
        return f"grammar {self.line_and_column(at)}: {problem}"

    def line_and_column(self, at: int) -> str:
        line = self.source.count("\n", 0, at) + 1
        column = at - self.source.rfind("\n", 0, at)
        return f"line {line}, column {column}"
