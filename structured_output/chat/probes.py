"""The conversations that are put to a template, in words that no template has."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

from ..errors import TokenizerError
from ..tools.parser import ToolCall
from .dialects import THOUGHT_FIELDS, Dialect, Ids
from .pieces import Pieces
from .template import Message, Template, TemplateRefusal

QUESTION, TEXT, THOUGHT, RESULT = "Qzquestion", "Qztext", "Qzthought", "Qzresult"
NAME, OTHER_NAME = "qzfirst", "qzsecond"
#: In the alphabet's order, since some templates sort them.
KEY, OTHER_KEY, VALUE, OTHER_VALUE = "qzkeya", "qzkeyb", "Qzvaluea", "Qzvalueb"
#: Any of the words above that an assistant writes.
WORD = re.compile("[Qq]z(?:text|thought|first|second|key.|value.)")
CALL = ToolCall(NAME, {KEY: VALUE})
OTHER_CALL = ToolCall(OTHER_NAME, {KEY: VALUE})

THOUGHTS = dict.fromkeys(THOUGHT_FIELDS, THOUGHT)

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", dict: "object"}
_USER: Message = {"role": "user", "content": QUESTION}
_SYSTEM: Message = {"role": "system", "content": "Be brief."}
_LONG_ID = "call_qzlong-identifier"


class Unlearnable(TokenizerError):
    """The template shows calls, but not in a way that can be enforced and read back."""


class Probes:
    """Each text starts right after the user's question."""

    def __init__(self, template: Template) -> None:
        self.template, self.pieces = template, Pieces(template.tokens)
        self._turns: dict[str, str] = {}
        #: What the model is to go on from; or else why the template wrote no prompt.
        self.prompt, self._refusal = "", ""
        for start, has_tools in product(([_USER], [_SYSTEM, _USER]), (True, False)):
            #: The messages with which every conversation starts.
            self.start: list[Message] = start
            self._has_tools = has_tools
            try:
                self.prompt, self._refusal = self._render([], [CALL], is_prompt=True), ""
                break
            except TemplateRefusal as refusal:
                self._refusal = self._refusal or f"for one message from a user, {refusal}"
        #: For messages that have no calls.
        self.plain = Dialect()
        if not self.turn([], {"content": TEXT}):
            self.plain = Dialect(needs_thoughts=True)

    def turn(
        self, calls: Sequence[ToolCall], fields: Mapping[str, Any], then: Sequence[Message] = ()
    ) -> str:
        """An assistant's message with these calls and fields. Empty if the template refuses it."""
        try:
            return self._turn(calls, then, fields, (calls and self.dialect) or self.plain)
        except TemplateRefusal:
            return ""

    @cached_property
    def dialect(self) -> Dialect | None:
        """`None` if the template shows no calls. Raises `Unlearnable`."""
        if self._refusal:
            raise Unlearnable(self._refusal)
        shown, refusals = {}, []
        for is_text, ids in product((False, True), (Ids.NINE, Ids.NAMED)):
            dialect = self.plain._replace(arguments_as_text=is_text, ids=ids)
            try:
                text = self._turn([CALL], (), {"content": ""}, dialect)
            except TemplateRefusal as refusal:
                refusals.append(refusal)
                continue
            shown[dialect] = text
            # A template that expects text would print a dictionary in Python's notation.
            if _has_a_call(text) and str(CALL.arguments) not in text:
                break
        if usable := [dialect for dialect, text in shown.items() if _has_a_call(text)]:
            is_json = re.search(rf'''(?<!['"])\{{\s*"{KEY}''', shown[usable[-1]])
            return self._with_any_id(usable[-1] if is_json else usable[0])
        if any(NAME in text or VALUE in text for text in shown.values()):
            raise Unlearnable("it leaves out a call's name or its arguments")
        if not shown and "tool_calls" in self.template.source and not self._ignores_calls():
            raise Unlearnable(f"for a call, {refusals[0]}")
        return None

    def _ignores_calls(self) -> bool:
        """Such a template may refuse a message with a call only because it has no text."""
        try:
            return NAME not in self._turn([CALL], (), {"content": TEXT}, self.plain)
        except TemplateRefusal:
            return False

    def _with_any_id(self, dialect: Dialect) -> Dialect:
        free = dialect._replace(ids=Ids.ANY)
        try:
            text = self._turn([CALL], (), {"content": ""}, free, _LONG_ID)
        except TemplateRefusal:
            return dialect
        is_cut = _LONG_ID not in text and (_LONG_ID[:7] in text or _LONG_ID[-7:] in text)
        return free if _has_a_call(text) and not is_cut else dialect

    def _turn(
        self,
        calls: Sequence[ToolCall],
        then: Sequence[Message],
        fields: Mapping[str, Any],
        dialect: Dialect,
        label: str = "",
    ) -> str:
        listed = [{"id": label, "function": vars(call)} for call in calls]
        message = {"role": "assistant", **fields} | ({"tool_calls": listed} if calls else {})
        messages = dialect.fit([message, *then])
        if (key := repr(messages)) not in self._turns:
            self._turns[key] = self._render(messages, calls or [CALL], is_prompt=False)
        return self._turns[key]

    def _render(self, turns: list[Message], calls: Sequence[ToolCall], is_prompt: bool) -> str:
        tools = tools_for(calls) if self._has_tools else []
        return self.template.render([*self.start, *turns], tools, is_prompt).partition(QUESTION)[2]


def tools_for(calls: Sequence[ToolCall]) -> list[dict[str, Any]]:
    """Definitions that these calls are valid under."""
    functions = (
        {"name": call.name, "description": "A probe.", "parameters": _schema_of(call.arguments)}
        for call in calls
    )
    return [{"type": "function", "function": function} for function in functions]


def _schema_of(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        parts = {key: _schema_of(part) | {"description": "A part."} for key, part in value.items()}
        return {"type": "object", "properties": parts, "required": []}
    if isinstance(value, list):
        return {"type": "array", "items": _schema_of(value[0])}
    return {"type": _TYPES.get(type(value), "null")}


def _has_a_call(text: str) -> bool:
    return all(word in text for word in (NAME, KEY, VALUE))
