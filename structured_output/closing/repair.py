"""Change a closing until the guard lets it through."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from ..backend import MatcherError
from ..cursor import guard
from ..cursor.cursor import (
    AFTER_VALUE,
    BARE,
    BEFORE_COLON,
    BEFORE_VALUE,
    KEY,
    OPENED,
    STRING,
    TEXT,
    Position,
)
from ..cursor.guard import Memory, Violation
from ..language import charset
from ..language.automaton import SHARED
from ..language.expr import Expr
from ..schema.strings import spell
from .closer import Closer
from .texts import PREFERRED, pick

#: How many changes are tried for one objection before giving up.
_PATIENCE = 1_500
_UNIT = re.compile(r"(?s)\udcff\d+\udcff|\\u[dD][89abAB].{8}|\\u.{4}|\\.|.")
_CONTROL = re.compile(r"\udcff(\d+)\udcff")

_State = tuple[Position, Memory | None]


class _Attempt(NamedTuple):
    #: The units that the guard let through, and the state before each and after the last.
    units: list[str]
    states: list[_State]
    #: How much of the text it did not reach; 0 only if it passed.
    left: int
    #: No unit before this one is to be changed.
    fixed: int


def guarded_closing(closer: Closer, position: Position, memory: Memory | None) -> str | None:
    """As `Closer.closing`, for one request."""
    text = closer.closing(position)
    start = (*position[:4], b""), memory
    if text is None or _after(closer, start, [*_CONTROL.split(text), ""]):
        return text
    best = _attempt(closer, [], [start], text, int(bool(position[4])))
    queue, tries = deque([best]), 0
    while queue:
        for attempt in _variations(closer, queue.popleft()):
            if not attempt.left:
                return "".join(attempt.units)
            if attempt.left < best.left:
                best = attempt._replace(fixed=best.fixed)
                queue, tries = deque([best]), 0
                break
            queue.append(attempt)
            if (tries := tries + 1) > _PATIENCE:
                return None
    return None


def _after(closer: Closer, state: _State, parts: list[str]) -> _State | None:
    """`parts` are texts and control ids by turns. An empty id is the end of the output."""
    (position, memory), cursor = state, closer.cursor
    try:
        for index, part in enumerate(parts):
            if index % 2 == 0:
                position, events = cursor.after_json(position, part)
            elif part:
                position, events = cursor.after_control(position, int(part))
            else:
                position, events = cursor.at_end(position)
            memory = guard.remember(memory, events)
    except (Violation, MatcherError):
        return None
    return position, memory


def _attempt(
    closer: Closer, units: list[str], states: list[_State], text: str, fixed: int
) -> _Attempt:
    for found in _UNIT.finditer(text):
        if (state := _after(closer, states[-1], _CONTROL.split(found[0]))) is None:
            return _Attempt(units, states, 1 + len(text) - found.start(), fixed)
        units.append(found[0])
        states.append(state)
    return _Attempt(units, states, int(not _after(closer, states[-1], ["", ""])), fixed)


def _variations(closer: Closer, attempt: _Attempt) -> Iterator[_Attempt]:
    """One other move, at the objection or before it, and then the shortest way on."""
    units, states = attempt.units, attempt.states
    for at in reversed(range(attempt.fixed, len(states))):
        for move in dict.fromkeys(_moves(closer, states[at][0])):
            state = None if [move] == units[at : at + 1] else _after(closer, states[at], [move])
            if state and (rest := closer.closing(state[0])) is not None:
                yield _attempt(closer, units[:at], states[: at + 1], move + rest, at + 1)


def _moves(closer: Closer, position: Position) -> Iterator[str]:
    """Texts that may come next. Those that cannot are told by their having no closing."""
    _, frame, phase, detail, _ = position
    if phase == STRING or phase == KEY:
        lexer = frame.lexer if phase == KEY else frame.choices.lexer
        words = [] if detail[1] is None else lexer.starting_with(detail[1], 500)
        yield from (spell(word[len(detail[1]) :])[1:] for word in sorted(words, key=len))
        yield from (spell(character)[1:-1] for character in _next_characters(detail[2]))
    elif phase == BARE:
        yield from _next_characters(detail)
        if not frame.is_root and any(state.nullable for state in detail):
            yield ","
    elif phase == AFTER_VALUE:
        yield ","
    elif phase == BEFORE_VALUE:
        yield from _starts(frame)
    elif phase == TEXT:
        for document in closer.documents:
            if document in closer.cursor.frames.automaton.symbols(frame):
                yield from _starts(closer.cursor.root_slot(frame))
    elif phase != BEFORE_COLON:
        yield from '"' if frame.lexer else _starts(frame.next_item())
        if phase == OPENED:
            yield "}" if frame.lexer else "]"


def _starts(slot: Any) -> Iterator[str]:
    choices = slot.choices
    yield from _next_characters(choices.bare_start)
    yield from '"' * bool(choices.listed or choices.shapes)
    yield from ("[" if hasattr(plan, "items") else "{" for plan in choices.containers)


def _next_characters(states: Iterable[Expr]) -> Iterator[str]:
    for state in states:
        for members in SHARED.edges(state).values():
            plain = [c for c in PREFERRED[:62] if charset.contains(members, ord(c))]
            codes = (code for low, high in charset.ranges(members) for code in range(low, high + 1))
            yield from plain if len(plain) > 9 else (pick(members), *map(chr, islice(codes, 40)))
