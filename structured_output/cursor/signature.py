"""What of a position can bear on its mask.

A token is short. From inside a value it can see that the object may close or go on, but hardly
ever which key comes next. Positions that differ only in what no token can see share one mask, and
where what is left names no part of a schema, they share it across schemas.
"""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any

from ..language.expr import Island, Seq
from ..schema.plan import ArrayPlan, ObjectPlan, Value
from ..schema.shapes import String
from ..schema.strings import spell
from .cursor import (
    AFTER_VALUE,
    BARE,
    BEFORE_COLON,
    BEFORE_VALUE,
    KEY,
    STRING,
    TEXT,
    Position,
)
from .frames import Container, Frames, Slot, Thread
from .token_index import Sight, TokenIndex

#: A key; whether it holds for every schema; and whether a token can get past the end of the
#: container that it describes.
Signature = tuple[Hashable, bool, bool]

_MAX_PORTABLE_STRINGS = 32
_MAX_NAMES = 200
_ANY_KEY = (String(),)


class Signatures:
    """For one constraint."""

    def __init__(self, index: TokenIndex, frames: Frames) -> None:
        self._index, self._frames = index, frames
        self._objects: dict[ObjectPlan, tuple[bool, tuple[String, ...]]] = {}
        self._values: dict[tuple[Value, int], Signature] = {}

    def of(self, position: Position) -> tuple[Hashable, bool]:
        stack, frame, phase, detail, pending = position
        if phase == TEXT:
            return self._text(position)
        found = None
        if phase == STRING or phase == BARE:
            found = self._slot(frame, phase)
            if phase == STRING:
                detail = frame.lexer.same_mask(detail, self._index.reach)
        elif phase == BEFORE_COLON or phase == BEFORE_VALUE:
            found = self._slot(frame, BEFORE_VALUE)
        elif phase == AFTER_VALUE or not frame.lexer:
            found = _joined([self._thread(thread) for thread in frame.threads])
        elif phase != KEY:
            found = self._keys(frame, "", self._index.before_a_string)
        elif not pending and (found := self._keys(frame, detail[1], self._index.in_a_string)):
            detail = None
        else:
            detail = frame.lexer.same_mask(detail, self._index.reach)
        top, portable, reaches_out = found or (frame, False, True)
        key, inner = [phase, detail, pending, top], frame
        while stack:
            slot, stack = stack
            if reaches_out:
                part, is_portable, reaches_out = self._slot(slot, AFTER_VALUE)
                key.append(part)
                portable = portable and is_portable
                if len(slot.ways) > 1:
                    key.append(_plans(inner))  # They decide which of the ways goes on.
            inner = slot
        return (*key, inner.ways[0][1].plan.whitespace), portable

    def _text(self, position: Position) -> tuple[Hashable, bool]:
        state = position[1]
        *before, last = state.items if type(state) is Seq else [state]
        if type(last) is Island and all(part.regular for part in before):
            key, portable, _ = self._slot(self._frames.root_slot(last), BEFORE_VALUE)
            return (*before, position[4], key, last.plan.whitespace), portable
        return position, state.regular

    def _slot(self, slot: Slot, phase: int) -> Signature:
        signature: Signature | None = slot.memo.get(-phase)
        if signature is None:
            parts: list[Signature] = []
            for way, (value, then) in enumerate(slot.ways):
                if phase == BEFORE_VALUE:
                    parts.append(self._value(value, self._index.brackets))
                elif phase != AFTER_VALUE:
                    parts.append(_scalars(value, phase))
                elif len(slot.ways) > 1:
                    parts.append((value, False, False))
                if slot.is_root:
                    after = slot.after(1 << way)
                    parts.append((after, after.regular, False))
                else:
                    parts.append(self._thread(then))
            signature = slot.memo[-phase] = _joined(parts)
        return signature

    def _value(self, value: Value, depth: int) -> Signature:
        """From before it, for tokens that open at most `depth` more brackets."""
        signature = self._values.get((value, depth))
        if signature is None:
            inside = [self._thread((p, p.start), depth - 1) for p in value.containers if depth]
            key, portable, _ = _joined([_scalars(value, BEFORE_VALUE), *inside])
            signature = self._values[value, depth] = key if portable else value, portable, False
        return signature

    def _thread(self, thread: Thread, depth: int | None = None) -> Signature:
        plan, state = thread
        if type(plan) is ObjectPlan:
            return self._object(plan, state)
        return self._array(plan, state, self._index.brackets if depth is None else depth)

    def _array(self, plan: ArrayPlan, state: tuple[int, ...], depth: int) -> Signature:
        if plan.contains:
            return (plan, state), False, True
        count, ahead = state[0], self._index.commas + 2
        room = ahead if plan.most is None else min(plan.most - count, ahead)
        parts: list[Signature] = [((min(max(plan.least - count, 0), ahead), room), True, True)]
        for kinds in plan.items[count : count + ahead] or plan.items[-1:]:
            parts.append(_joined([self._value(item.value, depth) for item in kinds]))
        return _joined(parts)

    def _object(self, plan: ObjectPlan, state: Any) -> Signature:
        is_visible, keys = self._traits(plan)
        if is_visible:
            return (plan, state), False, True
        is_open = bool(keys) and plan.after_extra(state) is not None
        goes_on, can_close = is_open or plan.has_members_left(state), plan.can_close(state)
        if is_open and self._index.sees_values:
            return (plan, goes_on), False, True
        return (can_close, goes_on, keys if is_open else ()), True, can_close

    def _traits(self, plan: ObjectPlan) -> tuple[bool, tuple[String, ...]]:
        """Whether a token from outside a key can tell more than that one may come; the extras."""
        traits = self._objects.get(plan)
        if traits is None:
            starts = (spell(name).encode(errors="replace")[1] for name in plan.reserved)
            is_visible = plan.is_counted or not self._index.key_starts.isdisjoint(starts)
            traits = self._objects[plan] = is_visible, tuple([e.keys for e in plan.extras])
        return traits

    def _keys(self, frame: Container, begun: str | None, sight: Sight) -> Signature | None:
        """Of the names that start with `begun`, only what some token spells."""
        assert frame.lexer
        plan, state = frame.threads[0]
        classes = self._traits(plan)[1]
        if frame.threads[1:] or plan.is_counted or (classes and classes != _ANY_KEY):
            return None
        names = () if begun is None else frame.lexer.starting_with(begun, _MAX_NAMES + 1)
        if len(names) > _MAX_NAMES:
            return None
        extra = plan.after_extra(state) if classes else None
        can_close = sight is self._index.before_a_string and plan.can_close(state)
        parts: list[Signature] = [(can_close, True, can_close)]
        if extra:
            parts += [self._member(plan.extras[0].value, (plan, extra))]
        starts: set[bytes] = set()
        for name in names:
            rest = spell(name[len(begun or "") :])[1:].encode(errors="replace")
            ends = rest in sight.up_to_a_quote
            step = plan.after_member(state, name) if ends or not extra else None
            if step and not extra:
                starts.update(sight.starts_of(rest))
            if ends and (step or extra):
                member = self._member(step[0], (plan, step[1])) if step else (None, True, False)
                parts += [(rest, True, False), member]
        key, portable, reaches_out = _joined(parts)
        return (key, None if extra else frozenset(starts)), portable, reaches_out

    def _member(self, value: Value, then: Thread) -> Signature:
        return _joined([self._value(value, self._index.brackets), self._object(*then)])


def _scalars(value: Value, phase: int) -> Signature:
    strings = () if phase == BARE else tuple(value.strings)
    bare = () if phase == STRING else tuple([part.language for part in value.bare])
    if any(string.values and len(string.values) > _MAX_PORTABLE_STRINGS for string in strings):
        return value, False, False
    return (strings, bare), True, False


def _plans(frame: Slot | Container) -> Hashable:
    threads = frame.threads if isinstance(frame, Container) else [then for _, then in frame.ways]
    return tuple([plan for plan, _ in threads])


def _joined(parts: Iterable[Signature]) -> Signature:
    keys, portable, reaches_out = [], True, False
    for key, is_portable, reaches in parts:
        keys.append(key)
        portable, reaches_out = portable and is_portable, reaches_out or reaches
    return _shared(tuple(keys)) if portable else tuple(keys), portable, reaches_out


@lru_cache(maxsize=8192)
def _shared(key: Hashable) -> Hashable:
    """One object for equal keys, of a type that remembers its hash."""
    return frozenset([key])
