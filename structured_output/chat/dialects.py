"""Templates differ in how they want a conversation's calls to be given."""

import json
from enum import Enum, auto
from typing import NamedTuple

from .template import Message

#: Where templates look for a message's thinking.
THOUGHT_FIELDS = ("reasoning_content", "reasoning", "thinking", "thought", "tool_plan")


class Ids(Enum):
    ANY = auto()
    #: Exactly nine letters or digits.
    NINE = auto()
    #: `functions.name:index`, for a template that writes the id in place of the name.
    NAMED = auto()


class Dialect(NamedTuple):
    arguments_as_text: bool = False
    ids: Ids = Ids.ANY
    #: An assistant's message must have a thought, if only an empty one.
    needs_thoughts: bool = False

    def fit(self, messages: list[Message]) -> list[Message]:
        """Each call gets an id, and each result its call's id and name, if it has none."""
        fitted, count = [], 0
        #: By the id that each came with; and those that have had no result yet, by identity.
        named: dict[str, Message] = {}
        waiting: dict[int, Message] = {}
        for message in messages:
            if self.needs_thoughts and message["role"] == "assistant":
                has_one = any(message.get(field) for field in THOUGHT_FIELDS)
                message = message if has_one else message | {THOUGHT_FIELDS[0]: ""}
            if given := message.get("tool_calls"):
                calls = [self._call(call, index) for index, call in enumerate(given, count)]
                named |= {str(old.get("id")): new for old, new in zip(given, calls, strict=True)}
                waiting |= {id(call): call for call in calls}
                message, count = message | {"tool_calls": calls}, count + len(calls)
            elif message["role"] == "tool":
                label = message.get("tool_call_id")
                oldest = next(iter(waiting.values()), None)
                if call := named.get(str(label)) if label else oldest:
                    waiting.pop(id(call), None)
                    name = message.get("name") or call["function"]["name"]
                    message = message | {"tool_call_id": call["id"], "name": name}
            elif message["role"] == "user":
                waiting.clear()
            fitted.append(message)
        return fitted

    def _call(self, call: Message, index: int) -> Message:
        function, label = call["function"], call.get("id")
        if self.ids is Ids.NAMED:
            label = f"functions.{function['name']}:{index}"
        elif self.ids is Ids.NINE or not label:
            label = numbered_id(index)
        if self.arguments_as_text:
            text = json.dumps(function["arguments"], ensure_ascii=False)
            function = function | {"arguments": text}
        return {"id": label, "type": "function", "function": function}


def numbered_id(index: int) -> str:
    return f"call{index:05}"
