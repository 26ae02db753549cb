"""Read a request's tokens as text, while it runs and at its end."""

import re
from dataclasses import replace
from typing import Any

from .._util.overlap import overlap
from ..answers.cuts import overridden_fields
from ..answers.fields import quoted_fields
from ..answers.result import FinishReason, Progress, Result, Usage, with_value
from ..constraint.specs import Tools
from ..decoding.reasoning import without_marker
from ..grammar import Grammar, answer_tokens, options_of
from .request import Request


def usage_of(request: Request) -> Usage:
    return Usage(
        prompt_tokens=len(request.prompt),
        cached_tokens=request.cached_tokens or 0,
        output_tokens=len(request.output),
        passes=request.passes,
    )


def result_of(
    request: Request, reason: FinishReason, error: Exception | None, tokenizer: Any
) -> Result:
    """Without `parsed`, `usage` and what is scored of single fields."""
    count = len(request.output) - (reason == "stop")
    text, thought = _texts(request, request.grammar, count, tokenizer)
    wishes = request.budget.wishes if request.budget else []
    grammars = request.grammar, request.budget.grammar if wishes and request.budget else None
    logprobs = request.logprobs if request.task.options.logprobs else None
    result = Result(
        request_id=request.id,
        text=text,
        value=None,
        finish_reason=reason,
        token_ids=tuple(request.output),
        error=error,
        budget_forced=bool(wishes),
        undecided_masks=max((each.undecided_masks for each in grammars if each), default=0),
        reasoning=thought,
        logprobs=None if logprobs is None else tuple(logprobs[: len(request.output)]),
    )
    constraint, grammar = request.task.constraint, request.grammar
    result = with_value(result, constraint) if reason == "stop" else result
    if not (result.finish_reason == "stop" and constraint and grammar):
        return result
    quotes = quoted_fields(constraint, result.value, result.tool_calls)
    result = replace(result, quotes=quotes, probabilities=request.probabilities)
    if wishes:
        stops = options_of(grammar).stops
        changed = overridden_fields(constraint, text, request.output[:count], wishes, stops)
        result = replace(result, budget_overrides=changed)
        if changed and request.task.options.budget is not True:
            result = replace(result, finish_reason="length", tool_calls=())
    return result


def progress_of(request: Request, tokenizer: Any) -> Progress:
    grammar, count, reasoning = request.grammar, len(request.output), request.task.options.reasoning
    if request.budget:
        grammar, count = request.budget.grammar, request.budget.settled
    text, thought = _texts(request, grammar, count, tokenizer)
    if thought and reasoning and grammar and grammar.is_thinking:
        ends = (reasoning.end, *reasoning.other_ends)
        thought = thought[: len(thought) - max(overlap(thought, end) for end in ends)]
    if reasoning and reasoning.optional and reasoning.start:
        # What may be the start of the marker that opens the thinking is neither yet.
        start = reasoning.start.strip()
        if thought is None and start.startswith(text.lstrip()):
            text = ""
        elif thought and not text and start.startswith(thought.lstrip()):
            thought = ""
    if not (request.task.constraint or reasoning):
        text = re.sub(r" +\Z", "", text)  # Some tokenizers take a space back before punctuation.
    # The last token may end inside a character.
    return Progress(text.rstrip("\ufffd"), (thought or "").rstrip("\ufffd"))


def _texts(
    request: Request, grammar: Grammar | None, count: int, tokenizer: Any
) -> tuple[str, str | None]:
    """The answer and the reasoning in the first `count` tokens, which `grammar` has accepted."""
    ids, reasoning = request.output[:count], request.task.options.reasoning
    if not grammar or not (request.task.constraint or reasoning):
        return tokenizer.decode(ids, skip_special_tokens=True), None
    stops = options_of(grammar).stops
    whole = stops.vocabulary.decode(ids)
    if not reasoning:
        return whole, None
    text = stops.vocabulary.decode(t for t in answer_tokens(grammar) if t not in stops.ids)
    thought = whole.removesuffix(text)
    if thought and reasoning.blank_line and isinstance(request.spec, Tools):
        text = re.sub(r"\A\n\n?", "", text)  # Free text allows it, so the grammar has not.
    if reasoning.optional and not thought:
        return text, None
    return text, without_marker(thought, reasoning)
