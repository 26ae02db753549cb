"""A request inside the engine."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from ..constraint import Constraint, kind_of
from ..decoding.reasoning import Reasoning
from ..grammar import Grammar, options_of, without_budget
from .budget import Budget, Wish
from .confidence import Odds


class Sampling(NamedTuple):
    temperature: float
    top_p: float
    seed: int | None


@dataclass(eq=False)
class Request:
    id: int
    prompt: list[int]
    constraint: Constraint | None
    max_tokens: int
    sampling: Sampling
    reasoning: Reasoning | None = None
    #: Whether an answer that the budget cut short counts as complete.
    accepts_cuts: bool = False
    compiling: Future[Grammar] | None = None
    #: The grammar without the budget. It has accepted every token of `output`.
    grammar: Grammar | None = None
    budget: Budget | None = None
    #: Each request draws from a generator of its own, so its neighbours cannot change its output.
    random: Random = field(init=False)
    output: list[int] = field(default_factory=list)
    #: How many of the output's tokens the model has seen.
    fed: int = 0
    #: One for each token of the output, if they were asked for.
    logprobs: list[float] | None = None
    #: Tokens that are already chosen, but must still go through a forward pass each: for their
    #: logprobs, or for the budget to choose a replacement.
    ahead: list[int] = field(default_factory=list)
    #: With `logprobs` under a schema, one for each token of the output.
    odds: list[Odds] = field(default_factory=list)
    #: Under a choice: whether its options have been scored, and with `logprobs` the outcome.
    is_scored: bool = False
    probabilities: dict[str, float] | None = None

    def __post_init__(self) -> None:
        if self.sampling.seed is None:
            self.sampling = self.sampling._replace(seed=Random().getrandbits(64))
        self.random = Random(self.sampling.seed)

    def restarted(self) -> "Request":
        """The same request, before its first token."""
        fresh = Request(self.id, self.prompt, self.constraint, self.max_tokens, self.sampling)
        fresh.reasoning, fresh.accepts_cuts = self.reasoning, self.accepts_cuts
        fresh.compiling, fresh.logprobs = self.compiling, None if self.logprobs is None else []
        return fresh

    @property
    def kind(self) -> str | None:
        return kind_of(self.constraint) if self.constraint else None

    @property
    def awaits_scores(self) -> bool:
        """Whether it is at the start of a choice that needs the scores of whole options."""
        if self.kind != "choice" or self.is_scored or not self.grammar or self.grammar.is_thinking:
            return False
        return self.sampling.temperature == 0 or self.logprobs is not None

    @property
    def steering(self) -> Grammar | None:
        """The budget's grammar once it has begun to steer, and `None` before."""
        return self.budget.grammar if self.budget and self.budget.is_steering else None

    def start(self) -> None:
        """Take the compiled grammar, unless that was done before."""
        if self.compiling and self.grammar is None:
            self.grammar = grammar = self.compiling.result().fork()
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
        budget.wishes.append(Wish(budget.settled, self.output[budget.settled :]))
        grammar.rollback(len(self.output) - budget.settled)
        self.is_scored = self.is_scored and not grammar.is_thinking
        for recorded in (self.output, self.logprobs or [], self.odds):
            del recorded[budget.settled :]
        return True
