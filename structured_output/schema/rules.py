"""The grammar of a plan, for a backend.

The matcher runs beside the backend, so the grammar may allow too much. It leaves out what no
grammar can say, and what would take too many rules.
"""

from collections.abc import Hashable
from functools import cache

from ..language import charset
from ..language.expr import (
    EMPTY,
    NOTHING,
    Alt,
    Expr,
    Lexeme,
    Rule,
    Seq,
    Text,
    UnorderedList,
    chars,
    lexeme,
    repeat,
    seq,
    text,
)
from ..language.limits import checkpoint
from .logic.formulas import pointer_of
from .logic.shapes import String, smaller
from .plan.values import ArrayPlan, ObjectPlan, Order, Plan, Value
from .texts.strings import spell, string_language

_MAX_COUNTED_RULES = 200_000
# llguidance has a bit for each member of an unordered list.
_MAX_BITS = 64


@cache
def punctuation(whitespace: int) -> dict[str, Expr]:
    """JSON's punctuation, with the whitespace around it.

    Each run of whitespace belongs to exactly one mark, so a lexer has only one way to split it.
    """
    gap = repeat(chars(charset.of(" \t\n\r")), 0, whitespace)
    marks = {mark: seq(gap, text(mark), gap) for mark in ",:"}
    marks |= {mark: seq(text(mark), gap) for mark in "[{"}
    marks |= {mark: seq(gap, text(mark)) for mark in "]}"}
    return {mark: lexeme(language) for mark, language in marks.items()}


