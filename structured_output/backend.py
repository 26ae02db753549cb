"""What a backend implements, and how one is found.

A backend sees a language and a vocabulary, and nothing else. Stop tokens, padding, atomic accepts
and failures are handled once, above it. Of a vocabulary, `tokens`, `size` and `words` are public.
"""

from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from .errors import StructuredOutputError, UsageError, summarise
from .language.ebnf_writer import to_ebnf
from .language.expr import Expr as Language
from .tokenizer.vocabulary import Vocabulary

__all__ = ["Backend", "Language", "Matcher", "MatcherError", "Vocabulary", "to_ebnf"]

_GROUP = "structured_output.backends"


class MatcherError(StructuredOutputError):
    """A matcher failed while decoding, and is of no further use."""


class Matcher(Protocol):
    """A position in a language. One thread uses it at a time."""

    def consume(self, tokens: Sequence[int]) -> None:
        """Advance over tokens that are known to be legal."""

    def rollback(self, count: int) -> None:
        """Undo the last `count` tokens."""

    def is_complete(self) -> bool:
        """Whether the text so far is in the language."""

    def fork(self) -> Self:
        """An independent copy."""


class Backend(Protocol):
    """Compiles languages for one vocabulary, from any number of threads."""

    #: The most optional properties for which the backend wants exact rules for any order. In EBNF,
    #: each subset of them costs a rule. A larger object gets a looser grammar.
    max_unordered: int

    def __init__(self, vocabulary: Vocabulary, threads: int) -> None:
        """`fill` may use up to `threads` threads. With 1, it starts none."""

    def compile(self, language: Language) -> Matcher:
        """A matcher at the start. Raises `ConstraintError` for what it cannot enforce."""

    def fill(self, matchers: Sequence[Any]) -> list[NDArray[np.int32] | MatcherError]:
        """For each matcher a new row of `vocabulary.words`, or its failure.

        A row allows a control token, whose text is empty, only where the language names it.
        """

    def close(self) -> None:
        """Stop any threads. Matchers stay usable."""


def check_backend_name(name: str) -> None:
    if name in ("auto", "llguidance", "xgrammar"):
        return
    installed = sorted(entry_points(group=_GROUP).names)
    if name not in installed:
        raise UsageError(f"unknown backend {name!r}; choose from auto, {', '.join(installed)}")


def create_backend(name: str, vocabulary: Vocabulary, threads: int) -> Backend:
    try:
        factory: type[Backend] = entry_points(group=_GROUP)[name].load()
    except (KeyError, ImportError) as error:
        raise UsageError(f"the backend {name!r} is not installed: {summarise(error)}") from error
    return factory(vocabulary, threads)
