"""What all the requests for one constraint share."""

from dataclasses import dataclass, field
from typing import Any

from .backend import Backend, Matcher
from .cursor.cursor import Cursor
from .cursor.suspects import TokenIndex
from .tokenizer.vocabulary import Vocabulary


@dataclass(frozen=True)
class Compiled:
    backend: Backend
    start: Matcher
    cursor: Cursor | None
    vocabulary: Vocabulary
    index: TokenIndex
    #: The graph of each set of stop tokens.
    graphs: dict[tuple[int, ...], Any] = field(default_factory=dict)
