"""What of a position can bear on its mask.

A token is short. From inside a value it can see that the object may close or go on, but hardly
ever which key comes next. Positions that differ only in what no token can see share one mask, and
where what is left names no part of a schema, they share it across schemas.
"""

from collections.abc import Hashable
from typing import Any

from ..schema.plan import ArrayPlan, ObjectPlan, Value
from ..schema.strings import spell
from .cursor import AFTER_VALUE, BARE, BEFORE_COLON, BEFORE_VALUE, KEY, STRING, TEXT, Position
from .frames import Container, Slot, Thread
from .suspects import TokenIndex

#: A key for the mask, and whether it holds for every schema.
Signature = tuple[Hashable, bool]

_MAX_PORTABLE_STRINGS = 32


class Signatures:
    """For one constraint."""

    def __init__(self, index: TokenIndex) -> None:
        self._index = index
        self._visible: dict[ObjectPlan, bool] = {}

    def of(self, position: Position) -> Signature:
        stack, frame, phase, detail, pending = position
        if phase == TEXT:
            return position, False
        if phase == STRING or phase == KEY:
            lexer = frame.lexer if phase == KEY else frame.choices.lexer
            detail = lexer.same_mask(detail, self._index.reach)
        if phase == STRING or phase == BARE:
            top, portable = self._slot(frame, phase)
        elif phase == BEFORE_COLON or phase == BEFORE_VALUE:
            top, portable = self._slot(frame, BEFORE_VALUE)
        elif phase == AFTER_VALUE:
            top, portable = _joined([self._thread(thread) for thread in frame.threads])
        elif phase == KEY and detail[1] and len(frame.threads) == 1:
            top, portable = self._rest_of_key(frame, detail[1]), False
        else:
            top, portable = frame, False
        key = [phase, detail, pending, top]
        while stack:
            slot, stack = stack
            part, is_portable = self._slot(slot, AFTER_VALUE)
            key.append(part)
            portable = portable and is_portable
        return tuple(key), portable

    def _slot(self, slot: Slot, phase: int) -> Signature:
        signature: Signature | None = slot.memo.get(-phase)
        if signature is None:
            parts: list[Signature] = []
            for way, (value, then) in enumerate(slot.ways):
                if phase != AFTER_VALUE:
                    parts.append(_value(value, phase))
                elif len(slot.ways) > 1:
                    parts.append((value, False))
                if slot.is_root:
                    after = slot.after(1 << way)
                    parts.append(((after, then.plan.whitespace), after.regular))
                else:
                    parts.append(self._thread(then))
            signature = slot.memo[-phase] = _joined(parts)
        return signature

    def _thread(self, thread: Thread) -> Signature:
        plan, state = thread
        return self._array(plan, state) if type(plan) is ArrayPlan else self._object(plan, state)

    def _array(self, plan: ArrayPlan, state: tuple[int, ...]) -> Signature:
        settled = not plan.contains and state[0] >= max(plan.least, len(plan.items) - 1)
        if not settled or (plan.most is not None and plan.most - state[0] <= self._index.commas):
            return (plan, state), False
        return _joined(
            [("[", True), *(_value(item.value, BEFORE_VALUE) for item in plan.items[-1])]
        )

    def _object(self, plan: ObjectPlan, state: Any) -> Signature:
        if plan not in self._visible:
            counts = plan.least or plan.most is not None or plan.most_extras
            starts = (spell(name).encode(errors="replace")[1] for name in plan.reserved)
            self._visible[plan] = bool(counts) or not self._index.key_starts.isdisjoint(starts)
        if self._visible[plan]:
            return (plan, state), False
        is_open = bool(plan.extras) and plan.after_extra(state) is not None
        goes_on = is_open or plan.has_members_left(state)
        if is_open and self._index.sees_values:
            return (plan, goes_on), False
        keys = tuple([extra.keys for extra in plan.extras]) if is_open else ()
        return (plan.can_close(state), goes_on, keys), True

    def _rest_of_key(self, frame: Container, begun: str) -> Hashable:
        ((plan, state),) = frame.threads
        names = (name for name in plan.reserved if name.startswith(begun))
        steps = (plan.after_member(state, name) for name in names)
        extra = plan.after_extra(state)
        ends = [step and self._object(plan, step[1])[0] for step in steps]
        return plan, extra and self._object(plan, extra)[0], *ends


def _value(value: Value, phase: int) -> Signature:
    strings = () if phase == BARE else tuple(value.strings)
    bare = () if phase == STRING else tuple([part.language for part in value.bare])
    if (phase == BEFORE_VALUE and value.containers) or any(
        string.values and len(string.values) > _MAX_PORTABLE_STRINGS for string in strings
    ):
        return value, False
    return (strings, bare), True


def _joined(parts: list[Signature]) -> Signature:
    return tuple([key for key, _ in parts]), all([portable for _, portable in parts])  # noqa: C419