class Rules:
    """Up to `max_unordered` optional members of an object get exact rules for their order."""

    def __init__(self, plan: Plan, max_unordered: int) -> None:
        self._max_unordered = max_unordered
        self._marks = punctuation(plan.whitespace)
        self._rules = {value: Rule() for value in plan.values if not value.is_check}
        #: The JSON pointer of each string, for a backend that cannot enforce one.
        self.origins: dict[Expr, str] = {}
        for value, rule in self._rules.items():
            checkpoint()
            self._owner = value
            rule.item = self._value(value)
        self.root = self._rules[plan.root]

    def _value(self, value: Value) -> Expr:
        options = [lexeme(scalar.language) for scalar in value.scalars]
        options += [self._string(string) for string in value.strings]
        for plan in value.containers:
            if isinstance(plan, ArrayPlan):
                options.append(self._array(plan))
            else:
                options.append(self._object(plan))
        return _alt(*options)

    def _string(self, shape: String) -> Expr:
        return self._lexeme(string_language(shape))

    def _key(self, keys: String, reserved: list[str]) -> tuple[Expr, ...]:
        """An unnamed key and its colon."""
        return self._lexeme(string_language(keys, reserved)), self._marks[":"]

    def _name(self, name: str) -> tuple[Expr, ...]:
        return Lexeme(Text(spell(name))), self._marks[":"]

    def _lexeme(self, language: Expr) -> Expr:
        self.origins.setdefault(language, pointer_of(self._owner.formula))
        return lexeme(language)

    def _list(self, item: Expr, least: int, most: int | None) -> Expr:
        """At least one item, with commas between them."""
        if most is not None and most < max(least, 1):
            return NOTHING
        more = _seq(self._marks[","], item)
        return _seq(item, repeat(more, max(least - 1, 0), None if most is None else most - 1))

    def _bracketed(self, brackets: str, items: Expr, may_be_empty: bool) -> Expr:
        ending = _alt(
            _seq(items, self._marks[brackets[1]]),
            lexeme(text(brackets[1])) if may_be_empty else NOTHING,
        )
        return _seq(self._marks[brackets[0]], ending)

    def _chain(self, item: Expr, more: Expr, may_end: bool) -> Expr:
        onward = _seq(self._marks[","], more)
        return _seq(item, _alt(onward, EMPTY) if may_end else onward)

    def _array(self, plan: ArrayPlan) -> Expr:
        if plan.contains:
            return self._bracketed("[]", self._counting(plan), plan.can_close(plan.start))
        kinds = [self._rules[items[0].value] if items else NOTHING for items in plan.items]
        last = smaller(len(kinds) - 1, plan.most) or 0
        room = None if plan.most is None else plan.most - last
        rest = self._list(kinds[last], plan.least - last, room)
        for index in reversed(range(last)):
            rest = _rule(self._chain(kinds[index], rest, index + 1 >= plan.least))
        return self._bracketed("[]", rest, plan.least == 0)

    def _counting(self, plan: ArrayPlan) -> Expr:
        live = plan.live_states()
        rules: dict[Hashable, Rule] = {state: Rule() for state, steps in live.items() if steps}
        for state, steps in live.items():
            for value, after in steps:
                item = self._chain(
                    self._rules[value], rules.get(after, NOTHING), plan.can_close(after)
                )
                rules[state].item = _alt(rules[state].item, item)
        return rules.get(plan.start, NOTHING)

    def _object(self, plan: ObjectPlan) -> Expr:
        members = plan.members
        extra = _alt(
            *(
                _seq(*self._key(keys, plan.reserved), self._rules[value])
                for keys, value, _ in plan.extras
            )
        )
        pairs = [_seq(*self._name(m.name), self._rules[m.value]) for m in members]
        needed = [index for index, member in enumerate(members) if member.required]
        is_counted = bool(plan.least or plan.most is not None or plan.most_extras)
        top = min(plan.least if plan.most is None else plan.most, len(members))
        optional = len(members) - len(needed)
        has_fixed_order = (
            plan.order is Order.FIXED
            or not members
            or (
                not optional
                and (plan.order is Order.REQUIRED_ONLY or (len(members) == 1 and not plan.extras))
            )
        )
        can_float = (
            plan.order is Order.REQUIRED_ONLY and not is_counted and len(members) <= _MAX_BITS
        )
        if not has_fixed_order and can_float and optional <= self._max_unordered:
            items: Expr = UnorderedList(pairs, needed, extra, self._marks[","])
        elif has_fixed_order and top * len(members) <= _MAX_COUNTED_RULES:
            items = self._in_order(plan, pairs, extra, top)
        else:
            items = self._list(_rule(_alt(*pairs, extra)), 1, None)
        return self._bracketed("{}", items, not needed and not plan.least)

    def _in_order(self, plan: ObjectPlan, pairs: list[Expr], extra: Expr, top: int) -> Expr:
        """The members of an object in a fixed order, built from the last to the first.

        `rest[count]` is the grammar of the members from the current index on, given that `count`
        keys have been written. It holds at least one member.
        """
        rest = {}
        for count in range(top + 1):
            room = smaller(None if plan.most is None else plan.most - count, plan.most_extras)
            rest[count] = _rule(self._list(extra, plan.least - count, room))
        may_end = True
        for index in reversed(range(len(pairs))):
            pair, required = pairs[index], plan.members[index].required
            later, rest = rest, {}
            for count in range(min(top, index) + 1):
                checkpoint()
                # With no maximum, all counts from the minimum up are alike.
                after = count + 1 if plan.most is not None else min(count + 1, plan.least)
                taken = NOTHING
                if after in later:
                    taken = self._chain(pair, later[after], may_end and after >= plan.least)
                rest[count] = _rule(taken if required else _alt(taken, later[count]))
            may_end = may_end and not required
        return rest[0]


def _rule(item: Expr) -> Expr:
    if item is NOTHING:
        return item
    rule = Rule()
    rule.item = item
    return rule


# These parts are never compared, so they are spared the cost of interning.
def _seq(*items: Expr) -> Expr:
    return NOTHING if NOTHING in items else Seq(items)


def _alt(*items: Expr) -> Expr:
    kept = tuple([item for item in items if item is not NOTHING])
    return Alt(kept) if len(kept) > 1 else kept[0] if kept else NOTHING
