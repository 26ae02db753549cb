"""A request inside the loop."""

from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from random import Random

from ..answers.confidence import Odds
from ..answers.cuts import Wish
from ..answers.result import Result
from ..answers.task import Task
from ..constraint.specs import Choice, Spec
from ..decoding.drafting.drafter import Draft
from ..grammar import Grammar, options_of, without_budget
from .budget import Budget
from .options import OptionSearch
from .prefixes import Held


@dataclass(eq=False)
class Request:
    id: int
    task: Task
    prompt: list[int]
    #: The task's, or what the context leaves.
    max_tokens: int
    #: The task's or, if it has none, a random one.
    seed: int
    compiling: Future[Grammar] | None = None
    #: Its grammar only tells thinking from answer, so the model may stop where it likes.
    is_free: bool = False

    #: The grammar without the budget. It has accepted every token of `output`.
    grammar: Grammar | None = None
    budget: Budget | None = None
    #: Each request draws from a generator of its own, so its neighbours cannot change its output.
    random: Random = field(init=False)
    output: list[int] = field(default_factory=list)
    #: Its sequence in the model's cache, while it runs.
    held: Held | None = None
    #: If they were asked for, one for each token of the output. `odds` are only for a schema.
    logprobs: list[float] = field(default_factory=list)
    odds: list[Odds] = field(default_factory=list)
    #: The next token, if it was chosen before a search or before the budget went back.
    ahead: int | None = None
    #: Its latest drafts, each with the length that the output had.
    drafted: deque[tuple[int, Draft]] = field(default_factory=deque)
    #: While it has any, it writes nothing. The last is under way.
    searches: list[OptionSearch] = field(default_factory=list)
    #: Under a choice: whether its options have been scored, and with `logprobs` the outcome.
    is_scored: bool = False
    probabilities: dict[str, float] | None = None
    #: Set once the output has ended, while its fields' options are still being scored.
    result: Result | None = None
    cached_tokens: int | None = None
    passes: int = 0

    def __post_init__(self) -> None:
        self.random = Random(self.seed)

    def restarted(self) -> "Request":
        """The same request, before its first token."""
        start = self.id, self.task, self.prompt, self.max_tokens, self.seed
        return Request(*start, self.compiling, self.is_free)

    @property
    def spec(self) -> Spec | None:
        return self.task.constraint.spec if self.task.constraint else None

    @property
    def context(self) -> list[int]:
        """The tokens after which it needs the model's logits."""
        return self.prompt + self.output[: self.searches[-1].place if self.searches else None]

    @property
    def awaits_scores(self) -> bool:
        """Whether it is at the start of a choice that needs the scores of whole options."""
        if self.is_scored or not isinstance(self.spec, Choice) or not self.grammar:
            return False
        options = self.task.options
        return not self.grammar.is_thinking and (options.temperature == 0 or options.logprobs)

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

    def room(self, context_length: int | None) -> int:
        """The length at which its output ends, or goes back for the budget to steer."""
        room = self.max_tokens + (self.budget.overrun(self.max_tokens) if self.budget else 0)
        return min(room, context_length - len(self.prompt)) if context_length else room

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
        budget.is_steering, self.ahead = True, self.output[budget.settled]
        budget.wishes.append(Wish(budget.settled, self.output[budget.settled :]))
        grammar.rollback(len(self.output) - budget.settled)
        self.is_scored = self.is_scored and not grammar.is_thinking
        for recorded in (self.output, self.logprobs, self.odds):
            del recorded[budget.settled :]
        return True
