"""A plan: the documents of a schema, as small automata that nest.

The grammar and the cursor are both derived from it, which is why they agree.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..language.expr import Expr
from .formulas import TRUE, Formula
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


#: How far an object has got, and its number of keys. In order, the first is an index into the
#: members that goes on to count extras; otherwise it has a bit for each member that has come.
ObjectState = tuple[int, int]


@dataclass(eq=False, slots=True)
class ObjectPlan:
    """Named members, and then any number of extras.

    Unless it is `ordered`, only the required members keep their order: an optional one may come
    anywhere, and an extra anywhere after the last required one.
    """

    members: list[Member]
    extras: list[Extra]
    #: No extra has one of these names, whether or not it is a member.
    reserved: list[str]
    least: int
    most: int | None
    #: How many different keys the extras have, if that is few.
    most_extras: int | None
    checks: tuple[Formula, ...]
    ordered: bool = True
    is_counted: bool = False
    #: A bit for each required member.
    _required: int = 0
    _index: dict[str, int] = field(default_factory=dict)

    start = (0, 0)

    def seal(self, floating: int) -> None:
        """Called once the members are final. Up to `floating` optional ones are left unordered."""
        self._index = dict.fromkeys(self.reserved, -1)
        for index, member in enumerate(self.members):
            self._index[member.name] = index
            self._required |= member.required << index
        optional = len(self.members) - self._required.bit_count()
        self.is_counted = bool(self.least or self.most is not None or self.most_extras)
        self.ordered = self.is_counted or not 0 < optional <= floating or len(self.members) > 64

    def counted(self, count: int) -> int:
        """The count after one more key. It stops rising where it stops mattering."""
        return count + 1 if self.most is not None else min(count + 1, self.least)

    def can_close(self, state: ObjectState) -> bool:
        return not self.missing(state) and within(state[1], self.least, self.most)

    def has_members_left(self, state: ObjectState) -> bool:
        return self.passed(state) != (1 << len(self.members)) - 1

    def is_reserved(self, name: str) -> bool:
        return name in self._index

    def after_member(self, state: ObjectState, name: str) -> tuple[Value, ObjectState] | None:
        index = self._index[name]
        if index < 0 or self.passed(state) >> index & 1:
            return None
        _, value, required = self.members[index]
        if (required or self.ordered) and self.missing(state) & (1 << index) - 1:
            return None
        return value, (index + 1 if self.ordered else state[0] | 1 << index, self.counted(state[1]))

    def after_extra(self, state: ObjectState) -> ObjectState | None:
        if self.missing(state):
            return None
        if not self.ordered:
            return state
        index = max(state[0], len(self.members)) + (self.most_extras is not None)
        fits = within(index - len(self.members), 0, self.most_extras)
        return (index, self.counted(state[1])) if fits else None

    def passed(self, state: ObjectState) -> int:
        """A bit for each member that can no longer come."""
        return (1 << min(state[0], len(self.members))) - 1 if self.ordered else state[0]

    def missing(self, state: ObjectState) -> int:
        """A bit for each member that must still come."""
        return self._required & ~self.passed(state)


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


class Quote(NamedTuple):
    """A control token around strings, which then have no escapes. Keys then have no quotes."""

    token: int
    name: str


@dataclass(eq=False)
class Plan:
    root: Value
    values: list[Value]
    #: The longest run of whitespace between tokens.
    whitespace: int
    quote: Quote | None = None

    def drop_formulas(self) -> None:
        """Once it is compiled, only the guard's checks have a use for them."""
        for value in self.values:
            value.formula = TRUE

    @property
    def checks(self) -> list[Formula]:
        """What the guard checks on finished values."""
        parts = [part for value in self.values for part in (*value.bare, *value.containers)]
        return [check for part in parts for check in part.checks]

    @property
    def has_extras(self) -> bool:
        containers = (container for value in self.values for container in value.containers)
        return any(isinstance(c, ObjectPlan) and c.extras for c in containers)
