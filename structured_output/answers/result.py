"""What comes of a request."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from .._util.spans import value_so_far
from ..constraint import Constraint, parsers_of
from ..constraint.specs import Tools, document_of
from ..errors import AnswerError, StructuredOutputError, summarise
from ..tools.parser import ToolCall, ToolCallParser
from ..tools.partial import read_so_far

FinishReason = Literal["stop", "length", "abort", "error"]


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What one request took, in all its tries.

    Attributes:
        prompt_tokens: All those of the prompt.
        cached_tokens: Those of them that the model had read for another request.
        output_tokens: With the reasoning and the stop token.
        passes: The model's forward passes in which the request took part.
    """

    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    passes: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + vars(other)[name] for name, count in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class Result:
    """The end of one request.

    Fields are named by JSON pointer. Under `Constraint.tools`, `/0/city` is in the first call.

    Attributes:
        request_id: What `add_request` returned.
        text: The output, without its reasoning and its stop token.
        value: The parsed document under a JSON constraint, the text outside calls under
            `Constraint.tools`, and the text otherwise. `None` if the output did not end.
        finish_reason: `stop`, `length`, `abort` or `error`. Only with `stop` is the text the
            model's own answer, whole and valid.
        token_ids: All the generated tokens, with the stop token. A server gives none.
        error: What went wrong, when the finish reason is `error`.
        budget_forced: `max_tokens` steered the output, if only in its layout.
        reasoning: What came before the marker, if the request had a `Reasoning`.
        tool_calls: The calls, under `Constraint.tools`. There are none with `length`.
        parsed: An instance of the Python type, or `value` if there is no type. With calls, a tuple
            of each one's validated arguments. `None` unless the finish reason is `stop`.
        quotes: For each verbatim field, its start and its end in the source.
        budget_overrides: The fields in which the budget overrode the model's choice. With any, the
            finish reason is `length`, unless the request had `budget=True`.
        logprobs: If they were asked for, the model's own for each of `token_ids`, before any mask.
        confidence: With `logprobs`, the probability of each scalar among the allowed values.
        probabilities: With `logprobs`, that of each option of a choice, the likeliest first.
        field_probabilities: With `logprobs`, the same for each enum or boolean field of a document.
        usage: The tokens and the forward passes that it took.
        undecided_masks: The masks that may have banned a valid token, as on a `Grammar`.
    """

    request_id: int
    text: str
    value: Any
    finish_reason: FinishReason
    token_ids: tuple[int, ...]
    error: Exception | None = None
    budget_forced: bool = False
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    parsed: Any = field(default=None, hash=False)
    quotes: Mapping[str, tuple[int, int]] = field(default_factory=dict, hash=False)
    budget_overrides: tuple[str, ...] = ()
    logprobs: tuple[float, ...] | None = None
    confidence: Mapping[str, float] | None = field(default=None, hash=False)
    probabilities: Mapping[str, float] | None = field(default=None, hash=False)
    field_probabilities: Mapping[str, Mapping[Any, float]] | None = field(default=None, hash=False)
    usage: Usage = field(default=Usage(), compare=False)
    undecided_masks: int = field(default=0, compare=False)


class Progress(NamedTuple):
    """As much of an output as can no longer change."""

    text: str = ""
    reasoning: str = ""


