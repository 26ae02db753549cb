"""The guard: what must be remembered of an output, and whether a token breaks a rule by it.

It enforces what no grammar can: that no key repeats, that items differ, and the checks that
lowering left. Its memory is kept apart from the position, so that requests still share masks.
"""

import json
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from ..language.automaton import SHARED
from ..schema.validation import holds, identity
from .cursor import (
    BARE,
    KEY,
    KEY_END,
    KEY_PART,
    POP,
    PUSH,
    SOURCE,
    STRING,
    VALUE_START,
    Event,
    Position,
)
from .frames import Outcome, Slot


class Seen(NamedTuple):
    """The keys or the items of one open container."""

    values: frozenset[Hashable]
    outer: "Seen | None"
    #: Some key, here or further out, has few enough extensions for them all to get used.
    tight: bool


class Memory(NamedTuple):
    seen: Seen | None = None
    key: str = ""
    #: The document so far, and where its open checked values start, as nested pairs.
    source: str = ""
    starts: Any = None
    #: A check ruled out a reading that the grammar still follows, so the whole must be checked.
    doubt: bool = False

    @property
    def is_tight(self) -> bool:
        return self.seen is not None and self.seen.tight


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
            source += event[1]
        elif kind == KEY_PART:
            key += event[1]
        elif kind == KEY_END:
            seen, key = _with(seen, key + event[1], event[2]), ""
        elif kind == PUSH:
            seen = Seen(frozenset(), seen, bool(seen and seen.tight))
        elif kind == POP:
            seen = seen.outer
        elif kind == VALUE_START:
            starts = len(source), starts
        else:
            slot, outcomes, bits = event[1:]
            start, starts = starts
            if slot.distinct or (doubt and slot.is_root) or any(checks for checks, _ in outcomes):
                value = json.loads(source[start:])
                seen = _with(seen, identity(value), False) if slot.distinct else seen
                doubt = _check(slot, outcomes, bits, value, doubt)
            if slot.is_root:
                source, doubt = "", False
    return Memory(seen, key, source, starts, doubt) if seen or key or starts else None


def _with(seen: Seen, value: Hashable, tight: bool) -> Seen:
    if value in seen.values:
        raise Violation
    return Seen(seen.values | {value}, seen.outer, seen.tight or tight)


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
    assert memory.seen
    used = memory.seen.values
    if phase == KEY:
        return all(memory.key + (detail[1] or "") + rest in used for rest in rests)
    begun = memory.source[memory.starts[0] :]
    if phase == STRING:
        begun = json.loads(begun + '"')
        return all(begun + rest in used for rest in rests)
    return all(identity(json.loads(begun + rest)) in used for rest in rests)
