"""A request inside the engine, and what comes of it."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal

from .. import checks
from ..constraint import Constraint
from ..errors import UsageError
from ..grammar import Grammar

FinishReason = Literal["stop", "length", "abort", "error"]


@dataclass(frozen=True, kw_only=True)
class Result:
    """The end of one request.

    Attributes:
        request_id: What `add_request` returned.
        text: The output, without its stop token.
        value: The parsed document under a JSON constraint, and the text otherwise. It is `None`
            unless the finish reason is `stop`.
        finish_reason: `stop`, `length`, `abort` or `error`. Only with `stop` is the text sure to
            satisfy its constraint.
        token_ids: The generated tokens, with the stop token.
        error: What went wrong, when the finish reason is `error`.
    """

    request_id: int
    text: str
    value: Any
    finish_reason: FinishReason
    token_ids: tuple[int, ...]
    error: Exception | None = None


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
    compiling: Future[Grammar] | None = None
    grammar: Grammar | None = None
    random: Any = None
    output: list[int] = field(default_factory=list)
    #: How many of the output's tokens the model has seen.
    fed: int = 0
