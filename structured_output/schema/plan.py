"""A plan: the documents of a schema, as small automata that nest.

The grammar and the cursor are both derived from it, which is why they agree.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..language.expr import Expr
from .formulas import Formula
from .shapes import Contains, String, within


class Bare(NamedTuple):
    """Values without quotes or brackets: numbers, `true`, `false` and `null`."""

    language: Expr
    checks: tuple[Formula, ...] = ()


@dataclass(eq=False, slots=True)
class Value:
    """What may stand in one place of a document."""

    formula: Formula
    bare: list[Bare] = field(default_factory=list)
    strings: list[String] = field(default_factory=list)
    containers: "list[ArrayPlan | ObjectPlan]" = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.bare or self.strings or self.containers)


class Member(NamedTuple):
    name: str
    value: Value
    required: bool


class Extra(NamedTuple):
    """A class of keys that the schema does not name."""

    keys: String
    value: Value


#: An index into the members (past their end, it counts extras), and the number of keys so far.
ObjectState = tuple[int, int]


@dataclass(eq=False, slots=True)
class ObjectPlan:
    """Named members in their order, and then any number of extras."""

    members: list[Member]
    extras: list[Extra]
    #: No extra has one of these names, whether or not it is a member.
    reserved: list[str]
    least: int
    most: int | None
    #: How many different keys the extras have, if that is few.
    most_extras: int | None
    checks: tuple[Formula, ...]
    _index: dict[str, int] = field(default_factory=dict)
    _next_required: list[int] = field(default_factory=list)

    start = (0, 0)

    def seal(self) -> None:
        """Called once the members are final."""
        self._index = dict.fromkeys(self.reserved, -1)
        self._next_required = [len(self.members)]
        for index in reversed(range(len(self.members))):
            self._index[self.members[index].name] = index
            self._next_required.append(
                index if self.members[index].required else self._next_required[-1]
            )
        self._next_required.reverse()

    def counted(self, count: int) -> int:
        """The count after one more key. It stops rising where it stops mattering."""
        return count + 1 if self.most is not None else min(count + 1, self.least)

    def has_all_required(self, index: int) -> bool:
        return self._next_required[min(index, len(self.members))] == len(self.members)

    def can_close(self, state: ObjectState) -> bool:
        return self.has_all_required(state[0]) and within(state[1], self.least, self.most)

    def is_reserved(self, name: str) -> bool:
        return name in self._index

    def after_member(self, state: ObjectState, name: str) -> tuple[Value, ObjectState] | None:
        index = self._index[name]
        if not state[0] <= index or index > self._next_required[state[0]]:
            return None
        return self.members[index].value, (index + 1, self.counted(state[1]))

    def after_extra(self, state: ObjectState) -> ObjectState | None:
        index = max(state[0], len(self.members)) + (self.most_extras is not None)
        if not self.has_all_required(state[0]) or not within(
            index - len(self.members), 0, self.most_extras
        ):
            return None
        return index, self.counted(state[1])


#: The number of items so far, and how many of them count for each `contains`.
ArrayState = tuple[int, ...]


class Item(NamedTuple):
    value: Value
    #: For each `contains`, 1 if this kind of item counts for it.
    counts: tuple[int, ...] = ()


@dataclass(eq=False, slots=True)
class ArrayPlan:
    #: The kinds of item at each index. The last entry serves for all later indices.
    items: list[list[Item]]
    least: int
    most: int | None
    contains: tuple[Contains, ...]
    unique: bool
    checks: tuple[Formula, ...]

    @property
    def start(self) -> ArrayState:
        return (0,) * (1 + len(self.contains))

    def can_close(self, state: ArrayState) -> bool:
        enough = all(n >= wanted.least for n, wanted in zip(state[1:], self.contains, strict=True))
        return enough and state[0] >= self.least

    def steps(self, state: ArrayState) -> list[tuple[Value, ArrayState]]:
        index, last = state[0], len(self.items) - 1
        if index == self.most:
            return []
        following = index + 1 if self.most is not None else min(index + 1, max(self.least, last))
        result = []
        for value, counts in self.items[min(index, last)]:
            totals = list(zip(map(int.__add__, state[1:], counts), self.contains, strict=True))
            if all(within(total, 0, wanted.most) for total, wanted in totals):
                kept = (
                    t if wanted.most is not None else min(t, wanted.least) for t, wanted in totals
                )
                result.append((value, (following, *kept)))
        return result

    def live_states(self) -> dict[ArrayState, list[tuple[Value, ArrayState]]]:
        """The states from which the array can close, with their steps."""
        steps, order = {}, [self.start]
        for state in order:
            if state not in steps:
                steps[state] = [step for step in self.steps(state) if step[0]]
                order += (after for _, after in steps[state])
        live: set[ArrayState] = set()
        # No step lowers a count, so each state is decided after those that it leads to.
        for state in sorted(steps, reverse=True):
            if self.can_close(state) or any(after in live for _, after in steps[state]):
                live.add(state)
        return {s: [step for step in steps[s] if step[1] in live] for s in steps if s in live}


@dataclass(eq=False)
class Plan:
    root: Value
    values: list[Value]
    #: The longest run of whitespace between tokens.
    whitespace: int

    @property
    def checks(self) -> list[Formula]:
        """What the guard checks on finished values."""
        parts = [part for value in self.values for part in (*value.bare, *value.containers)]
        return [check for part in parts for check in part.checks]

    @property
    def has_extras(self) -> bool:
        containers = (container for value in self.values for container in value.containers)
        return any(isinstance(c, ObjectPlan) and c.extras for c in containers)
