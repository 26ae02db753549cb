"""The message of a Chat Completions reply, as the text that our own loop would have written."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import AnswerError
from ..formats.named import FALLBACK, FORMATS

#: A server gives calls as data. Their text is in this format, whatever the model's own.
CALL_FORMAT = FORMATS[FALLBACK]


@dataclass
class _Call:
    name: str = ""
    arguments: str = ""


@dataclass
class Message:
    """It is put together from a whole message, or from the deltas of a stream."""

    content: str = ""
    reasoning: str = ""
    refusal: str = ""
    calls: dict[int, _Call] = field(default_factory=dict)

    def add(self, part: Mapping[str, Any]) -> None:
        content = part.get("content") or ""
        if isinstance(content, list):
            content = "".join(each["text"] for each in content if each.get("type") == "text")
        self.content += content
        self.reasoning += part.get("reasoning_content") or part.get("reasoning") or ""
        self.refusal += part.get("refusal") or ""
        for number, given in enumerate(part.get("tool_calls") or ()):
            index, function = given.get("index"), given.get("function") or {}
            call = self.calls.setdefault(number if index is None else index, _Call())
            # Some servers give one index to several whole calls.
            if call.name and function.get("name") and _is_an_object(call.arguments):
                call = self.calls[max(self.calls) + 1] = _Call()
            call.name = call.name or function.get("name") or ""
            arguments = function.get("arguments") or ""
            call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)

    def text(self, is_whole: bool) -> str:
        """Until it is whole, the last call is left open, so that the text only grows."""
        calls = [call for call in self.calls.values() if call.name or is_whole]
        parts = []
        for count, call in enumerate(calls, 1):
            name = json.dumps(call.name, ensure_ascii=False)
            parts.append(f'<tool_call>\n{{"name": {name}, "arguments": {call.arguments}')
            if is_whole or count < len(calls):
                parts[-1] += "{}" * (not call.arguments.strip()) + "}\n</tool_call>"
        return self.content + "\n".join(parts)

    def check(self) -> None:
        """Raises `AnswerError` for what `text` would hide."""
        if self.refusal:
            raise AnswerError(f"the model refused: {self.refusal:.200}")
        for call in self.calls.values():
            if call.arguments.strip() and not _is_an_object(call.arguments):
                raise AnswerError(f"the arguments of {call.name:.80} are not a JSON object")


def _is_an_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False
