"""From a prompt to tokens, making up for what the model's chat template leaves out."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ..constraint import Constraint
from ..constraint.specs import Tool, Tools, document_of
from ..formats.tool_calls import Format, format_named
from ..tools.parser import ToolCall
from ..tools.writer import write_calls
from .descriptions import describe_fields, describe_tools, description_of, shown
from .messages import Message, Parts, read_messages

# A chat template takes and gives plain strings. On the way through it, this stands inside the name
# of a control token that is to stay text, and the prompt is then split here and encoded in pieces.
# It is a lone surrogate, which no real text has. It never leaves this module.
_BREAK = "\udbff"

_INSTRUCTION = "You answer requests by calling functions.\n\nFunctions:\n"
_EXAMPLE_TOOL = {
    "name": "book_table",
    "description": "Book a table at a restaurant.",
    "schema": {
        "properties": {
            "restaurant": {"type": "string", "description": "The name of the restaurant."},
            "guests": {"type": "integer", "description": "How many people will come."},
            "note": {"type": "string", "description": "A wish to pass on."},
        },
        "required": ["restaurant", "guests"],
    },
}
_EXAMPLE_CALL = {"name": "book_table", "arguments": {"restaurant": "Trattoria Sole", "guests": 4}}
_EXAMPLE_CHAT: list[Message] = [
    {"role": "user", "content": "Book a table for 4 at Trattoria Sole."},
    {"role": "assistant", "content": "", "tool_calls": [{"function": _EXAMPLE_CALL}]},
    {"role": "tool", "content": '{"table": 12}'},
    {"role": "assistant", "content": "The table number is 12."},
]

_PROBE = "probe_of_the_template"
_USER = {"role": "user", "content": "Hi"}


class Prompts:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def encode(self, prompt: Any, constraint: Constraint | None, describe: bool) -> list[int]:
        """Text becomes one user message, where the model has a chat template."""
        spec = constraint.spec if isinstance(constraint, Constraint) else None
        calls = spec if isinstance(spec, Tools) else Tools("hermes")
        fields = _fields(document.schema) if describe and (document := document_of(spec)) else ""
        prompt = prompt.join(self.as_text) if isinstance(prompt, Parts) else prompt
        if isinstance(prompt, str) and not self._tokenizer.chat_template:
            lead = _INSTRUCTION + describe_tools(calls.tools) if calls.tools else fields
            return self._tokens(f"{self.as_text(lead)}\n\n{prompt}" if lead else prompt, True)
        prompt = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        messages = [self._guarded(message) for message in read_messages(prompt)]
        tools, form = self.as_text(list(map(_tool, calls.tools))), self._format(calls.format)
        has_results = any(m["role"] == "tool" or "tool_calls" in m for m in messages)
        if has_results and not self._shows_calls:
            messages = _with_calls_as_content(messages, form)
        if tools and not self._shows_tools:
            # Show the example's tool result and final answer only if the chat has results too.
            # Otherwise they make the model's first call less accurate.
            example = _with_calls_as_content(_EXAMPLE_CHAT[: 4 if has_results else 2], form)
            messages, tools = self._with_tools_described(messages, tools, example), []
        if fields:
            messages = self._with_instruction(messages, self.as_text(fields))
        return self._tokens(self._render(messages, tools), False)

    def as_text(self, value: Any) -> Any:
        """A copy of a text or of JSON data in which control tokens' names will encode as text."""
        if isinstance(value, str):
            return self._control_names.sub(lambda name: name[0][0] + _BREAK + name[0][1:], value)
        if isinstance(value, Mapping):
            return {self.as_text(key): self.as_text(part) for key, part in value.items()}
        return list(map(self.as_text, value)) if isinstance(value, list) else value

    def _guarded(self, message: Message) -> Message:
        """Users and tools must not be able to end their turn and speak as someone else."""
        if message["role"] in ("user", "tool"):
            return dict(self.as_text(message))
        return {k: self.as_text(v) if k == "tool_calls" else v for k, v in message.items()}

    def _with_tools_described(
        self, messages: list[Message], tools: list[Any], example: list[Message]
    ) -> list[Message]:
        """List the tools in the system message, and add an example that shows the format.

        The example calls a made-up tool, so that the model does not copy its arguments.
        """
        is_taken = any(tool["name"] == _EXAMPLE_TOOL["name"] for tool in tools)
        text = _INSTRUCTION + describe_tools(tools if is_taken else [_EXAMPLE_TOOL, *tools])
        start = int(messages[0]["role"] == "system")
        return self._with_instruction([*messages[:start], *example, *messages[start:]], text)

    def _with_instruction(self, messages: list[Message], text: str) -> list[Message]:
        first, *rest = messages
        if first["role"] == "system":
            return [first | {"content": f"{first['content']}\n\n{text}"}, *rest]
        if self._shows([{"role": "system", "content": _PROBE}, _USER], []):
            return [{"role": "system", "content": text}, *messages]
        return [first | {"content": f"{text}\n\n{first['content']}"}, *rest]

    def _format(self, name: str) -> Format:
        form = format_named(name)
        lacks_tokens = not all(map(self._control_names.fullmatch, form.needs))
        return form.older if form.older and lacks_tokens else form

    def _render(self, messages: list[Message], tools: list[Any]) -> str:
        functions = [
            {"name": t["name"], "description": t["description"], "parameters": t["schema"]}
            for t in tools
        ]
        return str(
            self._tokenizer.apply_chat_template(
                messages,
                tools=[{"type": "function", "function": each} for each in functions] or None,
                add_generation_prompt=True,
                tokenize=False,
            )
        )

    def _tokens(self, text: str, adds_start: bool) -> list[int]:
        first, *rest = text.split(_BREAK)
        for piece in (first, *rest):
            piece.encode()  # A lone surrogate gets a clearer error here than from the tokenizer.
        encode = self._tokenizer.encode
        ids = list(encode(first, add_special_tokens=adds_start, verbose=False))
        # SentencePiece adds a space at the start of a text. Encode each later piece after a dummy
        # character, which takes that space, and drop the dummy's tokens.
        lead = len(encode("\0", add_special_tokens=False)) if rest else 0
        for piece in rest:
            ids += encode("\0" + piece, add_special_tokens=False, verbose=False)[lead:]
        return ids

    def _shows(self, messages: list[Message], tools: list[Any]) -> bool:
        try:
            return _PROBE in self._render(messages, tools)
        except Exception:  # A template refuses what it cannot write, with any kind of error.
            return False

    @cached_property
    def _shows_tools(self) -> bool:
        schema = {"type": "object", **_EXAMPLE_TOOL["schema"]}  # type: ignore[dict-item]
        return self._shows([_USER], [{**_EXAMPLE_TOOL, "name": _PROBE, "schema": schema}])

    @cached_property
    def _shows_calls(self) -> bool:
        def chat(argument: str, result: str) -> list[Message]:
            label, function = "a" * 9, {"name": "f", "arguments": {"x": argument}}
            call = {"id": label, "type": "function", "function": function}
            return [
                _USER,
                {"role": "assistant", "content": "", "tool_calls": [call]},
                {"role": "tool", "content": result, "tool_call_id": label, "name": "f"},
            ]

        return self._shows(chat(_PROBE, "a"), []) and self._shows(chat("a", _PROBE), [])

    @cached_property
    def _control_names(self) -> re.Pattern[str]:
        added = self._tokenizer.added_tokens_decoder.values()
        names = {*self._tokenizer.all_special_tokens, *(t.content for t in added if t.special)}
        return re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)")


def _tool(tool: Tool) -> dict[str, Any]:
    return {
        "name": tool["name"],
        "description": tool["description"],
        "schema": shown(tool["schema"]),
    }


def _fields(schema: Any) -> str:
    lines, about = describe_fields(schema), description_of(schema, schema)
    lead = "Answer in JSON, with these fields:" if lines else about and "Answer in JSON."
    return "\n".join(filter(None, [about, lead, *lines]))


def _with_calls_as_content(messages: list[Message], form: Format) -> list[Message]:
    """Write calls as text, and each run of tool results as one message from the user."""
    written: list[Message] = []
    previous = None
    for message in messages:
        role, content = message["role"], message["content"]
        if "tool_calls" in message:
            calls = [ToolCall(**call["function"]) for call in message["tool_calls"]]
            text = write_calls(form, calls)
            written.append({"role": role, "content": f"{content}\n{text}" if content else text})
        elif role == "tool":
            earlier = written.pop()["content"] + "\n" if previous == "tool" else ""
            result = f"<tool_response>\n{content}\n</tool_response>"
            written.append({"role": "user", "content": earlier + result})
        else:
            written.append(message)
        previous = role
    return written
