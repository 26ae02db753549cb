"""A request inside the engine."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from .._util import checks
from ..constraint import Constraint
from ..decoding.reasoning import Reasoning
from ..errors import UsageError
from ..grammar import Grammar, options_of, without_budget
from .budget import Budget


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
    #: The grammar without the budget. It has accepted every token of `output`.
    grammar: Grammar | None = None
    budget: Budget | None = None
    random: Any = None
    output: list[int] = field(default_factory=list)
    #: How many of the output's tokens the model has seen.
    fed: int = 0
    #: One for each token of the output, if they were asked for.
    logprobs: list[float] | None = None
    #: Tokens that are already chosen, but must still go through a forward pass each: for their
    #: logprobs, or for the budget to choose a replacement.
    ahead: list[int] = field(default_factory=list)

    @property
    def steering(self) -> Grammar | None:
        """The budget's grammar once it has begun to steer, and `None` before."""
        return self.budget.grammar if self.budget and self.budget.is_steering else None

    def start(self) -> None:
        """Take the compiled grammar, unless that was done before."""
        if self.compiling and self.grammar is None:
            self.grammar = grammar = self.compiling.result()
            if options_of(grammar).max_tokens is not None:
                self.grammar, self.budget = without_budget(grammar), Budget(grammar)

    def forced_tokens(self) -> list[int]:
        forced = self.grammar.forced_tokens() if self.grammar else []
        return forced[: self.steering.validate(forced)] if self.steering else forced

    def accept(self, token: int) -> bool:
        """Move the grammars over the output's next token."""
        is_legal = self.grammar is not None and self.grammar.accept([token])
        if self.budget is None:
            return is_legal
        is_settled = self.budget.follow(len(self.output), token)
        if is_settled and not is_legal:
            # The budget's grammar knows an ending after this token, while the other one's search
            # gave up on it. Go on from the former.
            self.grammar = self.budget.grammar.fork()
        return is_settled if self.steering else is_legal

    def rewind(self) -> bool:
        """Drop the tokens that the budget refuses, and let it steer. `False` if there are none."""
        budget, grammar = self.budget, self.grammar
        if not (budget and grammar) or budget.settled == len(self.output):
            return False
        budget.is_steering, self.ahead = True, [self.output[budget.settled]]
        grammar.rollback(len(self.output) - budget.settled)
        for recorded in (self.output, self.logprobs or []):
            del recorded[budget.settled :]
        return True
