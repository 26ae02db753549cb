"""Guess what a model makes up, from what its own prompt and output already hold."""

import re
from functools import cached_property

from .spelling import CONTROL

#: Only so much of a prompt's end and an output's end is searched, so a draft's time is bounded.
PROMPT_TOKENS, _OUTPUT_BYTES, _QUESTION_BYTES = 4096, 16_384, 1024
#: The bytes before a value that tell it from the values of other keys, as `"city": "` does.
_KEY_BYTES = 10

_WORD = rb"[\w\x80-\xfe]"
_NUMBER = re.compile(rb"-?[0-9]+(?:\.[0-9]+)?")
#: A quoted text, or words with capitals inside a sentence.
_NAME = re.compile(rb""" (?:['"]([^'"\n]{1,80})['"]|(?<=[a-z,] )([A-Z]\w+(?: [A-Z]\w+)*))""")
_REST_OF_A_WORD = re.compile(rb"%s*(?:[-.'/:@]%s+)*" % (_WORD, _WORD))
_MORE_OF_A_NAME = re.compile(rb"(?:,? (?:(?:of|the|and) )?[A-Z0-9]%s*)*" % _WORD)
_REST_OF_A_STRING = re.compile(rb'[^"\\\n\xff<]{0,64}')
_REST_OF_A_LINE = re.compile(rb"[^\xff]{0,64}")

#: More text, its probability, and that of the value's end after it.
Guess = tuple[bytes, float, float]
NO_GUESS: Guess = (b"", 0.0, 0.0)


class Copies:
    """In each guess, `written` is the output with the draft so far. It ends with any `start`."""

    def __init__(self, prompt: bytes) -> None:
        self._prompt, self.output = prompt, b""

    def add(self, undone: int, text: bytes) -> None:
        kept = self.output[:-undone] if undone else self.output
        self.output = (kept + text)[-_OUTPUT_BYTES:]

    def string(self, written: bytes, start: bytes) -> Guess:
        if known := self._after(written, _KEY_BYTES + min(len(start), 16), _REST_OF_A_STRING):
            return known, 0.6 if start else 0.35, 0.8
        if not start:
            for name in self._names:
                if name not in written:
                    return name, 0.3, 0.9
            return NO_GUESS
        source, at = self._prompt, self._word_starting(start) if len(start) > 1 else -1
        if at < 0:
            # Another value may have started alike.
            source, at = written, written.rfind(b'"' + start, 0, -len(start) - 1) + 1 or -1
        if at >= 0:
            return _rest_of_a_value(source, at, start)
        if len(start) >= 8 and (more := self._after(written, 8, _REST_OF_A_STRING)):
            return more, 0.35, 0.5
        if start[-1] in b" -_/:,@":
            return NO_GUESS
        return b"", 1.0, 0.35 if len(start) < 24 or start[-1] in b".!?" else 0.12

    def number(self, written: bytes, start: bytes) -> Guess:
        if start:
            for number in self._numbers:
                if number.startswith(start):
                    return number[len(start) :], 0.9, 0.9
            return (b"", 1.0, 0.6) if start[-1:].isdigit() else NO_GUESS
        for number in self._numbers:
            if number not in written:
                return number, 0.55, 0.95
        known = self._after(written, _KEY_BYTES, _NUMBER)
        return (known, 0.3, 0.9) if known else NO_GUESS

    def text(self, written: bytes) -> Guess:
        """What followed the longest end of the output that came before."""
        for length, odds in ((24, 0.85), (12, 0.55), (6, 0.25)):
            if more := self._after(written, length, _REST_OF_A_LINE):
                return more, odds, 0.0
        return NO_GUESS

    def _after(self, written: bytes, length: int, rest: re.Pattern[bytes]) -> bytes:
        """What followed the last `length` bytes where they last stood in the output or prompt."""
        if len(written) < length:
            return b""
        source, needle = written, written[-length:]
        if (at := source.rfind(needle, 0, -1)) < 0:
            source = self._prompt
            if (at := source.rfind(needle)) < 0:
                return b""
        return found[0] if (found := rest.match(source, at + length)) else b""

    def _word_starting(self, start: bytes) -> int:
        """The last place at which a word of the prompt starts so."""
        prompt = self._prompt
        at = prompt.rfind(start)
        if at > 0 and prompt[at - 1 : at].isalnum():
            return prompt.rfind(b" " + start, 0, at) + 1 or -1
        return at

    @cached_property
    def _question(self) -> bytes:
        """The prompt's last message. The texts between control tokens after it are headers."""
        for part in reversed(self._prompt[-_QUESTION_BYTES:].split(CONTROL)):
            if b" " in part.strip():
                return part
        return b""

    @cached_property
    def _numbers(self) -> list[bytes]:
        return _NUMBER.findall(self._question)[-16:]

    @cached_property
    def _names(self) -> list[bytes]:
        return [quoted or name for quoted, name in _NAME.findall(self._question)[-16:]]


def _rest_of_a_value(source: bytes, at: int, start: bytes) -> Guess:
    """For a value whose `start` stands at `at`."""
    end, quote = at + len(start), source[at - 1 : at]
    if quote in (b'"', b"'") and (stop := source.find(quote, end, end + 200)) >= 0:
        return source[end:stop], 0.75, 0.9
    if start.count(b" ") >= 5:
        return _match(_REST_OF_A_STRING, source, end), 0.8, 0.5
    rest = _match(_REST_OF_A_WORD, source, end)
    if start[:1].isupper():
        rest += _match(_MORE_OF_A_NAME, source, end + len(rest))
    return rest, 0.9, 0.6


def _match(pattern: re.Pattern[bytes], source: bytes, at: int) -> bytes:
    found = pattern.match(source, at, at + 200)
    return found[0] if found else b""
