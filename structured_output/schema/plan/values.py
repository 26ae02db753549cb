"""A plan: the documents of a schema, as small automata that nest."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from ...language.expr import ANY_TEXT, EMPTY, Expr
from ..logic.formulas import Formula
from ..logic.shapes import Contains, String, within
from ..texts.numbers import Multiples


class Scalar(NamedTuple):
    """Values without quotes or brackets: numbers, `true`, `false` and `null`."""

    language: Expr
    #: The `multipleOf` condition, if `language` alone does not enforce it.
    multiples: Multiples | None = None


class Form(NamedTuple):
    """The marks around a value, in a style other than JSON. Their texts may name control tokens.

    A string or a scalar is `opening text closing`, an array is `opening first item next item ...
    closing`, and in an object each item is `key key_end value`.
    """

    opening: Expr
    closing: Expr
    first: Expr = EMPTY
    next: Expr = EMPTY
    key_end: Expr = EMPTY
    #: Its text, or its keys, have JSON's escapes.
    has_escapes: bool = False


class Styled(NamedTuple):
    form: Form
    shape: String | Scalar


@dataclass(eq=False, slots=True)
class Value:
    """What may stand in one place of a document."""

    formula: Formula
    #: This is a check, or part of one: a further condition on text that another value generates.
    is_check: bool = False
    scalars: list[Scalar] = field(default_factory=list)
    strings: list[String] = field(default_factory=list)
    containers: "list[ArrayPlan | ObjectPlan]" = field(default_factory=list)
    #: In a style other than JSON, these take the place of `scalars` and `strings`.
    styled: Sequence[Styled] = ()

    def __bool__(self) -> bool:
        return bool(self.scalars or self.strings or self.containers or self.styled)


class Member(NamedTuple):
    name: str
    value: Value
    required: bool
    #: For `ObjectPlan.needs_a_breach`: the values of this key that break the negated schema.
    breaching: Value | None = None


class Extra(NamedTuple):
    """A class of keys that the schema does not name."""

    keys: String
    value: Value
    breaching: Value | None = None


class Order(IntEnum):
    """How freely the keys of an object may come. The matcher knows them by these numbers."""

    #: Members in the schema's order, and then extras.
    FIXED = 0
    #: Required members keep their order, and extras come after the last of them.
    REQUIRED_ONLY = 1
    ANY = 2


@dataclass(eq=False, slots=True)
class ObjectPlan:
    """Named members, and any number of extras."""

    members: list[Member]
    extras: list[Extra]
    #: No extra has one of these names, whether or not it is a member.
    reserved: list[str]
    least: int
    most: int | None
    #: The object must also be each of these.
    checks: tuple[Value, ...]
    order: Order
    #: At least one key must have its `breaching` value. This is how a negated object is enforced:
    #: under `not: {additionalProperties: {type: string}}`, some key must have a value that is not a
    #: string.
    needs_a_breach: bool = False
    #: How many different keys the extras have, if that is few.
    most_extras: int | None = None
    form: Form | None = None

    @property
    def needs_search(self) -> bool:
        """Whether only a search can tell that a prefix can still be finished."""
        return bool(self.checks or self.most_extras)

    @property
    def must_invent(self) -> bool:
        """Whether `least` could ask for more distinct keys than the extras' patterns allow."""
        return self.least > 0 and any(keys != _ANY_KEY for keys, _, _ in self.extras)


_ANY_KEY = String(ANY_TEXT)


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
    #: The array must also be each of these.
    checks: tuple[Value, ...]
    #: Two of its items must be equal.
    needs_a_repeat: bool = False
    form: Form | None = None

    @property
    def needs_search(self) -> bool:
        """Whether only a search can tell that a prefix can still be finished.

        That includes unique items of several kinds: one item may use up the only value that a later
        one could have.
        """
        is_mixed = self.contains or (len(self.items) > 1 and self.least > 1)
        return bool(self.checks or self.needs_a_repeat or (self.unique and is_mixed))

    @property
    def must_invent(self) -> bool:
        """Whether `least` could ask for more distinct items than exist."""
        return self.unique and self.least > 1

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
    #: Every value in it has a `Form`.
    is_styled: bool = False
