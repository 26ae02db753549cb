"""Change a closing until the guard lets it through, and the tokens that are left can spell it."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..backend import MatcherError
from ..cursor import guard
from ..cursor.cursor import Position
from ..cursor.guard import Memory, Violation
from ..cursor.script import CONTROL, UNIT
from .closer import Closer
from .moves import FEW, MANY, moves

#: How many changes are tried at each stage of one objection.
_PATIENCE = 400
#: Most objections are to a short value, so the last few units are changed first.
_NEARBY = 2

#: It has an item for each change that may still be tried.
Effort = Iterator[int]
_State = tuple[Position, Memory | None]


class _Attempt(NamedTuple):
    #: The units that got through, and the state before each and after the last.
    units: list[str]
    states: list[_State]
    #: How much of the text it did not reach; 0 only if it passed.
    left: int
    #: No unit before this one is to be changed.
    fixed: int


class Repair:
    """`spellable(text)` is how many of its characters can be spelled."""

    def __init__(
        self, closer: Closer, effort: Effort, spellable: Callable[[str], int] = len
    ) -> None:
        self._closer, self._effort, self._spellable = closer, effort, spellable

    def closing(self, position: Position, memory: Memory | None) -> str | None:
        """As `Closer.closing`, for one request."""
        text, start = self._closer.closing(position), ((*position[:4], b""), memory)
        if text is None or (
            self._spellable(text) == len(text) and self._after(start, [*CONTROL.split(text), ""])
        ):
            return text
        best = self._attempt([], [start], text, int(bool(position[4])))
        while best.left:
            for reach, variety in _stages(best):
                stuck = best._replace(fixed=max(reach, best.fixed))
                if better := self._past_the_objection(stuck, variety):
                    best = better._replace(fixed=best.fixed)
                    break
            else:
                return None
        return "".join(best.units)

    def _past_the_objection(self, stuck: _Attempt, variety: int) -> _Attempt | None:
        """By as few changes as will do."""
        queue, tries = deque([stuck]), 0
        while queue:
            for attempt in self._variations(queue.popleft(), variety):
                if attempt.left < stuck.left:
                    return attempt
                queue.append(attempt)
                if (tries := tries + 1) > _PATIENCE or next(self._effort, None) is None:
                    return None
        return None

    def _variations(self, attempt: _Attempt, variety: int) -> Iterator[_Attempt]:
        """One other move, at the objection or before it, and then the shortest way on."""
        units, states = attempt.units, attempt.states
        places = range(len(states) - 1, attempt.fixed - 1, -1)
        for is_fresh in (True, False):
            for at in places:
                for move in moves(self._closer.cursor, *states[at], variety, is_fresh):
                    state = [move] != units[at : at + 1] and self._after(states[at], [move])
                    if state and (rest := self._closer.closing(state[0])) is not None:
                        yield self._attempt(units[:at], states[: at + 1], move + rest, at + 1)

    def _attempt(self, units: list[str], states: list[_State], text: str, fixed: int) -> _Attempt:
        before = "" if self._spellable is len else "".join(units)
        end = self._spellable(before + text) - len(before)
        for found in UNIT.finditer(text):
            state = found.end() <= end and self._after(states[-1], CONTROL.split(found[0]))
            if not state:
                return _Attempt(units, states, 1 + len(text) - found.start(), fixed)
            units.append(found[0])
            states.append(state)
        return _Attempt(units, states, int(not self._after(states[-1], ["", ""])), fixed)

    def _after(self, state: _State, parts: list[str]) -> _State | None:
        """`parts` are texts and control ids by turns. An empty id is the end of the output."""
        (position, memory), cursor = state, self._closer.cursor
        try:
            for index, part in enumerate(parts):
                if index % 2 == 0:
                    position, events = cursor.after_json(position, part)
                elif part:
                    position, events = cursor.after_control(position, int(part))
                else:
                    position, events = cursor.at_end(position)
                memory = guard.remember(memory, events)
        except (Violation, MatcherError, RecursionError):
            return None
        return position, memory


def _stages(attempt: _Attempt) -> Iterator[tuple[int, int]]:
    """From which unit on to make changes, and how many characters of each set to try."""
    yield len(attempt.units) - _NEARBY, MANY
    # Then all of the container that the objection is in, and then everything.
    stacks = [position[0] for position, _ in attempt.states]
    outer = stacks[-1] and stacks[-1][1]
    if start := next((at for at in reversed(range(len(stacks))) if stacks[at] is outer), 0):
        yield start, FEW
    yield 0, FEW
