"""A request inside the engine."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from .._util import checks
from ..constraint import Constraint
from ..decoding.reasoning import Reasoning
from ..errors import UsageError
from ..grammar import Grammar


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float
    seed: int | None

    def __post_init__(self) -> None:
        if not (_is_number(self.temperature) and 0 <= self.temperature < float("inf")):
            raise UsageError(f"temperature must be 0 or more, not {self.temperature!r}")
        if not (_is_number(self.top_p) and 0 < self.top_p <= 1):
            raise UsageError(f"top_p must be above 0 and at most 1, not {self.top_p!r}")
        if self.seed is not None:
            checks.integer("seed", self.seed, 0)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


@dataclass(eq=False)
class Request:
    id: int
    prompt: list[int]
    constraint: Constraint | None
    max_tokens: int
    sampling: Sampling
    reasoning: Reasoning | None = None
    compiling: Future[Grammar] | None = None
    grammar: Grammar | None = None
    random: Any = None
    output: list[int] = field(default_factory=list)
    #: How many of the output's tokens the model has seen.
    fed: int = 0