@dataclass(frozen=True)
class Delta:
    """A piece of a stream.

    Attributes:
        text: More of the answer.
        reasoning: More of what comes before it.
    """

    text: str
    reasoning: str
    _so_far: str = field(repr=False)
    _constraint: Constraint | None = field(repr=False)

    @cached_property
    def partial(self) -> Any:
        """The result's `value` as far as it goes. It need not satisfy the constraint yet."""
        constraint, text = self._constraint, self._so_far
        if constraint and isinstance(constraint.spec, Tools):
            text = read_so_far(constraint, text).content
        return value_so_far(text) if _is_a_document(constraint, self.tool_calls) else text

    @cached_property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The calls so far. The last may lack some of its arguments."""
        if not self._constraint or not isinstance(self._constraint.spec, Tools):
            return ()
        output = read_so_far(self._constraint, self._so_far)
        arguments = (value_so_far(text) or {} for text in output.arguments)
        return tuple(map(ToolCall, output.names, arguments))


def failure(error: Exception) -> Result:
    """For a request that was never queued, and so has no id."""
    return Result(
        request_id=-1, text="", value=None, finish_reason="error", token_ids=(), error=error
    )


def result_for_text(text: str, constraint: Constraint) -> Result:
    """For a whole answer that is known only as its text. It runs the user's validators."""
    bare = Result(request_id=-1, text=text, value=None, finish_reason="stop", token_ids=())
    return with_instance(with_value(bare, constraint), constraint)


def with_value(result: Result, constraint: Constraint | None) -> Result:
    """Fill in `value` and `tool_calls`, for an output that has ended."""
    try:
        text, calls = result.text, []
        if constraint and isinstance(constraint.spec, Tools):
            parser = ToolCallParser(constraint, thinking=False).parse(text)
            text, calls = parser.content, parser.calls
        value = json.loads(text) if _is_a_document(constraint, calls) else text
    except (ValueError, RecursionError) as problem:
        error = StructuredOutputError(f"cannot parse the output: {summarise(problem)}")
        return replace(result, finish_reason="error", error=error)
    return replace(result, value=value, tool_calls=tuple(calls))


def with_instance(result: Result, constraint: Constraint | None) -> Result:
    """Fill in `parsed`. It runs the user's validators, so call it in the user's process."""
    if result.finish_reason != "stop":
        return result
    parsers = parsers_of(constraint) if constraint else {}
    try:
        # The parsers get the model's own text, in which a number still has all its digits.
        if constraint and result.tool_calls:
            output = read_so_far(constraint, result.text)
            calls = zip(output.names, output.arguments, strict=True)
            parsed: Any = tuple(parsers.get(name, json.loads)(text) for name, text in calls)
        elif constraint and "" in parsers:
            is_bare = not isinstance(constraint.spec, Tools)
            text = result.text if is_bare else ToolCallParser(constraint).parse(result.text).content
            parsed = parsers[""](text)
        else:
            parsed = result.value
    except Exception as cause:
        error = AnswerError(f"a validator rejected the output: {_reason(cause)}")
        error.__cause__ = cause
        error.result = result = replace(result, finish_reason="error", error=error)
        return result
    return replace(result, parsed=parsed)


def raise_failure(result: Result) -> None:
    """Raise for a result that a caller could take for a whole answer, though it is none."""
    if result.error:
        raise result.error
    if result.finish_reason == "abort":
        error = StructuredOutputError("the request was aborted")
    elif result.finish_reason == "length" and result.budget_overrides:
        way_out = ", or accept such answers with budget=True" * result.budget_forced
        error = StructuredOutputError(f"{describe_cut(result)}; raise max_tokens{way_out}")
    else:
        return
    error.result = result
    raise error


def describe_cut(result: Result) -> str:
    fields = ", ".join(filter(None, result.budget_overrides))
    if not result.budget_forced:
        return f"the answer did not fit its budget of {result.usage.output_tokens} tokens"
    return (
        f"the answer did not fit its budget, which forced the ending{fields and f' at {fields}'} "
        f"after {result.usage.output_tokens} tokens"
    )


def _is_a_document(constraint: Constraint | None, calls: Any) -> bool:
    return constraint is not None and not calls and document_of(constraint.spec) is not None


def _reason(cause: Exception) -> str:
    from pydantic import ValidationError

    if not isinstance(cause, ValidationError):
        return summarise(cause)
    places = ("".join(f"/{step}" for step in each["loc"]) for each in cause.errors())
    pairs = zip(places, cause.errors(), strict=True)
    return "; ".join(": ".join(filter(None, (place, each["msg"]))) for place, each in pairs)
