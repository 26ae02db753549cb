"""A request as plain data, which can be sent to another process."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._util import checks
from ..constraint import Constraint, has_quotes, with_source
from ..constraint.choices import is_choice_of_texts
from ..decoding.reasoning import Reasoning
from ..errors import UsageError
from ..schema.python import is_python_type
from .calibration import Correction
from .messages import Parts, last_user_text

DEFAULT_MAX_TOKENS = 512

Prompt = str | Parts | Sequence[Mapping[str, Any]] | Sequence[int]


@dataclass(frozen=True, kw_only=True)
class Options:
    """As in `add_request`. Raises `UsageError`."""

    max_tokens: int = DEFAULT_MAX_TOKENS
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int | None = None
    budget: bool | None = None
    reasoning: Reasoning | None = None
    bad_words: Iterable[str | Sequence[int]] | None = None
    source: str | None = None
    describe: bool = False
    logprobs: bool = False
    template_options: Mapping[str, Any] | None = None
    retries: int = 0
    #: A job passes the correction that it has measured.
    calibrate: bool | Correction = False

    def __post_init__(self) -> None:
        if not isinstance(self.budget, bool | None):
            raise UsageError(f"budget must be True, False or None, not {self.budget!r}")
        for name, flag in {"describe": self.describe, "logprobs": self.logprobs}.items():
            if not isinstance(flag, bool):
                raise UsageError(f"{name} must be True or False, not {flag!r}")
        if not (_is_number(self.temperature) and 0 <= self.temperature < float("inf")):
            raise UsageError(f"temperature must be 0 or more, not {self.temperature!r}")
        if not (_is_number(self.top_p) and 0 < self.top_p <= 1):
            raise UsageError(f"top_p must be above 0 and at most 1, not {self.top_p!r}")
        if self.seed is not None:
            checks.integer("seed", self.seed, 0)
        checks.integer("max_tokens", self.max_tokens, 1)
        checks.integer("retries", self.retries, 0)
        if not isinstance(self.calibrate, bool | Correction):
            raise UsageError(f"calibrate must be True or False, not {self.calibrate!r:.80}")
        if self.calibrate and self.temperature:
            raise UsageError("calibrate picks the likeliest option, so it needs temperature 0")
        given = {} if self.template_options is None else self.template_options
        if not (isinstance(given, Mapping) and all(isinstance(name, str) for name in given)):
            raise UsageError(f"template_options maps names to values, unlike {given!r:.80}")
        if not isinstance(self.source, str | None):
            raise UsageError(f"source is a text, not {type(self.source).__name__}")


@dataclass(frozen=True)
class Task:
    prompt: Prompt
    constraint: Constraint | None
    options: Options
    #: Report the text as it grows.
    streams: bool = False


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_constraint(given: Any) -> Any:
    """A Python type stands for its schema, and an `Enum` or a `Literal` of texts for a choice."""
    if is_choice_of_texts(given):
        return Constraint.choice(given)
    return Constraint.json_schema(given) if is_python_type(given) else given


def constraint_for(prompt: Any, given: Any, source: str | None) -> Any:
    """Verbatim strings quote `source`, or else their schema's own, or else the user's last text."""
    constraint = as_constraint(given)
    if not isinstance(constraint, Constraint) or not has_quotes(constraint):
        return constraint
    text = last_user_text(prompt) if source is None else source
    return constraint if text is None else with_source(constraint, text, source is not None)
