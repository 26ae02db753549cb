"""Turn arguments that are written as elements into JSON, a piece of text at a time."""

import ast
import json
from dataclasses import dataclass
from functools import cache

import regex

from .._util.overlap import overlap
from ..constraint.reading import parse_json
from ..formats.styles import Elements
from ..schema.plan.slots import Slot, lookalikes
from ..schema.texts.strings import spell
from .patterns import Pattern, pattern_of
from .scanners import Scanner, escaped

_ANY_TYPE = frozenset(["null", "boolean", "number", "string", "array", "object"])
# Where the key is the element's name, a slash before it makes a closing tag.
_GROUPS = {"$key": r"(?P<key>(?!(?<=<)/)[^<>]*?)", "$type": r"(?P<type>\w+)", "$gap": r"\s*"}


@dataclass
class _Element:
    """An element that is open. The arguments as a whole count as one, with no template."""

    template: str
    slot: Slot
    types: frozenset[str]
    #: `object`, `array` or `string`; or `text`, whose type is decided once all of it has been read.
    #: Empty until known.
    kind: str = ""
    has_parts: bool = False


class ElementScanner(Scanner):
    """`slot` has the tool's schema. Without one, a value is JSON wherever it can be read so."""

    def __init__(self, name: str, style: Elements, slot: Slot) -> None:
        super().__init__(name)
        self._style = style
        self._open = [_Element("", slot, frozenset(), "object")]
        self._held: list[str] = []
        self.pieces.append("{")

    def scan(self, text: str) -> int:
        at = 0
        while at < len(text) and not self.is_done:
            element = self._open[-1]
            if element.kind in ("object", "array"):
                after = self._in_container(element, text, at)
            else:
                after = (self._in_text if element.kind else self._at_start)(element, text, at)
            if after is None:
                break
            at = after
        return at

    def _in_container(self, element: _Element, text: str, at: int) -> int | None:
        style, is_object = self._style, element.kind == "object"
        template = style.member if is_object else style.item
        found = _opening(template).match(text, at, partial=True)
        if found and found.partial:
            return None
        if found is None:
            return self._close(element, text, at, "}" if is_object else "]")
        slot = element.slot.member(found["key"]) if is_object else element.slot.item()
        types = frozenset(slot.types) or _ANY_TYPE
        if style.labels:
            types = frozenset(t for t, label in style.labels.items() if label == found["type"])
        key = f"{spell(found['key'])}: " if is_object else ""
        self.pieces.append(", " * element.has_parts + key)
        element.has_parts = True
        self._open.append(_Element(template, slot, types or _ANY_TYPE))
        return found.end()

    def _at_start(self, element: _Element, text: str, at: int) -> int | None:
        style, types = self._style, element.types
        if style.item and style.labels and types & {"object", "array"}:
            element.kind = "object" if "object" in types else "array"
        elif style.item and not style.labels:
            first = _opening(style.member).match(text, at, partial=True)
            if first and first.partial:
                return None
            if first:
                element.kind = "array" if first["key"] == "item" and "array" in types else "object"
        element.kind = element.kind or ("string" if types == {"string"} else "text")
        self.pieces.append({"object": "{", "array": "[", "string": '"', "text": ""}[element.kind])
        return at + (style.trims and text[at] == "\n")

    def _in_text(self, element: _Element, text: str, at: int) -> int | None:
        closer, line_break = _closer(element.template), "\n" * self._style.trims
        if (end := text.find(closer, at)) < 0:
            end = len(text) - max(overlap(text, closer), overlap(text, line_break + closer))
        elif text.endswith(line_break, at, end):
            end -= len(line_break)
        if end > at:
            if element.kind == "string":
                self.pieces.append(escaped(text[at:end]))
            else:
                self._held.append(text[at:end])
            return end
        if not text.startswith((closer, line_break + closer), at):
            return None
        whole = '"' if element.kind == "string" else self._typed("".join(self._held), element.types)
        return self._close(element, text, at, whole)

    def _close(self, element: _Element, text: str, at: int, last: str) -> int | None:
        if element.template:
            found = _closing(element.template).match(text, at, partial=True)
            if found is None:
                raise ValueError(f"{_closer(element.template)} should end an argument")
            if found.partial:
                return None
            at = found.end()
        self.pieces.append(last)
        self._open.pop()
        self._held, self.is_done = [], not self._open
        return at

    def _typed(self, text: str, types: frozenset[str]) -> str:
        """The JSON of an element's whole text."""
        if self._style.item:
            if not text and "string" not in types and types & {"array", "object"}:
                return "[]" if "array" in types else "{}"
            types -= {"array", "object"}
        if "string" not in types or regex.fullmatch(lookalikes(types), text):
            try:
                parse_json(text)
                return text.strip()
            except ValueError:
                pass
        return spell(text) if "string" in types else _from_python(text)


def _from_python(text: str) -> str:
    """An unconstrained model may write `True`, as some chat templates do."""
    try:
        return json.dumps(ast.literal_eval(text.strip()), ensure_ascii=False, allow_nan=False)
    except (ValueError, SyntaxError, TypeError, MemoryError):
        return spell(text)


def _closer(template: str) -> str:
    return template.partition("$value")[2].partition("$key")[0]


@cache
def _opening(template: str) -> Pattern:
    return regex.compile(pattern_of(template.partition("$value")[0], _GROUPS))


@cache
def _closing(template: str) -> Pattern:
    return regex.compile(pattern_of(template.partition("$value")[2], _GROUPS))
