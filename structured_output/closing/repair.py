"""Change a closing until the guard lets it through."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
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
from ..cursor.script import CONTROL, UNIT
from ..language import charset
from ..language.automaton import SHARED
from ..language.expr import Expr
from ..schema.numbers import multiple_starting
from ..schema.strings import spell
from .closer import Closer
from .texts import PREFERRED

#: How many changes are tried at each stage of one objection.
_PATIENCE = 400
#: Most objections are to a short value, so the last few units are changed first.
_NEARBY = 2
_MANY, _FEW = 62, 2

#: It has an item for each change that may still be tried.
Effort = Iterator[int]
_State = tuple[Position, Memory | None]


class _Attempt(NamedTuple):
    #: The units that the guard let through, and the state before each and after the last.
    units: list[str]
    states: list[_State]
    #: How much of the text it did not reach; 0 only if it passed.
    left: int
    #: No unit before this one is to be changed.
    fixed: int


def guarded_closing(
    closer: Closer, position: Position, memory: Memory | None, effort: Effort
) -> str | None:
    """As `Closer.closing`, for one request."""
    text = closer.closing(position)
    start = (*position[:4], b""), memory
    if text is None or _after(closer, start, [*CONTROL.split(text), ""]):
        return text
    best = _attempt(closer, [], [start], text, int(bool(position[4])))
    while best.left:
        for reach, variety in _stages(best):
            stuck = best._replace(fixed=max(reach, best.fixed))
            if better := _past_the_objection(closer, stuck, variety, effort):
                best = better._replace(fixed=best.fixed)
                break
        else:
            return None
    return "".join(best.units)


def _stages(attempt: _Attempt) -> Iterator[tuple[int, int]]:
    """From which unit on to make changes, and how many characters of each set to try."""
    yield len(attempt.units) - _NEARBY, _MANY
    # Then all of the container that the objection is in, and then everything.
    stacks = [position[0] for position, _ in attempt.states]
    outer = stacks[-1] and stacks[-1][1]
    if start := next((at for at in reversed(range(len(stacks))) if stacks[at] is outer), 0):
        yield start, _FEW
    yield 0, _FEW


def _past_the_objection(
    closer: Closer, stuck: _Attempt, variety: int, effort: Effort
) -> _Attempt | None:
    """By as few changes as will do."""
    queue, tries = deque([stuck]), 0
    while queue:
        for attempt in _variations(closer, queue.popleft(), variety):
            if attempt.left < stuck.left:
                return attempt
            queue.append(attempt)
            if (tries := tries + 1) > _PATIENCE or next(effort, None) is None:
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
    for found in UNIT.finditer(text):
        if (state := _after(closer, states[-1], CONTROL.split(found[0]))) is None:
            return _Attempt(units, states, 1 + len(text) - found.start(), fixed)
        units.append(found[0])
        states.append(state)
    return _Attempt(units, states, int(not _after(closer, states[-1], ["", ""])), fixed)


def _variations(closer: Closer, attempt: _Attempt, variety: int) -> Iterator[_Attempt]:
    """One other move, at the objection or before it, and then the shortest way on."""
    units, states = attempt.units, attempt.states
    for at in reversed(range(attempt.fixed, len(states))):
        for move in dict.fromkeys(filter(None, _moves(closer, *states[at], variety))):
            state = None if [move] == units[at : at + 1] else _after(closer, states[at], [move])
            if state and (rest := closer.closing(state[0])) is not None:
                yield _attempt(closer, units[:at], states[: at + 1], move + rest, at + 1)


def _moves(
    closer: Closer, position: Position, memory: Memory | None, variety: int
) -> Iterator[str]:
    """Texts that may come next. Those that cannot are told by their having no closing."""
    _, frame, phase, detail, _ = position
    if phase == STRING or phase == KEY:
        lexer = frame.lexer if phase == KEY else frame.choices.lexer
        words = [] if detail[1] is None else lexer.starting_with(detail[1], 500)
        yield from (spell(word[len(detail[1]) :])[1:] for word in sorted(words, key=len))
        yield from (spell(character)[1:-1] for character in _next_characters(detail[2], variety))
    elif phase == BARE:
        for shape in guard.checked_steps(position) if memory else ():
            assert memory
            yield (multiple_starting(shape, memory.begun) or "")[len(memory.begun) :]
        yield from _next_characters(detail, variety)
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
    yield from _next_characters(choices.bare_start, _MANY)
    yield from '"' * bool(choices.listed or choices.shapes)
    yield from ("[" if hasattr(plan, "items") else "{" for plan in choices.containers)


def _next_characters(states: Iterable[Expr], variety: int) -> Iterator[str]:
    for state in states:
        for members in SHARED.edges(state).values():
            plain = (c for c in PREFERRED if charset.contains(members, ord(c)))
            codes = (code for low, high in charset.ranges(members) for code in range(low, high + 1))
            yield from islice(chain(plain, map(chr, codes)), variety)
