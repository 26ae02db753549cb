"""See ahead to where the guard would leave no way on, so that an output is not led there."""

import json
from typing import Any

from ..language.automaton import SHARED
from ..language.expr import NOTHING
from ..schema.numbers import multiple_starting
from ..schema.validation import identity
from .cursor import (
    AFTER_COMMA,
    AFTER_VALUE,
    BARE,
    BEFORE_VALUE,
    KEY,
    OPENED,
    STRING,
    TEXT,
    Position,
)
from .frames import Container
from .guard import Memory, text_since

FAR, INSIDE, AT = range(3)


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
        found = frame.lexer.endings(detail)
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
            begun = "".join(text_since(memory.source, starts[0]).split())
            return begun in "".join(text_since(starts[0], None).split())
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
