"""What all the requests for one constraint share."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..backend import Backend, Matcher
from ..matcher.programs import CompiledProgram


class BackendProgram(NamedTuple):
    backend: Backend
    #: The backend's matcher at the start of the output. Each request gets a fork of it.
    start: Matcher
    #: A guess, in bytes.
    size: int


@dataclass(frozen=True, slots=True)
class Compiled:
    """A token must be allowed by the matcher's program and, if there is one, by the backend's."""

    own: CompiledProgram
    other: BackendProgram | None = None
    #: The bytes of the constraint's text, which the cache keeps as its key.
    source_size: int = 0
    #: For budgets: the shortest outputs that have been found, by stop tokens and thoroughness.
    shortest: dict[tuple[tuple[int, ...], bool], tuple[int, list[int]]] = field(
        default_factory=dict
    )

    def size(self) -> int:
        return self.source_size + self.own.size + (self.other.size if self.other else 0)
