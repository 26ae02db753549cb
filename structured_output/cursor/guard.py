"""The guard: what must be remembered of an output, and whether a token breaks a rule by it.

It enforces what no grammar can: that no key repeats, that items differ, and the checks that
lowering left. Its memory is kept apart from the position, so that requests still share masks.
"""

import json
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from ..language.automaton import SHARED
from ..language.expr import NOTHING
from ..schema.numbers import multiple_starting
from ..schema.validation import holds, identity
from .cursor import (
    AFTER_COMMA,
    AFTER_VALUE,
    BARE,
    BEFORE_VALUE,
    KEY,
    KEY_END,
    KEY_PART,
    OPENED,
    POP,
    PUSH,
    SOURCE,
    STRING,
    TEXT,
    VALUE_START,
    Event,
    Position,
)
from .frames import Container, Outcome, Slot

FAR, INSIDE, AT = range(3)


class Seen(NamedTuple):
    """The keys or the items of one open container.

    Every point of an output keeps its own, so the newest are held apart to keep copies small.
    """

    outer: "Seen | None"
    #: Some key, here or further out, has few enough extensions for them all to get used.
    tight: bool
    settled: frozenset[Hashable] = frozenset()
    recent: frozenset[Hashable] = frozenset()

    def has(self, value: Hashable) -> bool:
        return value in self.recent or value in self.settled

    def strings_starting(self, begun: str) -> Iterator[str]:
        values = chain(self.settled, self.recent)
        return (value for value in values if type(value) is str and value.startswith(begun))

    def adding(self, value: Hashable, tight: bool) -> "Seen":
        if self.has(value):
            raise Violation
        settled, recent = self.settled, self.recent | {value}
        if len(recent) ** 2 > 64 + len(settled):
            settled, recent = settled | recent, frozenset()
        return Seen(self.outer, self.tight or tight, settled, recent)


class Memory(NamedTuple):
    seen: Seen | None = None
    key: str = ""
    #: As nested pairs, newest first: the document's pieces, and the last piece before each of its
    #: open checked values.
    source: Any = None
    starts: Any = None
    #: A check ruled out a reading that the grammar still follows, so the whole must be checked.
    doubt: bool = False

    @property
    def is_tight(self) -> bool:
        return self.seen is not None and self.seen.tight

    @property
    def begun(self) -> str:
        """The text so far of the innermost checked value."""
        return _text_since(self.source, self.starts[0])


def _text_since(source: Any, start: Any) -> str:
    pieces = []
    while source is not start:
        piece, source = source
        pieces.append(piece)
    return "".join(reversed(pieces))


class Violation(Exception):
    """The token would break the constraint."""


_BLANK = Memory()


def remember(memory: Memory | None, events: Iterable[Event]) -> Memory | None:
    """The memory after a token's events; `None` if there is nothing to keep. Raises `Violation`."""
    seen: Any
    seen, key, source, starts, doubt = memory or _BLANK
    for event in events:
        kind = event[0]
        if kind == SOURCE:
            source = event[1], source
        elif kind == KEY_PART:
            key += event[1]
        elif kind == KEY_END:
            seen, key = seen.adding(key + event[1], event[2]), ""
        elif kind == PUSH:
            seen = Seen(seen, bool(seen and seen.tight))
        elif kind == POP:
            seen = seen.outer
        elif kind == VALUE_START:
            starts = source, starts
        else:
            slot, outcomes, bits = event[1:]
            start, starts = starts
            if slot.distinct or (doubt and slot.is_root) or any(checks for checks, _ in outcomes):
                value = json.loads(_text_since(source, start))
                seen = seen.adding(identity(value), False) if slot.distinct else seen
                doubt = _check(slot, outcomes, bits, value, doubt)
            if slot.is_root:
                source, doubt = None, False
    return Memory(seen, key, source, starts, doubt) if seen or key or starts else None


