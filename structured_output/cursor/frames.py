"""One level of a document, with every reading of it that is still possible.

All readings open and close their brackets together, so alternatives cost a set at each level
and never a product of levels. Frames are made on demand, and equal frames are one object.
"""

from typing import Any

from ..language.automaton import Automaton
from ..language.expr import Expr, Island, alt
from ..schema.formulas import Formula
from ..schema.plan import ArrayPlan, ObjectPlan, Value
from ..schema.shapes import String
from .lexing import Progress, StringLexer

#: A container's plan, and its state.
Thread = tuple[Any, tuple[int, ...]]
#: The checks that a finished value must pass, and the ways (a bit each) that it then continues.
Outcome = tuple[tuple[Formula, ...], int]


class Frames:
    """The frames of one constraint."""

    def __init__(self) -> None:
        self._made: dict[Any, Any] = {}
        #: For the text around documents. The shared one would keep their plans alive.
        self.automaton = Automaton()

    def __len__(self) -> int:
        return len(self._made) + len(self.automaton) // 2

    def get(self, kind: Any, *key: Any) -> Any:
        frame = self._made.get((kind, key))
        if frame is None:
            frame = self._made.setdefault((kind, key), kind(self, *key))
        return frame

    def root_slot(self, state: Expr) -> "Slot":
        """For the documents that may start at a state of the text around them."""
        islands = [s for s in self.automaton.symbols(state) if isinstance(s, Island)]
        ways = tuple((i.plan.root, i) for i in sorted(islands, key=lambda i: i.serial))
        return self.get(Slot, ways, state)  # type: ignore[no-any-return]

    def forget(self) -> None:
        """Frames that are in use stay correct; they only stop being shared."""
        made, self._made, self.automaton = self._made, {}, Automaton()
        for frame in list(made.values()):
            frame.memo.clear()


class Choices:
    """What several values, one for each way to go on, allow between them."""

    __slots__ = (
        "bare",
        "bare_start",
        "containers",
        "has_checks",
        "lexer",
        "listed",
        "memo",
        "shapes",
    )

    def __init__(self, frames: Frames, values: tuple[Value, ...]) -> None:
        self.memo: dict[str, Container] = {}
        self.bare: list[Outcome] = []
        self.listed: dict[str, int] = {}
        self.shapes: dict[String, int] = {}
        self.containers: dict[ArrayPlan | ObjectPlan, int] = {}
        for way, value in enumerate(values):
            bit = 1 << way
            self.bare += [(part.checks, bit) for part in value.bare]
            for string in value.strings:
                table: Any = self.shapes if string.values is None else self.listed
                for key in string.values or [string]:
                    table[key] = table.get(key, 0) | bit
            for plan in value.containers:
                self.containers[plan] = self.containers.get(plan, 0) | bit
        self.bare_start = tuple([part.language for value in values for part in value.bare])
        self.lexer = StringLexer(self.listed, list(self.shapes))
        self.has_checks = any(c for c, _ in self.bare) or any(p.checks for p in self.containers)


