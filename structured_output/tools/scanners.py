"""Find, a piece of text at a time, the name, the arguments and the end of one call."""

import json
import re
from typing import Any

from .._util.overlap import overlap
from ..schema.strings import spell

_HEAD = re.compile(
    r'\s*\{\s*"name"\s*:\s*("(?:[^"\\]|\\.)*")\s*,\s*"(?:arguments|parameters)"\s*:\s*\{'
)
_JSON_PIECE = re.compile(r'(?s)\\.|[^"\\{}\[\]]+|[^\\]')
_GEMMA_HEAD = re.compile(r"\s*call:([^{]+)(?=\{)")


class Scanner:
    def __init__(self) -> None:
        self.name: str | None = None
        #: The arguments as JSON text, in the pieces in which they were found.
        self.pieces: list[str] = []
        self.is_done = False

    def scan(self, text: str) -> int:
        """Returns how much of `text` it took. Raises `ValueError` where that is no call."""
        raise NotImplementedError


class JsonScanner(Scanner):
    """For `{"name": ..., "arguments": {...}}`. In another order, it is only known at its end."""

    def __init__(self) -> None:
        super().__init__()
        self.source: list[str] = []
        self._depth, self._in_string, self._in_arguments = 0, False, False

    def scan(self, text: str) -> int:
        at = 0
        while not self.is_done and (found := _JSON_PIECE.match(text, at)):
            at = found.end()
            self._take(found[0])
        return at

    def _take(self, piece: str) -> None:
        self.source.append(piece)
        if not self._depth and piece != "{" and piece.strip():
            raise ValueError("a JSON object should start here")
        if piece == '"':
            self._in_string = not self._in_string
        elif not self._in_string and piece in "{[":
            self._depth += 1
            if (
                self._depth == 2
                and self.name is None
                and (head := _HEAD.fullmatch("".join(self.source)))
            ):
                self.name, self._in_arguments = json.loads(head[1]), True
        elif not self._in_string and piece in "]}":
            self._depth -= 1
            self.is_done = not self._depth
        if self._in_arguments:
            self.pieces.append(piece)
            self._in_arguments = self._depth > 1
        if self.is_done:
            self._read(json.loads("".join(self.source)))

    def _read(self, call: dict[str, Any]) -> None:
        arguments = call.get("arguments", call.get("parameters"))
        if not isinstance(call.get("name"), str) or not isinstance(arguments, dict):
            raise ValueError("it should have a name and an object of arguments")
        if self.name is None:
            self.name, self.pieces = call["name"], [json.dumps(arguments, ensure_ascii=False)]


class GemmaScanner(Scanner):
    """For `call:name{key:<escape>text<escape>,other:1}`."""

    def __init__(self, quote: str) -> None:
        super().__init__()
        self._quote = quote
        self._open: list[str] = []
        self._in_string = self._awaits_key = self._in_key = False

    def scan(self, text: str) -> int:
        at = 0
        if self.name is None:
            if not (head := _GEMMA_HEAD.match(text)):
                if not "call:".startswith(text.lstrip()[:5]) or "{" in text:
                    raise ValueError("it should start with 'call:' and a name")
                return 0
            self.name, at = head[1].strip(), head.end()
        end = len(text) - overlap(text, self._quote)
        while at < end and not self.is_done:
            if text.startswith(self._quote, at):
                at += len(self._quote)
                self._take_quote()
            else:
                self.pieces.append(self._as_json(text[at]))
                at += 1
        return at

    def _take_quote(self) -> None:
        self._in_string, self._awaits_key = not self._in_string, False
        self.pieces.append('"')

    def _as_json(self, character: str) -> str:
        if self._in_key and character == ":":
            self._in_key = False
            return '":'
        if self._in_string or self._in_key:
            return spell(character)[1:-1]
        if self._awaits_key and character not in "} \n":
            self._awaits_key, self._in_key = False, True
            return spell(character)[:-1]
        if character in "{[":
            self._open.append(character)
        elif character in "]}":
            self._open.pop()
            self.is_done = not self._open
        if character not in " \n":
            self._awaits_key = character in "{," and self._open[-1] == "{"
        return character
