"""Turn arguments into JSON, a piece of text at a time: those in JSON and in styles like it."""

import json
import re
from contextlib import suppress
from typing import Any

from .._util.overlap import overlap
from ..formats.styles import JSON_CONSTANTS, PYTHON_CONSTANTS, Brackets
from ..schema.texts.strings import spell
from .patterns import Keys

_JSON_PIECE = re.compile(r'(?s)\\.|[^"\\{}\[\]]+|[^\\]')
_WORD = re.compile(r"[^\s,:\[\]{}()]*")
_ESCAPE = re.compile(
    r"\\(?:u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|x[0-9a-fA-F]{2}|[0-7]{1,3}|[\\'\"abfnrtv\n])"
)
_UNFINISHED_ESCAPE = re.compile(
    r"\\(?:u[0-9a-fA-F]{0,3}|U[0-9a-fA-F]{0,7}|x[0-9a-fA-F]?|[0-7]{1,2})?\Z"
)


class Scanner:
    """Reads the arguments of one call."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name
        #: The arguments as JSON text, in the pieces in which they were found.
        self.pieces: list[str] = []
        self.is_done = False

    def scan(self, text: str) -> int:
        """Returns how much of `text` it took. Raises `ValueError` where that is no call."""
        raise NotImplementedError


class JsonScanner(Scanner):
    """With `keys`, it reads a whole call, such as `{"name": ..., "arguments": {...}}`.

    If the arguments come before the name, they are known only at the end.
    """

    def __init__(self, name: str | None, keys: Keys | None = None) -> None:
        super().__init__(name)
        self.source: list[str] = []
        self._keys = keys
        self._depth, self._in_string, self._is_past_the_head = 0, False, not keys
        #: The depth around the arguments, and whether they are being read.
        self._outer, self._in_arguments = int(bool(keys)), not keys

    def scan(self, text: str) -> int:
        at = 0
        while not self.is_done and (found := _JSON_PIECE.match(text, at)):
            at = found.end()
            if self._depth or found[0].strip():
                self._take(found[0])
        return at

    def _take(self, piece: str) -> None:
        self.source.append(piece)
        if not self._depth and piece != "{":
            raise ValueError("a JSON object should start here")
        if piece == '"':
            self._in_string = not self._in_string
        elif not self._in_string and piece in "{[":
            self._depth += 1
            if self._depth == 2 and not self._is_past_the_head:
                self._is_past_the_head = True
                with suppress(ValueError):
                    self.name = self._read("".join(self.source) + "}}")[0]
                    self._in_arguments = True
        elif not self._in_string and piece in "]}":
            self._depth -= 1
            self.is_done = not self._depth
        if self._in_arguments:
            self.pieces.append(piece)
            self._in_arguments = self._depth > self._outer
        if self.is_done and self._outer:
            name, arguments = self._read("".join(self.source))
            if self.name is None:
                self.name, self.pieces = name, [json.dumps(arguments, ensure_ascii=False)]

    def _read(self, text: str) -> tuple[str, dict[str, Any]]:
        assert self._keys is not None
        call = json.loads(text)
        # Unconstrained models mix up the usual two.
        usual = call.get("arguments", call.get("parameters"))
        name, arguments = call.get(self._keys.name), call.get(self._keys.arguments, usual)
        if not isinstance(name, str) or not isinstance(arguments, dict):
            raise ValueError("it should have a name and an object of arguments")
        return name, arguments


class BracketScanner(Scanner):
    """For `{key:<escape>text<escape>,other:1}` and `(key='text', other=True)`."""

    def __init__(self, name: str, style: Brackets, starts: str = "") -> None:
        """`starts` has the brackets that may come first, if those are not the arguments' own."""
        super().__init__(name)
        self._starts = starts or ("(" if style.is_call else "{")
        self._style = style
        self._constants = dict(zip(PYTHON_CONSTANTS, JSON_CONSTANTS, strict=True))
        #: What will close each container that is open, in JSON.
        self._open: list[str] = []
        #: The quote of the string that is open, if one is.
        self._quote = ""
        self._awaits_key = self._owes_comma = False

    def scan(self, text: str) -> int:
        at = 0
        while at < len(text) and not self.is_done:
            after = self._in_string(text, at) if self._quote else self._between_strings(text, at)
            if after == at:
                break
            at = after
        return at

    def _in_string(self, text: str, at: int) -> int:
        quote = self._quote
        if text.startswith(quote, at):
            self._quote = ""
            self.pieces.append('"')
            return at + len(quote)
        if self._style.has_escapes and text[at] == "\\":
            return self._take_escape(text, at)
        stop = re.compile(re.escape(quote) + r"|\\" * self._style.has_escapes).search(text, at)
        end = stop.start() if stop else max(at, len(text) - overlap(text, quote))
        self.pieces.append(escaped(text[at:end]))
        return end

    def _take_escape(self, text: str, at: int) -> int:
        """Python's escapes. JSON has the same `\\u`, and pairs of them must stay together."""
        if _UNFINISHED_ESCAPE.match(text, at):
            return at
        escape = found[0] if (found := _ESCAPE.match(text, at)) else "\\"
        meant = escape.encode().decode("unicode_escape") if found else escape
        self.pieces.append(escape if escape.startswith("\\u") else escaped(meant))
        return at + len(escape)

    def _between_strings(self, text: str, at: int) -> int:
        character, style = text[at], self._style
        if character in " \t\n\r":
            return at + 1
        if not self._open and character not in self._starts:
            raise ValueError("its arguments should start here")
        if character in "]}" + ")" * style.is_call:
            self.pieces.append(self._open.pop())
            self._awaits_key = self._owes_comma = False
            self.is_done = not self._open
        elif character == ",":
            self._awaits_key, self._owes_comma = self._open[-1] == "}", True
        elif character == ":":
            self.pieces.append(":")
        elif quote := next((q for q in style.quotes if text.startswith(q, at)), None):
            self._quote = quote
            self._start('"')
            return at + len(quote)
        elif any(quote.startswith(text[at : at + len(quote)]) for quote in style.quotes):
            return at
        elif character in "[{" + "(" * style.is_call:
            is_object = character == "{" or (character == "(" and not self._open)
            self._start("{" if is_object else "[")
            self._open.append("}" if is_object else "]")
            self._awaits_key = is_object
        else:
            return self._take_word(text, at)
        return at + 1

    def _take_word(self, text: str, at: int) -> int:
        if self._awaits_key:
            end = text.find("=" if self._style.is_call and len(self._open) == 1 else ":", at)
            if end >= 0:
                self._start(spell(text[at:end]) + ":")
            return end + 1 if end >= 0 else at
        word = _WORD.match(text, at)
        if word is None or word.end() == len(text):
            return at
        follows_a_value = not self._owes_comma and self.pieces[-1][-1:] not in (":", "[")
        self._start(" " * follows_a_value + self._constants.get(word[0], word[0]))
        return max(word.end(), at + 1)

    def _start(self, piece: str) -> None:
        """A comma is written only once something follows it, since Python allows a last one."""
        self.pieces.append("," * self._owes_comma + piece)
        self._awaits_key = self._owes_comma = False


def escaped(text: str) -> str:
    return spell(text)[1:-1]
