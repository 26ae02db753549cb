"""Learn from SGLang's reasoning parser which markers end a model's thinking."""

from typing import Any

from sglang.srt.parser.reasoning_parser import BaseReasoningFormatDetector, ReasoningParser
from sglang.srt.sampling.sampling_params import (
    get_request_reasoning_end_token_ids,
    get_request_reasoning_in_grammar,
    get_request_reasoning_open,
)

from ...decoding.reasoning import Reasoning
from ...errors import UsageError
from ..serving.service import server_reasoning


class Thinking:
    def __init__(self, parser_name: str, tokenizer: Any) -> None:
        """Raises `UsageError` for a parser whose thinking does not simply end at a marker."""
        parser = ReasoningParser(parser_name, stream_reasoning=False, tokenizer=tokenizer)
        detector, self._tokenizer = parser.detector, tokenizer
        self._end_ids = detector.get_think_end_token_ids(tokenizer)
        #: For a model that may skip its thinking: the token that opens it.
        self._opening: int | None = None
        if isinstance(detector, BaseReasoningFormatDetector):
            self._opening = detector.get_optional_think_start_token_id(tokenizer)
        if not self._end_ids or detector.get_answer_frame():
            raise UsageError(
                f"no marker always ends the thinking for --reasoning-parser {parser_name}, so "
                "the answer's start cannot be found; use --grammar-backend xgrammar"
            )
        opener = detector.tool_start_token
        # SGLang's own gate also passes over an opener that counts only at the start of a line.
        is_anchored = getattr(detector, "tool_start_at_line_start", False)
        self._openers = [opener] if opener and not is_anchored else []
        self._selectable = [
            tokenizer.encode(end, add_special_tokens=False)
            for end in getattr(detector, "request_selectable_think_end_tokens", ())
        ]

    def opening_for(self, extras: Any) -> int | None:
        """A token that must come first, or the parser would take the thinking for the answer."""
        is_open = get_request_reasoning_in_grammar(extras) or get_request_reasoning_open(extras)
        return None if is_open else self._opening

    def reasoning_for(self, extras: Any) -> Reasoning | None:
        """`extras` are a request's `custom_params`. `None` if its grammar covers the thinking."""
        if get_request_reasoning_in_grammar(extras):
            return None
        chosen = get_request_reasoning_end_token_ids(extras, allowed_sequences=self._selectable)
        end = self._tokenizer.decode(chosen or self._end_ids, spaces_between_special_tokens=False)
        limit = (extras or {}).get("thinking_budget")
        is_limited = isinstance(limit, int) and limit >= 0
        return server_reasoning([end], self._openers, limit if is_limited else None)
