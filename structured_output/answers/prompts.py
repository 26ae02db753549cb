"""From a prompt to tokens, making up for what the model's chat template leaves out."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from ..chat.shown import Shown
from ..chat.study import Study, study_of
from ..chat.template import Message, TemplateRefusal, markers_of
from ..constraint import Constraint
from ..constraint.bodies.schemas import for_others
from ..constraint.specs import Tool, Tools, document_of
from ..errors import TokenizerError, UsageError
from ..formats.named import FALLBACK, FORMATS
from ..formats.tool_calls import Format
from ..tools.parser import ToolCall
from ..tools.writer import write_calls
from .descriptions import describe_fields, describe_tools, description_of
from .messages import IS_DATA, Parts, read_messages
from .plain_schemas import with_every_keyword, without_references
from .task import Options
from .thinking import calls_tools

# A chat template takes and gives plain strings. On the way through it, this stands inside the name
# of a marker that is to stay text, and the prompt is then split here and encoded in pieces.
# It is a lone surrogate, which no real text has. It never leaves this module.
_BREAK = "\udbff"
#: A template may escape it, as JSON or as Python. So the text of that escape is a marker too.
_ESCAPED_BREAK = "\\udbff"
_ANY_BREAK = re.compile(rf"{_BREAK}|\\udbff(?!\\ud[c-f])")

_USUAL = Options()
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


class Prompts:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def encode(
        self, prompt: Any, constraint: Constraint | None, options: Options = _USUAL
    ) -> list[int]:
        """Text becomes one user message, where the model has a chat template."""
        spec = constraint.spec if isinstance(constraint, Constraint) else None
        tools = spec.tools if isinstance(spec, Tools) else ()
        document = document_of(spec) if options.describe else None
        fields = fields_described(document.schema) if document else ""
        prompt = prompt.join(self.as_text) if isinstance(prompt, Parts) else prompt
        study = study_of(self._tokenizer, options.template_options)
        if study is None:
            if not isinstance(prompt, str) or options.template_options:
                raise UsageError(
                    "the tokenizer has no chat template; give the prompt as text alone"
                )
            lead = _INSTRUCTION + describe_tools(tools) if tools else fields
            return self._tokens(f"{self.as_text(lead)}\n\n{prompt}" if lead else prompt, True)
        prompt = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        messages = [self._guarded(message) for message in read_messages(prompt)]
        form = self._in_use(spec.format if isinstance(spec, Tools) else FORMATS[FALLBACK])
        chat = _Chat(study, form, self.as_text(fields))
        text = chat.render(messages, self.as_text(list(map(_tool, tools))))
        if constraint and not (calls_tools(constraint) or options.reasoning):
            text += "" if study.turns.opens_thinking else study.answer_start
        return self._tokens(text, False)

    def as_text(self, value: Any) -> Any:
        """A copy of a text or of JSON data in which markers' names will encode as text."""
        if isinstance(value, str):
            return self._markers.sub(lambda name: name[0][0] + _BREAK + name[0][1:], value)
        if isinstance(value, Mapping):
            return {self.as_text(key): self.as_text(part) for key, part in value.items()}
        return list(map(self.as_text, value)) if isinstance(value, list) else value

    def _guarded(self, message: Message) -> Message:
        """Users and tools must not be able to end their turn and speak as someone else."""
        if message.pop(IS_DATA, False) or message["role"] in ("user", "tool"):
            return dict(self.as_text(message))
        return {k: self.as_text(v) if k == "tool_calls" else v for k, v in message.items()}

    def _in_use(self, form: Format) -> Format:
        lacks_tokens = not all(map(self._markers.fullmatch, form.needs))
        return form.older if form.older and lacks_tokens else form

    def _tokens(self, text: str, adds_start: bool) -> list[int]:
        first, *rest = _ANY_BREAK.split(text)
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

    @cached_property
    def _markers(self) -> re.Pattern[str]:
        """Control tokens, and the added tokens that the template writes though they are none."""
        names = {name for name, is_control in markers_of(self._tokenizer).items() if is_control}
        names.add(_ESCAPED_BREAK)
        with suppress(TokenizerError):
            names.update(study.shown.markers if (study := study_of(self._tokenizer)) else ())
        return re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))


class _Chat(NamedTuple):
    study: Study
    form: Format
    #: A description of the answer's fields, if one is wanted.
    fields: str

    def render(self, messages: list[Message], tools: list[Any]) -> str:
        """Tools go to the template as they are, or in plain schemas, or else into a message."""
        shown = self.study.shown
        has_results = any(m["role"] == "tool" or "tool_calls" in m for m in messages)
        if has_results and not shown.calls:
            messages = _with_calls_as_content(messages, self.form)
        if tools and shown.tools:
            for level in range(not shown.references, 3):
                with suppress(TemplateRefusal):
                    return self._render(messages, [_function(t, shown, level) for t in tools])
        if tools:
            # Show the example's tool result and final answer only if the chat has results too.
            # Otherwise they make the model's first call less accurate.
            example = _with_calls_as_content(_EXAMPLE_CHAT[: 4 if has_results else 2], self.form)
            messages = self._with_tools_described(messages, tools, example)
        return self._render(messages, [])

    def _render(self, messages: list[Message], functions: list[Any]) -> str:
        messages = self._with_instruction(messages, self.fields) if self.fields else messages
        return self.study.template.render(self.study.shown.dialect.fit(messages), functions, True)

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
        if self.study.shown.system:
            return [{"role": "system", "content": text}, *messages]
        return [first | {"content": f"{text}\n\n{first['content']}"}, *rest]


def _function(tool: dict[str, Any], shown: Shown, level: int) -> dict[str, Any]:
    """Each level makes its schema plainer."""
    schema = tool["schema"]
    schema = without_references(schema, not shown.nested_fields) if level > 0 else schema
    schema = with_every_keyword(schema) if level > 1 else schema
    function = {"name": tool["name"], "description": tool["description"], "parameters": schema}
    return {"type": "function", "function": function}


def _tool(tool: Tool) -> dict[str, Any]:
    return {
        "name": tool["name"],
        "description": tool["description"],
        "schema": for_others(tool["schema"]),
    }


def fields_described(schema: Any) -> str:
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
