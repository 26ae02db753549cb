"""The guard: what must be remembered of an output, and whether a token breaks a rule by it.

It enforces what no grammar can: that no key repeats, that items differ, and the checks that
lowering left. Its memory is kept apart from the position, so that requests still share masks.
"""

import json
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from ..schema.validation import holds, identity
from .cursor import (
    KEY_END,
    KEY_PART,
    POP,
    PUSH,
    SOURCE,
    VALUE_START,
    Event,
)
from .frames import Outcome, Slot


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
        return text_since(self.source, self.starts[0])


def text_since(source: Any, start: Any) -> str:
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
                value = json.loads(text_since(source, start))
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
