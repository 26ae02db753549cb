"""Read a server's reply, whole or as it streams, and check it."""

from dataclasses import replace
from typing import Any

from ..._util.spans import value_so_far
from ...answers.checking import check_answer, unwrapped
from ...answers.fields import quoted_fields
from ...answers.replies import Message
from ...answers.result import FinishReason, Progress, Result, Usage, with_value
from ...answers.task import Task
from ...constraint.bodies.writing import WRAPPER_KEY
from ...decoding.reasoning import without_marker
from ...errors import AnswerError, StructuredOutputError
from ...integrations.vllm import BUDGET_FORCED

_WHOLE = ("stop", "tool_calls", "function_call")


class Reply:
    def __init__(self, task: Task, is_wrapped: bool, called: str | None) -> None:
        """With the name of a tool that is `called`, the content is that call's arguments."""
        self._task, self._is_wrapped, self._called = task, is_wrapped, called
        self.message, self.usage = Message(), Usage()
        #: For each token, as the server gives them.
        self.logprobs: list[dict[str, Any]] = []
        self._reason: str | None = None
        self._was_forced = False

    @property
    def has_stopped(self) -> bool:
        return self._reason in _WHOLE

    def add(self, part: Any) -> None:
        """A whole reply, or a chunk of a stream."""
        try:
            if usage := part.get("usage"):
                self.usage = Usage(
                    prompt_tokens=int(usage.get("prompt_tokens") or 0),
                    cached_tokens=int(
                        (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
                    ),
                    output_tokens=int(usage.get("completion_tokens") or 0),
                )
            for choice in (part.get("choices") or ())[:1]:
                fields = choice.get("message") or choice.get("delta") or {}
                if self._called and fields.get("content"):
                    name = None if self.message.calls else self._called
                    call = {"function": {"name": name, "arguments": fields["content"]}}
                    fields = fields | {"content": None, "tool_calls": [call]}
                self.message.add(fields)
                self.logprobs += (choice.get("logprobs") or {}).get("content") or ()
                self._reason = choice.get("finish_reason") or self._reason
                self._was_forced |= choice.get("stop_reason") == BUDGET_FORCED
        except (AttributeError, LookupError, TypeError, ValueError):
            raise AnswerError("the server's reply is not a chat completion") from None

    def progress(self) -> Progress:
        text, thought = self._texts(is_whole=False)
        if self._is_wrapped:
            so_far = value_so_far(text)
            inner = so_far.get(WRAPPER_KEY) if isinstance(so_far, dict) else None
            text = inner if isinstance(inner, str) else ""
        return Progress(text, thought or "")

    def cut_short(self, request_id: int, reason: FinishReason, error: Exception | None) -> Result:
        text, thought = self.progress()
        return Result(
            request_id=request_id,
            text=text,
            value=None,
            finish_reason=reason,
            token_ids=(),
            error=error,
            reasoning=thought or None,
            usage=self.usage,
        )

    def result(self, request_id: int) -> Result:
        """Without `parsed`, and what is scored."""
        constraint, options = self._task.constraint, self._task.options
        # Which field did not fit is not known, so the whole answer is named.
        cut = ("",) if constraint and options.budget is not False else ()
        if self._reason == "length":
            return replace(self.cut_short(request_id, "length", None), budget_overrides=cut)
        text, thought = self._texts(is_whole=True)
        result = Result(
            request_id=request_id,
            text=text,
            value=None,
            finish_reason="stop",
            token_ids=(),
            reasoning=thought,
            usage=self.usage,
        )
        try:
            if not self.has_stopped:
                raise AnswerError(
                    f"the server ended the answer with the reason {self._reason!r:.40}"
                    if self._reason
                    else "the server's reply ended before its answer did"
                )
            self.message.check()
            opener = options.reasoning and options.reasoning.start
            if thought is None and opener and text.lstrip().startswith(opener):
                raise AnswerError("the model stopped before the end of its thinking")
            if constraint is None and not text.strip():
                raise AnswerError("the answer is empty")
            if constraint:
                own = unwrapped(text) if self._is_wrapped else text
                check_answer(constraint, own)
                result = replace(result, text=own)
        except StructuredOutputError as error:
            return replace(result, finish_reason="error", error=error)
        result = with_value(result, constraint)
        if constraint and result.finish_reason == "stop":
            result = replace(
                result, quotes=quoted_fields(constraint, result.value, result.tool_calls)
            )
        if self._was_forced:
            result = replace(result, budget_forced=True, budget_overrides=cut)
            if options.budget is not True:
                result = replace(result, finish_reason="length", tool_calls=())
        return result

    def _texts(self, is_whole: bool) -> tuple[str, str | None]:
        """The answer and the reasoning. A server with no parser for that leaves it in the text."""
        text, reasoning = self.message.text(is_whole), self._task.options.reasoning
        if self.message.reasoning or not reasoning:
            is_plain = not (self.message.reasoning and self._task.constraint)
            return text if is_plain else text.lstrip("\n"), self.message.reasoning or None
        thought, marker, answer = text.partition(reasoning.end)
        if not marker:
            return text if is_whole else "", None
        return answer.lstrip("\n"), without_marker(thought, reasoning)
