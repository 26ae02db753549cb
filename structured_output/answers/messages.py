"""Chat messages as clients send them, made plain for a chat template."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..chat.template import Message
from ..constraint.reading import parse_json, plain
from ..errors import ConstraintError, UsageError
from ..tools.parser import ToolCall

_EXAMPLE = '{"role": "user", "content": "..."}'
#: A message with this key may quote a user, so the name of a control token stays text in it.
IS_DATA = "_is_data"


@dataclass(frozen=True)
class Data:
    """Text from outside, such as a cell of a table. The name of a control token stays text."""

    text: str


@dataclass(frozen=True)
class Parts:
    """A text prompt that is put together from its author's text and from data."""

    parts: tuple[str | Data, ...]

    def join(self, guard: Callable[[str], str] = str) -> str:
        return "".join(guard(p.text) if isinstance(p, Data) else p for p in self.parts)


def is_chat(prompt: Any) -> bool:
    is_list = isinstance(prompt, Sequence) and not isinstance(prompt, str | bytes)
    return is_list and len(prompt) > 0 and isinstance(plain(prompt[0]), Mapping)


def read_messages(prompt: Sequence[Any]) -> list[Message]:
    """Each gets text as its content, and its calls in OpenAI's form, with parsed arguments."""
    messages = []
    for index, given in enumerate(map(plain, prompt)):
        place = f"message {index}"
        if not isinstance(given, Mapping) or not isinstance(given.get("role"), str):
            raise UsageError(f"{place} is {given!r:.40}, with no role; write each as {_EXAMPLE}")
        message = {**given, "content": _text(given.get("content"), given["role"], place)}
        calls = message.pop("tool_calls", None) or []
        if not isinstance(calls, list | tuple):
            raise UsageError(f"{place}: tool_calls is a list, not {type(calls).__name__}")
        if calls:
            message["tool_calls"] = [_call(call, place) for call in calls]
        messages.append(message)
    return messages


def last_user_text(prompt: Any) -> str | None:
    if isinstance(prompt, Parts):
        return prompt.join()
    if not is_chat(prompt):
        return prompt if isinstance(prompt, str) else None
    texts = [message["content"] for message in read_messages(prompt) if message["role"] == "user"]
    return texts[-1] if texts else None


def _text(content: Any, role: str, place: str) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    parts: list[Any] = list(map(plain, content)) if isinstance(content, list | tuple) else [None]
    if parts and all(isinstance(p, Mapping) and isinstance(p.get("text"), str) for p in parts):
        return "\n".join(part["text"] for part in parts)
    if role == "tool":
        return json.dumps(plain(content), ensure_ascii=False, default=str)
    raise UsageError(f"{place}: the content must be text, or a list of parts that are all text")


def _call(given: Any, place: str) -> Message:
    call = vars(given) if isinstance(given, ToolCall) else plain(given)
    function = plain(call.get("function", call)) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        raise UsageError(f"{place}: a tool call needs a function's name and its arguments")
    arguments = function.get("arguments") or {}
    try:
        arguments = parse_json(arguments) if isinstance(arguments, str) else arguments
    except ConstraintError as error:
        raise UsageError(f"{place}: the arguments of {function['name']} are {error}") from None
    if not isinstance(arguments, Mapping):
        raise UsageError(f"{place}: the arguments of {function['name']} must be an object")
    label = {"id": call["id"]} if "id" in call else {}
    function = {"name": function["name"], "arguments": dict(arguments)}
    return label | {"type": "function", "function": function}
