"""What becomes of a request's chosen token: it may start a search, or end the output."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..answers.confidence import confidence_of_fields
from ..answers.result import FinishReason
from ..answers.spelled import Spelled
from ..constraint.specs import Schema
from ..errors import ConstraintError, StructuredOutputError
from .model import Logits
from .options import OptionSearch
from .outputs import result_of
from .request import Request
from .searches import Choices, field_searches, starts_the_answer


class Writer:
    def __init__(self, tokenizer: Any, stop_ids: Sequence[int], context: int | None) -> None:
        self._tokenizer, self._stop_ids, self._context = tokenizer, stop_ids, context
        self._choices = Choices()

    def take(self, request: Request, token: int, logits: Logits) -> None:
        """`logits` are those from which it was chosen, before any mask."""
        if request.awaits_scores and request.grammar and starts_the_answer(request.grammar, token):
            request.searches.append(search := self._choices.search(request))
            request.ahead = token
            search.read((), logits)
        else:
            self._append(request, token)

    def settle_searches(self, request: Request) -> None:
        while request.searches and request.searches[-1].is_done:
            search = request.searches.pop()
            if request.result is None:
                self._write_the_choice(request, search)
            elif search.best and search.pointer is not None:
                later = request.result.field_probabilities or {}
                found = {search.pointer: search.probabilities(), **later}
                request.result = replace(request.result, field_probabilities=found)

    def end(self, request: Request, reason: FinishReason, error: Exception | None = None) -> None:
        result, request.searches = result_of(request, reason, error, self._tokenizer), []
        is_valid = reason == "stop" and result.error is None
        if is_valid and request.odds and request.grammar and isinstance(request.spec, Schema):
            output = Spelled(result.text, request.output, request.grammar)
            confidence = confidence_of_fields(result.text, output, request.odds)
            result = replace(result, confidence=confidence, field_probabilities={})
            # The last field is scored first, so the sequence need only be truncated for the next.
            request.searches = list(field_searches(result.text, output, request.spec.schema))
        request.result = result

    def _write_the_choice(self, request: Request, search: OptionSearch) -> None:
        options, best = request.task.options, search.best
        assert request.ahead is not None
        tokens, request.ahead, request.is_scored = [request.ahead], None, True
        if best and options.logprobs:
            request.probabilities = search.probabilities()
        if best and options.temperature == 0:
            tokens = list(best.tokens)
            request.logprobs[-1:] = best.logprobs if options.logprobs else ()
        for token in tokens:
            if not self._append(request, token):
                break

    def _append(self, request: Request, token: int) -> bool:
        """Whether the output goes on after it."""
        grammar = request.steering or request.grammar
        if token < 0:
            self.end(request, "error", StructuredOutputError("the logits are not finite"))
        elif grammar and not request.accept(token) and not request.is_free:
            reason = grammar.error or f"the grammar rejected token {token}"
            self.end(request, "error", ConstraintError(reason))
        else:
            request.output.append(token)
            has_stopped = token in self._stop_ids
            if has_stopped and len(request.output) <= request.max_tokens:
                self.end(request, "stop")
            elif not has_stopped and len(request.output) < request.room(self._context):
                return True
            elif not request.rewind():
                self.end(request, "length")
        return False
