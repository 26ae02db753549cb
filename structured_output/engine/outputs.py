"""Read a request's tokens as text, while it runs and at its end."""

import re
from dataclasses import replace
from typing import Any

from .._util.overlap import overlap
from ..decoding.reasoning import without_marker
from ..grammar import Grammar, answer_tokens, options_of
from .confidence import confidence_of_fields
from .fields import overridden_fields, quoted_fields
from .request import Request
from .result import FinishReason, Progress, Result, with_value


def result_of(
    request: Request, reason: FinishReason, error: Exception | None, tokenizer: Any
) -> Result:
    """All but `parsed`."""
    count = len(request.output) - (reason == "stop")
    text, thought = _texts(request, request.grammar, count, tokenizer)
    wishes = request.budget.wishes if request.budget else []
    logprobs = request.logprobs
    result = Result(
        request_id=request.id,
        text=text,
        value=None,
        finish_reason=reason,
        token_ids=tuple(request.output),
        error=error,
        budget_forced=bool(wishes),
        reasoning=thought,
        logprobs=None if logprobs is None else tuple(logprobs[: len(request.output)]),
    )
    constraint, grammar = request.constraint, request.grammar
    result = with_value(result, constraint) if reason == "stop" else result
    if not (result.finish_reason == "stop" and constraint and grammar):
        return result
    quotes = quoted_fields(constraint, result.value, result.tool_calls)
    result = replace(result, quotes=quotes, probabilities=request.probabilities)
    if request.odds:
        confidence = confidence_of_fields(text, request.output, request.odds, grammar)
        result = replace(result, confidence=confidence)
    if wishes:
        stops = options_of(grammar).stops
        changed = overridden_fields(constraint, text, request.output[:count], wishes, stops)
        result = replace(result, budget_overrides=changed)
        if changed and not request.accepts_cuts:
            result = replace(result, finish_reason="length", tool_calls=())
    return result


def progress_of(request: Request, tokenizer: Any) -> Progress:
    grammar, count = request.grammar, len(request.output)
    if request.budget:
        grammar, count = request.budget.grammar, request.budget.settled
    text, thought = _texts(request, grammar, count, tokenizer)
    if thought and request.reasoning and grammar and grammar.is_thinking:
        ends = (request.reasoning.end, *request.reasoning.other_ends)
        thought = thought[: len(thought) - max(overlap(thought, end) for end in ends)]
    if not (request.constraint or request.reasoning):
        text = re.sub(r" +\Z", "", text)  # Some tokenizers take a space back before punctuation.
    # The last token may end inside a character.
    return Progress(text.rstrip("\ufffd"), (thought or "").rstrip("\ufffd"))


def _texts(
    request: Request, grammar: Grammar | None, count: int, tokenizer: Any
) -> tuple[str, str | None]:
    """The answer and the reasoning in the first `count` tokens, which `grammar` has accepted."""
    ids = request.output[:count]
    if not grammar or not (request.constraint or request.reasoning):
        return tokenizer.decode(ids, skip_special_tokens=True), None
    stops = options_of(grammar).stops
    whole = stops.vocabulary.decode(ids)
    if not request.reasoning:
        return whole, None
    text = stops.vocabulary.decode(t for t in answer_tokens(grammar) if t not in stops.ids)
    return text, without_marker(whole.removesuffix(text), request.reasoning)