def _check(slot: Slot, outcomes: list[Outcome], bits: int, value: Any, doubt: bool) -> bool:
    passing = 0
    for checks, ways in outcomes:
        passing |= ways if all(holds(check, value) for check in checks) else 0
    if not passing:
        raise Violation
    doubt = doubt or slot.after(passing) is not slot.after(bits)
    if doubt and slot.is_root:
        roots = (root for way, (root, _) in enumerate(slot.ways) if bits >> way & 1)
        if not all(holds(root.formula, value) for root in roots):
            raise Violation
    return doubt


def endings(position: Position) -> list[str] | None:
    """All the ways to finish a key or a distinct item, if the position is in one with few."""
    _, frame, phase, detail, pending = position
    found: list[str] | None = None
    if phase == KEY and frame.remembers:
        found = frame.lexer.endings(detail)
        if found and detail[1] is not None:
            # The lexer also knows names whose turn has passed.
            feed = frame.lexer.feed
            found = [rest for rest in found if frame.after_key(feed(detail, rest))[0].ways]
    elif phase == STRING and frame.distinct:
        found = frame.choices.lexer.endings(detail)
    elif phase == BARE and frame.distinct:
        each = [SHARED.few_texts(state) for state in detail]
        found = None if None in each else [text for texts in each for text in texts or ()]
    if found and pending:
        found = [
            r for r in found if json.dumps(r, ensure_ascii=False)[1:].encode().startswith(pending)
        ]
    return found or None


def is_exhausted(position: Position, rests: list[str], memory: Memory) -> bool:
    """Whether each of the position's `endings` would make a repeat, which is a dead end."""
    _, _, phase, detail, _ = position
    if not memory.seen:
        return False
    used = memory.seen.has
    if phase == KEY:
        return all(used(memory.key + (detail[1] or "") + rest) for rest in rests)
    if phase == STRING:
        begun = json.loads(memory.begun + '"')
        return all(used(begun + rest) for rest in rests)
    return all(used(identity(json.loads(memory.begun + rest))) for rest in rests)


def may_repeat_a_container(position: Position, memory: Memory | None) -> bool:
    """Whether an array or an object that must be new has so far been written like an earlier one.

    The guard would refuse only its closing bracket, when it may be too late for anything else.
    """
    if memory is None or memory.starts is None:
        return False
    (stack, frame, phase, _, _), starts = position, memory.starts
    if isinstance(frame, Container) and frame.distinct and phase == AFTER_VALUE:
        return bool(frame.next_item().choices.containers)  # There may be none left.
    if (phase == STRING or phase == BARE) and (frame.is_root or frame.is_checked):
        starts = starts[1]
    while stack:
        slot, stack = stack
        if slot.distinct:
            begun = "".join(_text_since(memory.source, starts[0]).split())
            return begun in "".join(_text_since(starts[0], None).split())
        if slot.is_checked:
            starts = starts[1]
    return False


def checked_steps(position: Position) -> list[Any]:
    """The shapes of a number that is under way, if each has a `multipleOf` left to the guard."""
    _, frame, phase, detail, _ = position
    if phase != BARE or not frame.choices.has_checks:
        return []
    live = [
        c for (c, _), state in zip(frame.choices.bare, detail, strict=True) if state is not NOTHING
    ]
    return [checks[0].shapes[0] for checks in live] if all(live) else []


def misses_every_multiple(position: Position, memory: Memory) -> bool:
    shapes = checked_steps(position)
    return bool(shapes) and all(multiple_starting(s, memory.begun) is None for s in shapes)


def distance(position: Position, memory: Memory | None) -> int:
    """How much of the vocabulary can end, from here, something that the guard watches."""
    stack, frame, phase, _, _ = position
    if phase == TEXT:
        return AT
    if frame.distinct or (memory and memory.is_tight):
        return AT
    if phase in (BARE, BEFORE_VALUE):
        slot = frame
    else:
        slot = frame.next_item() if phase in (OPENED, AFTER_COMMA) and not frame.lexer else None
    if slot and any(checks for checks, _ in slot.choices.bare):
        return AT
    while stack:
        slot, stack = stack
        if slot.is_checked:
            return INSIDE
    return INSIDE if memory and memory.doubt else FAR
