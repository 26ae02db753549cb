"""The cursor: from a position and a legal token, the next position.

Two outputs at equal positions allow the same continuations, whatever their earlier values were.
The cursor is only given tokens that the backend allows, so it need not reject anything itself.
"""

import json
import re
from codecs import utf_8_decode
from typing import Any

from ..backend import MatcherError
from ..language.automaton import SHARED
from ..language.expr import NOTHING, Expr, Token
from ..schema.strings import spell
from .frames import Container, Frames, Outcome, Slot
from .lexing import Progress

# Where in the syntax a position is. In the five gaps, its detail counts whitespace.
TEXT, KEY, STRING, BARE, OPENED, AFTER_COMMA, BEFORE_COLON, BEFORE_VALUE, AFTER_VALUE = range(9)

# What the guard is told.
PUSH, POP, KEY_PART, KEY_END, SOURCE, VALUE_START, VALUE_END = range(7)

#: The slots of the open containers, as nested pairs; the frame; the phase; its detail; and the
#: bytes of a character or an escape that is not complete.
Position = tuple[Any, Any, int, Any, bytes]
Event = tuple[Any, ...]

_PLAIN = re.compile(r'[^"\\]+')
_ESCAPE = re.compile(r"\\(?:u[dD][89abAB]..\\u....|u(?![dD][89abAB])....|[^u])")


class Cursor:
    """With `watched`, the guard is also told the text and the extent of the values it checks."""

    #: The token that some documents have for a quote.
    quote: int | None = None
    #: How many times as many tokens as JSON the output's spelling may take.
    inflation = 1

    def __init__(self, language: Expr, watched: bool) -> None:
        self.start: Position = None, language, TEXT, None, b""
        self.watched = watched
        self.frames = Frames()

    def after_bytes(self, position: Position, data: bytes) -> tuple[Position, list[Event]]:
        data = position[4] + data
        text, used = utf_8_decode(data, "strict", False)
        return self.after_json(position, text, data[used:])

    def after_control(self, position: Position, token_id: int) -> tuple[Position, list[Event]]:
        (_, state, *_), events = self.at_end(position)
        state = self.frames.automaton.step(state, Token(token_id).code)
        return (None, state, TEXT, None, b""), events

    def at_end(self, position: Position) -> tuple[Position, list[Event]]:
        """A document that is a bare number ends only when something else comes."""
        stack, frame, phase, detail, _ = position
        events: list[Event] = []
        if phase == BARE:
            frame, phase = self._finish(frame, frame.bare_outcomes(detail), events)
        return (stack, frame, phase, None, b""), events

    def from_json(self, position: Position, text: str) -> str:
        """JSON that follows `position`, as the output spells it."""
        return text

    def after_json(
        self, position: Position, text: str, pending: bytes = b""
    ) -> tuple[Position, list[Event]]:
        stack, frame, phase, detail, _ = position
        events: list[Event] = []
        at, end, watched = 0, len(text), self.watched
        while at < end:
            character, start = text[at], at
            at += 1
            ending = None
            if phase == STRING or phase == KEY:
                if character != '"':
                    piece = (_ESCAPE if character == "\\" else _PLAIN).match(text, start)
                    if piece is None:
                        pending = text[start:].encode()
                        break
                    at = piece.end()
                    detail = _feed(frame, phase, detail, piece[0], events)
                elif phase == KEY:
                    frame, phase, detail = _end_key(frame, detail, events), BEFORE_COLON, 0
                else:
                    ending = frame.string_outcomes(detail)
            elif phase == BARE:
                states = tuple([SHARED.step(state, ord(character)) for state in detail])
                if states.count(NOTHING) < len(states):
                    detail = states
                else:
                    ending, at = frame.bare_outcomes(detail), start
            elif phase == TEXT:
                if (state := self.frames.automaton.step(frame, ord(character))) is NOTHING:
                    frame, phase, at = self.frames.root_slot(frame), BEFORE_VALUE, start
                else:
                    frame = state
                continue
            elif character in " \n\t\r":
                detail += 1
            elif character == ":" or character == ",":
                phase, detail = BEFORE_VALUE if character == ":" else AFTER_COMMA, 0
            elif character == "}" or character == "]":
                if frame.remembers:
                    events.append((POP,))
                closing, (frame, stack) = frame, stack
                ending = frame.container_outcomes(closing)
            elif phase != BEFORE_VALUE and frame.lexer:
                phase, detail = KEY, frame.lexer.start
            else:
                slot = frame if phase == BEFORE_VALUE else frame.next_item()
                if watched and (slot.is_root or slot.is_checked):
                    events.append((VALUE_START,))
                if character == '"':
                    frame, phase, detail = slot, STRING, slot.lexer.start
                elif character == "{" or character == "[":
                    stack, frame, phase, detail = (slot, stack), slot.open(character), OPENED, 0
                    if frame.remembers:
                        events.append((PUSH,))
                else:
                    frame, phase, detail, at = slot, BARE, slot.choices.bare_start, start
            if watched and at > start:
                events.append((SOURCE, text[start:at]))
            if ending is not None:
                (frame, phase), detail = self._finish(frame, ending, events), 0
        return (stack, frame, phase, None if phase == TEXT else detail, pending), events

    def _finish(self, slot: Slot, outcomes: list[Outcome], events: list[Event]) -> tuple[Any, int]:
        bits = 0
        for _, ways in outcomes:
            bits |= ways
        if not bits:
            raise MatcherError("the backend allowed a value that the schema does not")
        if self.watched and (slot.is_root or slot.is_checked):
            events.append((VALUE_END, slot, outcomes, bits))
        return slot.after(bits), TEXT if slot.is_root else AFTER_VALUE


def _feed(frame: Any, phase: int, progress: Progress, piece: str, events: list[Event]) -> Progress:
    lexer = frame.lexer
    if piece[0] == "\\":
        escape, piece = piece, json.loads(f'"{piece}"')
        if spell(piece)[1:-1] != escape:
            progress = lexer.respelled(progress)
    after: Progress = lexer.feed(progress, piece)
    if phase == KEY and after[1] is None:
        # The position no longer holds the key's text, so the guard takes it over.
        events.append((KEY_PART, (progress[1] or "") + piece))
    return after


def _end_key(frame: Container, progress: Progress, events: list[Event]) -> Slot:
    slot, is_extra = frame.after_key(progress)
    if is_extra:
        assert frame.lexer
        if not frame.remembers:
            events.append((PUSH,))
        events.append((KEY_END, progress[1] or "", frame.lexer.endings(progress) is not None))
    return slot
