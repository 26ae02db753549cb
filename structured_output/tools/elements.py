"""Turn arguments that are written as elements into JSON, a piece of text at a time."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import regex

from ..constraint.reading import parse_json
from ..formats.styles import PYTHON_VALUES, Elements
from ..formats.tool_calls import BLANKS
from ..schema.plan.slots import Slot, lookalikes
from ..schema.texts.strings import spell
from .patterns import Pattern, first_of, pattern_of
from .scanners import BracketScanner, Scanner, escaped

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
    #: The end of the wrapper that its string is in, if it is in one.
    wrapper_end: str = ""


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
            types = frozenset(kind for kind, label in style.labels if label == found["type"])
        key = f"{spell(found['key'])}: " if is_object else ""
        self.pieces.append(", " * element.has_parts + key)
        element.has_parts = True
        self._open.append(_Element(template, slot, types or _ANY_TYPE))
        return found.end()

    def _at_start(self, element: _Element, text: str, at: int) -> int | None:
        style, types = self._style, element.types
        if style.wrapper and style.wrapper[0].startswith(text[at : at + len(style.wrapper[0])]):
            if not text.startswith(style.wrapper[0], at):
                return None
            element.kind, element.wrapper_end = "string", style.wrapper[1]
            self.pieces.append('"')
            return at + len(style.wrapper[0])
        if style.item and style.labels and types & {"object", "array"}:
            element.kind = "object" if "object" in types else "array"
        elif style.item and not style.labels:
            starts = (_opening(t).match(text, at, partial=True) for t in (style.member, style.item))
            member, item = starts
            if any(found and found.partial for found in (member, item)):
                return None
            if member or item:
                element.kind = "array" if item and ("array" in types or not member) else "object"
        element.kind = element.kind or ("string" if types == {"string"} else "text")
        self.pieces.append({"object": "{", "array": "[", "string": '"', "text": ""}[element.kind])
        return at + (style.trims and text[at] == "\n")

    def _in_text(self, element: _Element, text: str, at: int) -> int | None:
        closer, line_break = _closer(element.template), "\n" * self._style.trims
        ends = tuple(element.wrapper_end + closer + s for s in self._style.ends_before or [""])
        found = first_of(ends).search(text, at, partial=True)
        is_sure = found is not None and not found.partial
        end = found.start() if found else len(text)
        if text.endswith(line_break, at, end):
            end -= len(line_break)
        if end > at:
            if element.kind == "string":
                self.pieces.append(escaped(text[at:end]))
            else:
                self._held.append(text[at:end])
            return end
        if not is_sure:
            return None
        whole = '"' if element.kind == "string" else self._typed("".join(self._held), element.types)
        return self._close(element, text, at + len(element.wrapper_end), whole)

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
        if "string" not in types or regex.fullmatch(lookalikes(types, self._style.spellings), text):
            for read in (str.strip, _from_python):
                with suppress(ValueError):
                    parse_json(value := read(text))
                    return value
        return spell(text)


def _from_python(text: str) -> str:
    """The JSON of a value such as `True` or `['a']`, as some chat templates write them."""
    scanner, listed = BracketScanner("", PYTHON_VALUES, "["), f"[{text}]"
    if scanner.scan(listed) < len(listed) or not scanner.is_done:
        raise ValueError("it is not one value")
    return "".join(scanner.pieces[1:-1])


def _closer(template: str) -> str:
    return template.partition("$value")[2].partition("$key")[0]


@cache
def _opening(template: str) -> Pattern:
    start = template.partition("$value")[0]
    # Whitespace before a value must be the template's own, since any more is the value's.
    return regex.compile(pattern_of(start, _GROUPS) + start.removeprefix(start.rstrip(BLANKS)))


@cache
def _closing(template: str) -> Pattern:
    return regex.compile(pattern_of(template.partition("$value")[2], _GROUPS))
