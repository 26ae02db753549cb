"""Texts that may come next at a position. Those that cannot are told by having no closing."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ..cursor.cursor import (
    AFTER_COMMA,
    AFTER_VALUE,
    BARE,
    BEFORE_VALUE,
    KEY,
    OPENED,
    STRING,
    TEXT,
    Cursor,
    Position,
)
from ..cursor.foresight import checked_steps
from ..cursor.frames import Slot
from ..cursor.guard import Memory
from ..language import charset
from ..language.automaton import SHARED
from ..language.expr import Expr, Island
from ..schema.numbers import multiple_starting
from ..schema.plan import ArrayPlan
from ..schema.strings import spell
from .texts import PREFERRED

#: How many characters of a set to offer.
MANY, FEW = 62, 2

_MAX_WORDS = 500


def moves(
    cursor: Cursor, position: Position, memory: Memory | None, variety: int, fresh: bool
) -> Iterable[str]:
    """With `fresh`, only a few that are made to satisfy the guard at once."""
    found = _fresh(position, memory) if fresh else _plain(cursor, position, variety)
    return dict.fromkeys(filter(None, found))


def _fresh(position: Position, memory: Memory | None) -> Iterator[str]:
    _, frame, phase, detail, _ = position
    if memory is None:
        return
    for shape in checked_steps(position):
        yield (multiple_starting(shape, memory.begun) or "")[len(memory.begun) :]
    # A value that spells how many came before it is seldom one of them.
    count = len(memory.seen.settled) + len(memory.seen.recent) if memory.seen else 0
    if (phase == STRING or phase == KEY) and count and not detail[0] and not detail[1]:
        yield PREFERRED[count % 52] + PREFERRED[count // 52 % 52] * (count >= 52)
    elif phase == AFTER_COMMA and not frame.lexer:
        numbers = frame.next_item().choices.bare_start
        yield from (str(count) for state in numbers if SHARED.matches(state, str(count)))


def _plain(cursor: Cursor, position: Position, variety: int) -> Iterator[str]:
    _, frame, phase, detail, _ = position
    if phase == STRING or phase == KEY:
        words = [] if detail[1] is None else frame.lexer.starting_with(detail[1], _MAX_WORDS)
        yield from (spell(word[len(detail[1]) :])[1:] for word in sorted(words, key=len))
        yield from (spell(character)[1:-1] for character in _characters(detail[2], variety))
    elif phase == BARE:
        yield from _characters(detail, variety)
        yield "," * (not frame.is_root and any(state.nullable for state in detail))
    elif phase == AFTER_VALUE:
        yield ","
    elif phase == BEFORE_VALUE:
        yield from _starts(frame)
    elif phase == TEXT:
        for members in cursor.frames.automaton.edges(frame).values():
            yield from _some_of(members, variety)
        if any(isinstance(symbol, Island) for symbol in cursor.frames.automaton.symbols(frame)):
            yield from _starts(cursor.frames.root_slot(frame))
    elif phase == OPENED or phase == AFTER_COMMA:
        yield from '"' if frame.lexer else _starts(frame.next_item())


def _starts(slot: Slot) -> Iterator[str]:
    choices = slot.choices
    yield from _characters(choices.bare_start, MANY)
    yield '"' * bool(choices.listed or choices.shapes)
    yield from ("[" if isinstance(plan, ArrayPlan) else "{" for plan in choices.containers)


def _characters(states: Iterable[Expr], variety: int) -> Iterator[str]:
    for state in states:
        for members in SHARED.edges(state).values():
            yield from _some_of(members, variety)


def _some_of(members: charset.CharSet, count: int) -> Iterator[str]:
    plain = (c for c in PREFERRED if charset.contains(members, ord(c)))
    codes = (code for low, high in charset.ranges(members) for code in range(low, high + 1))
    return islice(chain(plain, map(chr, codes)), count)
