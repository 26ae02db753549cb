"""Render a tokenizer's chat template, which is untrusted code, within a time limit."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from types import FrameType
from typing import Any

from ..errors import TokenizerError, UsageError, summarise
from ..tokenizer.stop_tokens import default_stop_ids

Message = dict[str, Any]

#: Of CPU time for one rendering, and as much again for each thousand messages and tools.
_SECONDS = 1.0
#: The arguments of `apply_chat_template` itself, which would not reach the template.
_NO_OPTIONS = (
    *("conversation", "messages", "tools", "chat_template", "add_generation_prompt"),
    *("continue_final_message", "tokenize", "return_assistant_tokens_mask", "self"),
    *("conversations", "sanitize_control_tokens"),
)


class TemplateRefusal(UsageError):
    """The template raised for one conversation. It may well take another."""


class _OutOfTime(BaseException):
    """It is no `Exception`, since Jinja swallows some of those."""


class Template:
    def __init__(self, tokenizer: Any, options: Mapping[str, Any]) -> None:
        if taken := [name for name in _NO_OPTIONS if name in options]:
            raise UsageError(f"{taken[0]} is not an option of the chat template; remove it")
        self._tokenizer, self._options = tokenizer, dict(options)
        given = tokenizer.chat_template
        self._sources = list(given.values()) if isinstance(given, Mapping) else [given]
        self.source = "\n".join(self._sources)

    def render(self, messages: list[Message], tools: list[Any], is_prompt: bool) -> str:
        """Raises `TemplateRefusal`, or `TokenizerError` for a template that does not finish."""
        seconds = _SECONDS * (1 + (len(messages) + len(tools)) / 1000)
        try:
            self._compile()
            with _time_limit(seconds):
                return str(
                    self._tokenizer.apply_chat_template(
                        messages,
                        tools=tools or None,
                        add_generation_prompt=is_prompt,
                        tokenize=False,
                        **self._options,
                    )
                )
        except _OutOfTime:
            raise TokenizerError(
                f"the chat template did not finish within {seconds:.0f} s; correct its loops"
            ) from None
        except Exception as error:  # A template refuses what it cannot write with any kind.
            raise TemplateRefusal(f"the chat template raised {summarise(error)}") from error

    @cached_property
    def tokens(self) -> dict[str, bool]:
        return markers_of(self._tokenizer)

    @cached_property
    def known_stops(self) -> set[str]:
        """The names of the stop tokens that the tokenizer and its model list."""
        ids = list(default_stop_ids(self._tokenizer))
        return set(filter(None, self._tokenizer.convert_ids_to_tokens(ids)))

    def _compile(self) -> None:
        """transformers keeps the result. Under the time limit, compiling would take far longer."""
        from transformers.utils.chat_template_utils import render_jinja_template

        for source in self._sources:
            with suppress(Exception):  # Rendering reports it, if that template is the one in use.
                render_jinja_template([], chat_template=source)


def markers_of(tokenizer: Any) -> dict[str, bool]:
    """The added tokens that look like markers, and whether each is a control token."""
    added = {token.content: token.special for token in tokenizer.added_tokens_decoder.values()}
    added |= dict.fromkeys(tokenizer.all_special_tokens, True)
    return {
        name: is_special
        for name, is_special in added.items()
        if is_special or (len(name.strip()) > 1 and not name.strip().isalnum())
    }


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Python cannot stop a thread from outside, so the template's own lines look at the clock."""
    deadline, lines = time.thread_time() + seconds, 0

    def on_line(*_: object) -> Any:
        nonlocal lines
        lines += 1
        if lines % 1024 == 0 and time.thread_time() > deadline:
            raise _OutOfTime
        return on_line

    def on_call(frame: FrameType, *_: object) -> Any:
        return on_line if frame.f_code.co_filename == "<template>" else None

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(previous)
