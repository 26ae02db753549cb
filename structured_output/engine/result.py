"""What comes of a request."""

import json
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..constraint import Constraint, kind_of, source_of
from ..decoding.reasoning import without_marker
from ..errors import StructuredOutputError, summarise
from ..grammar import answer_tokens, options_of
from ..tools.parser import ToolCall, ToolCallParser
from .request import Request

FinishReason = Literal["stop", "length", "abort", "error"]


@dataclass(frozen=True, kw_only=True)
class Result:
    """The end of one request.

    Attributes:
        request_id: What `add_request` returned.
        text: The output, without its reasoning and its stop token.
        value: The parsed document under a JSON constraint, the text outside calls under
            `Constraint.tools`, and the text otherwise. `None` unless the finish reason is `stop`.
        finish_reason: `stop`, `length`, `abort` or `error`. Only with `stop` is the text sure to
            satisfy its constraint.
        token_ids: All the generated tokens, with the stop token.
        error: What went wrong, when the finish reason is `error`.
        budget_forced: `max_tokens` steered the output, so it is valid but may not be complete.
        reasoning: What came before the marker, if the request had a `Reasoning`.
        tool_calls: The calls, under `Constraint.tools`.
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


def result_of(
    request: Request, reason: FinishReason, error: Exception | None, tokenizer: Any
) -> Result:
    grammar, thought = request.grammar, None
    ids = request.output[:-1] if reason == "stop" else request.output
    if grammar and (request.constraint or request.reasoning):
        decode = options_of(grammar).stops.vocabulary.decode
        text = decode(ids)
        if request.reasoning:
            answer = answer_tokens(grammar)
            whole, text = text, decode(answer[:-1] if reason == "stop" else answer)
            thought = without_marker(whole.removesuffix(text), request.reasoning)
    else:
        text = tokenizer.decode(ids, skip_special_tokens=True)
    result = Result(
        request_id=request.id,
        text=text,
        value=None,
        finish_reason=reason,
        token_ids=tuple(request.output),
        error=error,
        budget_forced=bool(grammar and grammar.budget_forced),
        reasoning=thought,
    )
    try:
        return _parsed(result, request.constraint) if reason == "stop" else result
    except (ValueError, RecursionError) as problem:
        error = StructuredOutputError(f"cannot parse the output: {summarise(problem)}")
        return replace(result, finish_reason="error", error=error)


def _parsed(result: Result, constraint: Constraint | None) -> Result:
    if constraint is None or kind_of(constraint) not in ("json_schema", "tools"):
        return replace(result, value=result.text)
    if kind_of(constraint) == "json_schema":
        return replace(result, value=json.loads(result.text))
    parser = ToolCallParser(constraint).parse(result.text)
    is_document = not parser.calls and "otherwise" in json.loads(source_of(constraint))
    value = json.loads(parser.content) if is_document else parser.content
    return replace(result, value=value, tool_calls=tuple(parser.calls))
