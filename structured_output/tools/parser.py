"""Turn a model's output into tool calls, whole or as it streams."""

import json
from dataclasses import dataclass
from typing import Any, Self

from .._util.overlap import overlap
from ..constraint import Constraint, kind_of, source_of
from ..constraint.tool_formats import BLANKS, LLAMA, PYTHON_TAG, format_named
from ..errors import UsageError, summarise
from ..schema.lowering import lower
from ..schema.plan import ObjectPlan, Value
from ..schema.validation import holds
from .scanners import GemmaScanner, JsonScanner, Scanner


@dataclass(frozen=True)
class ToolCall:
    """A function's name and its parsed arguments."""

    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class ToolCallDelta:
    """A piece of a stream: ordinary text, or more of one call.

    Attributes:
        content: Text outside calls.
        index: The number of the call, from 0; `None` for ordinary text.
        name: The function's name, in the first piece of a call.
        arguments: More of the arguments, as JSON text.
    """

    content: str = ""
    index: int | None = None
    name: str | None = None
    arguments: str = ""


class ToolCallParser:
    """For one output, decoded with its special tokens and without its stop token.

    Make it from the `Constraint.tools` of the request, or from the name of a format. A call that is
    malformed or cut off raises `StructuredOutputError`; the calls before it stay in `calls`.
    """

    def __init__(self, source: Constraint | str) -> None:
        if isinstance(source, Constraint) and kind_of(source) != "tools":
            raise UsageError(f"expected a Constraint.tools, not {source!r}")
        specification: dict[str, Any] = (
            json.loads(source_of(source)) if isinstance(source, Constraint) else {"format": source}
        )
        self._format = format_named(specification["format"])
        self._has_otherwise = "otherwise" in specification
        self._closed = specification.get("closed", False)
        self._tools = {tool["name"]: tool for tool in specification.get("tools", ())}
        #: The text outside calls, and the calls that are complete.
        self.content = ""
        self.calls: list[ToolCall] = []
        self._text = self._held = ""
        self._deltas: list[ToolCallDelta] = []
        self._scanner = Scanner()
        self._sent: int | None = None
        self._state = self._at_start

    def parse(self, text: str) -> Self:
        """Read a whole output. The results are `content` and `calls`."""
        self.feed(text)
        self.finish()
        return self

    def feed(self, text: str) -> list[ToolCallDelta]:
        """Read more of the output. What may be the start of a marker is held back."""
        if not isinstance(text, str):
            raise UsageError(f"the output must be text, not {type(text).__name__}")
        self._text += text
        try:
            while self._text and self._state():
                pass
        except (ValueError, RecursionError) as error:
            self._state, self._text = self._in_content, ""
            raise UsageError(
                f"tool call {len(self.calls)} is malformed: {summarise(error)}"
            ) from None
        deltas, self._deltas = self._deltas, []
        return deltas

    def finish(self) -> list[ToolCallDelta]:
        """Give what was held back."""
        is_no_call = self._held and not '{"name"'.startswith("".join(self._held.split())[:7])
        if self._state == self._in_call and is_no_call and self._sent is None:
            self._text, self._state = self._held + self._text, self._in_content
        if self._state == self._in_call:
            raise UsageError(
                f"the output ends inside tool call {len(self.calls)}; allow more tokens"
            )
        is_text = self._state == self._between_calls and self._text.strip(BLANKS + ";")
        if is_text or self._state in (self._at_start, self._in_text):
            self._say(len(self._text))
        return self.feed("")

    def _at_start(self) -> bool:
        rest, opening = self._text.lstrip(BLANKS), self._format.begin or PYTHON_TAG
        if opening.startswith(rest) and rest != opening:
            return False
        if rest.startswith(opening):
            self._open(rest[len(opening) :])
        elif self._format is LLAMA and rest[0] == "{":
            self._open(self._text)
        else:
            # A marker in a string of the other schema's document is only text.
            is_plain = self._format is LLAMA or self._has_otherwise
            self._state = self._in_content if is_plain else self._in_text
        return True

    def _in_content(self) -> bool:
        self._say(len(self._text))
        return False

    def _in_text(self) -> bool:
        begin = self._format.begin
        if (at := self._text.find(begin)) < 0:
            self._say(len(self._text) - overlap(self._text, begin))
            return False
        self._say(at)
        self._open(self._text[len(begin) :])
        return True

    def _in_call(self) -> bool:
        scanner, may_be_content = self._scanner, self._format is LLAMA and not self.calls
        try:
            taken = scanner.scan(self._text)
            if scanner.is_done and may_be_content and self._has_otherwise:
                self._check(scanner)
        except ValueError:
            if not may_be_content or self._sent is not None:
                raise
            self._text, self._state = self._held + self._text, self._in_content
            return True
        self._held += self._text[:taken] * may_be_content
        self._text = self._text[taken:]
        # Until it ends, what looks like Llama's call may turn out to be the other document.
        if scanner.is_done or not (may_be_content and self._has_otherwise):
            self._send(scanner)
        if scanner.is_done:
            self.calls.append(ToolCall(scanner.name or "", json.loads("".join(scanner.pieces))))
            self._state = self._at_end
        return scanner.is_done

    def _at_end(self) -> bool:
        rest, end = self._text.lstrip(BLANKS), self._format.end
        if end.startswith(rest) and rest != end:
            return False
        if not rest.startswith(end):
            raise ValueError(f"{end} should follow it")
        self._text, self._state = rest[len(end) :], self._between_calls
        return True

    def _between_calls(self) -> bool:
        rest, begin = (
            self._text.lstrip(BLANKS + ";" * (self._format is LLAMA)),
            self._format.begin,
        )
        if not rest or (begin.startswith(rest) and rest != begin):
            return False
        if rest.startswith(begin or "{"):
            self._open(rest[len(begin) :])
        else:
            self._state = self._in_text if begin else self._in_content
        return True

    def _open(self, text: str) -> None:
        self._scanner = GemmaScanner(self._format.quote) if self._format.quote else JsonScanner()
        self._text, self._held, self._sent, self._state = text, "", None, self._in_call

    def _check(self, scanner: Any) -> None:
        call, tool = json.loads("".join(scanner.source)), self._tools.get(scanner.name)
        if tool and list(call) == ["name", "parameters"]:
            root = lower(tool["schema"], closed=tool["strict"] or self._closed).root
            if holds(root.formula, call["parameters"]) and _has_known_keys(
                root, call["parameters"]
            ):
                return
        raise ValueError("it is not a valid call of any tool")

    def _send(self, scanner: Scanner) -> None:
        arguments = "".join(scanner.pieces[self._sent :])
        if scanner.name is not None and (arguments or self._sent is None):
            name = scanner.name if self._sent is None else None
            self._deltas.append(
                ToolCallDelta(index=len(self.calls), name=name, arguments=arguments)
            )
            self._sent = len(scanner.pieces)

    def _say(self, length: int) -> None:
        said, self._text = self._text[:length], self._text[length:]
        if said:
            self.content += said
            self._deltas.append(ToolCallDelta(content=said))


def _has_known_keys(value: Value, data: Any) -> bool:
    """That objects are closed shows in their plans, and not in their formulas."""
    if not isinstance(data, dict | list):
        return True
    for plan in value.containers:
        if isinstance(plan, ObjectPlan) and isinstance(data, dict):
            named = {member.name: [member.value] for member in plan.members}
            others = [extra.value for extra in plan.extras]
            parts = [(named.get(key, others), part) for key, part in data.items()]
        elif not isinstance(plan, ObjectPlan) and isinstance(data, list):
            parts = [
                ([kind.value for kinds in plan.items for kind in kinds], part) for part in data
            ]
        else:
            continue
        if all(any(_has_known_keys(v, part) for v in values) for values, part in parts):
            return True
    return False
