"""Which parts of a conversation a template puts into its prompt."""

from contextlib import suppress
from functools import cached_property
from typing import Any

from .dialects import Dialect
from .probes import (
    CALL,
    KEY,
    NAME,
    OTHER_KEY,
    QUESTION,
    RESULT,
    TEXT,
    VALUE,
    Probes,
    Unlearnable,
    tools_for,
)
from .template import Message, TemplateRefusal

_USER = {"role": "user", "content": QUESTION}
_SYSTEM = {"role": "system", "content": TEXT}
_EXCHANGE: list[Message] = [
    _USER,
    {"role": "assistant", "content": "", "tool_calls": [{"function": vars(CALL)}]},
    {"role": "tool", "content": RESULT},
]
_INNER = {"type": "object", "properties": {OTHER_KEY: {"type": "string", "description": VALUE}}}


class Shown:
    def __init__(self, probes: Probes) -> None:
        self._probes = probes

    @cached_property
    def dialect(self) -> Dialect:
        with suppress(Unlearnable):
            return self._probes.dialect or self._probes.plain
        return self._probes.plain

    @cached_property
    def system(self) -> bool:
        return TEXT in self._prompt([_SYSTEM, _USER], [])

    @cached_property
    def tools(self) -> bool:
        return NAME in self._prompt([_USER], tools_for([CALL]))

    @cached_property
    def calls(self) -> bool:
        """And their results."""
        prompt = self._prompt(_EXCHANGE, tools_for([CALL]) if self.tools else [])
        return VALUE in prompt and RESULT in prompt

    @cached_property
    def references(self) -> bool:
        """What stands behind a `$ref`."""
        return self._shows_inside({"$ref": "#/$defs/inner"}, {"$defs": {"inner": _INNER}})

    @cached_property
    def nested_fields(self) -> bool:
        """The names and descriptions of those in an argument's objects."""
        listed = {"type": "array", "items": _INNER}
        return self._shows_inside(_INNER, {}) and self._shows_inside(listed, {})

    @cached_property
    def markers(self) -> list[str]:
        """The added tokens that it writes. It may put their names together from parts."""
        template, answer = self._probes.template, {"role": "assistant", "content": TEXT}
        texts = (
            self._prompt([_SYSTEM, _USER], []),
            self._prompt([_USER, answer, _USER], []),
            self._prompt(_EXCHANGE, tools_for([CALL])),
        )
        written = "\n".join((template.source, *texts))
        return [name for name in template.tokens if name in written]

    def _shows_inside(self, argument: dict[str, Any], beside: dict[str, Any]) -> bool:
        (tool,) = tools_for([CALL])
        tool["function"]["parameters"] |= beside
        tool["function"]["parameters"]["properties"] = {KEY: argument | {"description": "A part."}}
        prompt = self._prompt([_USER], [tool])
        return OTHER_KEY in prompt and VALUE in prompt

    def _prompt(self, messages: list[Message], tools: list[Any]) -> str:
        if messages[0] is not _SYSTEM:
            messages = [*self._probes.start[:-1], *messages]
        try:
            return self._probes.template.render(self.dialect.fit(messages), tools, is_prompt=True)
        except TemplateRefusal:
            return ""