class Slot:
    """A value is expected. `outside` is the container's flags, or the text around a document."""

    __slots__ = ("_frames", "choices", "distinct", "is_root", "lexer", "memo", "outside", "ways")

    def __init__(self, frames: Frames, ways: tuple[tuple[Value, Any], ...], outside: Any) -> None:
        self._frames = frames
        self.ways = ways
        self.outside = outside
        self.memo: dict[int, Any] = {}
        self.choices: Choices = frames.get(Choices, tuple([value for value, _ in ways]))
        self.lexer = self.choices.lexer
        self.is_root = isinstance(outside, Expr)
        self.distinct: bool = not self.is_root and outside[0]

    @property
    def is_checked(self) -> bool:
        return self.distinct or self.choices.has_checks

    def open(self, bracket: str) -> "Container":
        frame = self.choices.memo.get(bracket)
        if frame is None:
            kind = ArrayPlan if bracket == "[" else ObjectPlan
            plans: list[Any] = [plan for plan in self.choices.containers if type(plan) is kind]
            distinct = bracket == "[" and all(plan.unique for plan in plans)
            threads = tuple([(plan, plan.start) for plan in plans])
            frame = self.choices.memo[bracket] = self._frames.get(
                Container, threads, distinct, distinct
            )
        return frame

    def after(self, bits: int) -> Any:
        """The container, or the text state, that follows a value of these ways."""
        frame = self.memo.get(bits)
        if frame is None:
            taken = dict.fromkeys([then for i, (_, then) in enumerate(self.ways) if bits >> i & 1])
            if self.is_root:
                frame = alt(*(self._frames.automaton.step(self.outside, i.code) for i in taken))
            else:
                frame = self._frames.get(Container, tuple(taken), *self.outside)
            self.memo[bits] = frame
        return frame

    def string_outcomes(self, progress: Progress) -> list[Outcome]:
        choices = self.choices
        bits = 0 if progress[1] is None else choices.listed.get(progress[1], 0)
        for index in choices.lexer.matched(progress):
            bits |= choices.shapes[choices.lexer.shapes[index]]
        return [((), bits)]

    def bare_outcomes(self, states: tuple[Expr, ...]) -> list[Outcome]:
        return [o for o, state in zip(self.choices.bare, states, strict=True) if state.nullable]

    def container_outcomes(self, closing: "Container") -> list[Outcome]:
        # The last check of a distinct array is uniqueness, which was enforced item by item.
        return [
            (plan.checks[:-1] if closing.distinct else plan.checks, self.choices.containers[plan])
            for plan, state in closing.threads
            if plan.can_close(state)
        ]


class Keys:
    """The lexer of the keys of several objects."""

    __slots__ = ("lexer", "memo")

    def __init__(self, frames: Frames, plans: tuple[ObjectPlan, ...]) -> None:
        self.memo: dict[Any, Any] = {}
        classes = dict.fromkeys(extra.keys for plan in plans for extra in plan.extras)
        listed = {name for plan in plans for name in plan.reserved}
        listed.update(*(keys.values for keys in classes if keys.values))
        self.lexer = StringLexer(listed, [keys for keys in classes if keys.values is None])


class Container:
    """Inside an array or an object, between values.

    `distinct` says that its items must differ, and `remembers` that the guard holds a set for it.
    """

    __slots__ = ("_frames", "distinct", "lexer", "memo", "remembers", "threads")

    def __init__(
        self, frames: Frames, threads: tuple[Thread, ...], distinct: bool, remembers: bool
    ) -> None:
        self._frames = frames
        self.threads = threads
        self.distinct = distinct
        self.remembers = remembers
        self.memo: dict[Any, Any] = {}
        #: For the keys. An array has none.
        self.lexer: StringLexer | None = None
        if threads and type(threads[0][0]) is ObjectPlan:
            self.lexer = frames.get(Keys, tuple([plan for plan, _ in threads])).lexer

    def next_item(self) -> Slot:
        slot: Slot | None = self.memo.get(None)
        if slot is None:
            ways = [
                (v, (plan, after)) for plan, state in self.threads for v, after in plan.steps(state)
            ]
            slot = self.memo[None] = self._slot(ways, self.remembers)
        return slot

    def after_key(self, progress: Progress) -> tuple[Slot, bool]:
        """The slot of the key's value, and whether some reading takes the key for an extra."""
        result: tuple[Slot, bool] | None = self.memo.get(progress)
        if result is None:
            assert self.lexer
            name, ways, is_extra = progress[1], [], False
            for plan, state in self.threads:
                if name is not None and plan.is_reserved(name):
                    if step := plan.after_member(state, name):
                        ways.append((step[0], (plan, step[1])))
                elif after := plan.after_extra(state):
                    matched = [self.lexer.shapes[i] for i in self.lexer.matched(progress)]
                    for keys, value in plan.extras:
                        if name in keys.values if keys.values else keys in matched:
                            ways.append((value, (plan, after)))
                            is_extra = True
            result = self.memo[progress] = self._slot(ways, self.remembers or is_extra), is_extra
        return result

    def _slot(self, ways: list[tuple[Value, Thread]], remembers: bool) -> Slot:
        return self._frames.get(Slot, tuple(ways), (self.distinct, remembers))  # type: ignore[no-any-return]
