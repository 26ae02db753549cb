"""A model's `ChatFormat`, as `check` shows it."""

import json

from ..chat.format import ChatFormat
from ..formats.named import FALLBACK
from ..formats.tool_calls import options
from ..tools.parser import ToolCall
from ..tools.writer import write_calls

_EXAMPLE = ToolCall("weather", {"city": "Oslo", "days": 2})


def describe_format(own: ChatFormat) -> list[tuple[str, str]]:
    """Rows of a name and a value."""
    rows = [("calls", f"the template shows none, so the format is {FALLBACK}")]
    if form := own.calls:
        place = "apart from text" if form.is_framed else form.placement.replace("_", " ")
        rows = [
            ("calls", f"{'one at a time' if form.separator == () else 'one or several'}, {place}"),
            ("a call", _quoted(write_calls(form, [_EXAMPLE]))),
        ]
        rows += [("text", _quoted(options(form.answer)[0]))] if form.is_framed else []
    thinking = "the template shows none"
    if own.reasoning:
        who = "the prompt opens it" if own.opens_thinking else "the model may open it"
        thinking = f"from {_quoted(own.reasoning.start)} to {_quoted(own.reasoning.end)}; {who}"
    ends = ", ".join(own.stop_tokens) or "the template shows none"
    return [*rows, ("thinking", thinking), ("end of turn", ends)]


def _quoted(text: str | None) -> str:
    return json.dumps(text, ensure_ascii=False)
