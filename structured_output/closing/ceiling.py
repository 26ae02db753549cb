"""A quick bound on what closing can cost after any one token, so that far from the end of a
budget nothing more has to be worked out."""

from functools import lru_cache

from ..cursor.cursor import TEXT, Position
from ..cursor.frames import Slot
from ..cursor.script import to_bytes
from ..language.automaton import SHARED, TooManyStatesError
from ..language.expr import EMPTY, Alt, Chars, Expr, Island, Lexeme, Repeat, Seq, Text, Token
from ..schema.plan import ArrayPlan, ObjectPlan, Value
from ..schema.shapes import String
from ..schema.strings import spell
from .closer import Closer
from .spelling import Speller
from .texts import pick, shortest_text, shortest_within

_ESCAPE_BYTES = 12
_MAX_STATES = 300
_UNEXPLORED_BYTES = 200
#: What the guard may add to any closing: a few characters that make a key or an item new.
BASE_MARGIN = 8
#: What it takes to make a free string or number differ from many others.
_DISTINCTION = 3


class Ceilings:
    """Sizes are in tokens, or in bytes where that is simpler: a byte is at most one token."""

    def __init__(self, closer: Closer, speller: Speller, brackets: int) -> None:
        self._closer, self._values, self._count = closer, closer.values, speller.count
        self._depth = brackets + 1
        self._shells: dict[Value, int] = {}
        self._insides: dict[tuple[Value, int], int] = {}
        self._around = self._text(closer.cursor.start[1], {})

    def of(self, position: Position) -> int:
        stack, frame, phase, _, _ = position
        if phase == TEXT:
            return self._around + _ESCAPE_BYTES
        worst, slot = 0, frame
        if isinstance(frame, Slot):
            worst = max([self._inside(value, self._depth) for value, _ in frame.ways], default=0)
        while stack:
            slot, stack = stack
            inner = worst
            for value, _ in slot.ways:
                worst = max(worst, inner + self._shell(value), self._inside(value, self._depth))
        is_last = len(slot.ways) == 1 and slot.after(1) is EMPTY
        return worst + _ESCAPE_BYTES + (0 if is_last else self._around)

    def guard_margin(self) -> tuple[int, int]:
        """What the guard may add to a closing, beyond `BASE_MARGIN`, and for how many values that
        must differ."""
        worst = total = count = 0
        documents = self._closer.documents
        for value in (value for document in documents for value in document.plan.values):
            if any(part.checks for part in value.bare):
                worst = max(worst, self._inside(value, 0))
            for plan in value.containers:
                is_unique = isinstance(plan, ArrayPlan) and plan.unique
                if is_unique or (isinstance(plan, ObjectPlan) and plan.extras and plan.least):
                    parts = [part for _, part in _parts(plan)] if is_unique else []
                    item = max((self._inside(part, 2) for part in parts), default=1)
                    is_listed = any(p.containers or any(s.values for s in p.strings) for p in parts)
                    worst, count = max(worst, item), count + max(plan.least - 1, 0)
                    total += max(plan.least - 1, 0) * (item if is_listed else _DISTINCTION)
                if len(plan.checks) > is_unique:
                    worst = max(worst, 2 * self._inside(value, 2))
        return worst + total, count

    def _text(self, node: Expr, known: dict[Expr, int]) -> int:
        if node.regular:
            return _reach(node)
        if node not in known:
            parts = (
                [] if isinstance(node, Island) else [self._text(c, known) for c in node.children]
            )
            rest = self._closer.text(node) or ""
            match node:
                case Island():
                    known[node] = self._inside(node.plan.root, self._depth)
                case Token():
                    known[node] = 1
                case Alt() | Lexeme():
                    known[node] = max(parts)
                case _:
                    known[node] = max(parts) + len(to_bytes(rest))
        return known[node]

    def _inside(self, value: Value, depth: int) -> int:
        """To finish a value from anywhere in it, at most `depth` containers down."""
        size = self._insides.get((value, depth))
        if size is None:
            sizes = [self._values.size(value), *map(_string, value.strings)]
            sizes += [_reach(part.language) for part in value.bare]
            for plan in value.containers if depth else ():
                parts = [key + self._inside(part, depth - 1) for key, part in _parts(plan)]
                sizes.append(self._shell(value) + max(parts, default=0))
            size = self._insides[value, depth] = max(sizes)
        return size

    def _shell(self, value: Value) -> int:
        """To close one of its containers from after any item or member."""
        size = self._shells.get(value)
        if size is None:
            size = self._shells[value] = 2 + max(
                map(self._longest_tail, value.containers), default=0
            )
        return size

    def _longest_tail(self, plan: ArrayPlan | ObjectPlan) -> int:
        size = self._count(self._values.tail(plan, plan.start) or "")
        # Where a count can be met in several ways, the cheap ones may have been passed up.
        if isinstance(plan, ObjectPlan):
            free = plan.least
        else:
            free = plan.contains and plan.least + len(plan.items) + sum(
                c.least for c in plan.contains
            )  # type: ignore[assignment]
        if free:
            size += free * max(
                (key + self._values.size(part) for key, part in _parts(plan)), default=0
            )
        return size


def _parts(plan: ArrayPlan | ObjectPlan) -> list[tuple[int, Value]]:
    """Each value that a container can hold, with the size of what leads up to it."""
    if isinstance(plan, ArrayPlan):
        return [(1, kind.value) for kinds in plan.items for kind in kinds]
    members = [(_size(name) + 4, value) for name, value, _ in plan.members]
    return members + [(_string(keys) + 4, value) for keys, value in plan.extras]


def _size(text: str | None) -> int:
    return len(spell(text or "").encode()) - 2


def _string(shape: String) -> int:
    if shape.values is not None:
        return 2 + max(map(_size, shape.values))
    padding = _reach(shape.language) + _size(shortest_within(*shape[:3])) if shape.shortest else 0
    return 2 + _reach(shape.language) + padding


@lru_cache(maxsize=8192)
def _reach(language: Expr) -> int:
    """The longest that the shortest ending of any of its beginnings can be."""
    match language:
        case Chars(members):
            return _size(pick(members)) if members else 0
        case Text(value):
            return _size(value)
        case Alt(items):
            return max(map(_reach, items))
        case Seq(items):
            rests = [_size(shortest_text(item)) for item in items[1:]]
            return max(map(_reach, items)) + sum(rests)
        case Repeat(item, _, _):
            return _reach(item) + _size(shortest_text(language))
    try:
        return max(
            (_size(shortest_text(s)) for s in SHARED.table(language, _MAX_STATES)), default=0
        )
    except TooManyStatesError:
        return _UNEXPLORED_BYTES + 2 * _size(shortest_text(language))
