"""The grammar of a plan."""

from collections.abc import Hashable
from functools import cache

from ..errors import ConstraintError
from ..language import charset
from ..language.expr import (
    EMPTY,
    NOTHING,
    Alt,
    Assortment,
    Expr,
    Lexeme,
    Rule,
    Seq,
    Text,
    both,
    chars,
    lexeme,
    literals,
    negate,
    repeat,
    seq,
    text,
    token,
)
from ..language.limits import checkpoint
from .formulas import pointer_of
from .plan import ArrayPlan, ObjectPlan, Plan, Value
from .shapes import String, smaller
from .strings import spell, string_language, unquoted_language

_MAX_COUNTED_RULES = 200_000


@cache
def _punctuation(whitespace: int) -> dict[str, Expr]:
    """Whitespace is part of the mark beside it, so that a gap is never split in two ways."""
    gap = repeat(chars(charset.of(" \t\n\r")), 0, whitespace)
    marks = {mark: seq(gap, text(mark), gap) for mark in ",:"}
    marks |= {mark: seq(text(mark), gap) for mark in "[{"}
    marks |= {mark: seq(gap, text(mark)) for mark in "]}"}
    return {mark: lexeme(language) for mark, language in marks.items()}


class Rules:
    def __init__(self, plan: Plan) -> None:
        self._marks = _punctuation(plan.whitespace)
        self._quote = plan.quote and token(plan.quote.token)
        self._rules = {value: Rule() for value in plan.values}
        #: The JSON pointer of each string, for a backend that cannot enforce one.
        self.origins: dict[Expr, str] = {}
        # An automaton cannot be a lexeme, and a greedy lexer cannot mix the two kinds of number.
        languages = {part.language for value in plan.values for part in value.bare}
        self._whole_numbers = not any(
            isinstance(part, Rule)
            for language in languages
            for part in (language, *language.children)
        )
        for value, rule in self._rules.items():
            checkpoint()
            self._owner = value
            rule.item = self._value(value)
        self.root = self._rules[plan.root]

    def _value(self, value: Value) -> Expr:
        options = [lexeme(b.language) if self._whole_numbers else b.language for b in value.bare]
        options += [self._string(string) for string in value.strings]
        for plan in value.containers:
            options.append(self._array(plan) if isinstance(plan, ArrayPlan) else self._object(plan))
        return _alt(*options)

    def _string(self, shape: String) -> Expr:
        if self._quote:
            return _seq(self._quote, self._lexeme(unquoted_language(shape)), self._quote)
        return self._lexeme(string_language(shape))

    def _key(self, keys: String, reserved: list[str]) -> tuple[Expr, ...]:
        """An unnamed key and its colon."""
        if self._quote:
            language = both(unquoted_language(keys), negate(literals(reserved)))
            return (self._lexeme(seq(language, text(":"))),)
        return self._lexeme(string_language(keys, reserved)), self._marks[":"]

    def _name(self, name: str) -> tuple[Expr, ...]:
        if self._quote:
            return (Lexeme(Text(f"{name}:")),)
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
        """`rest[count]` is one or more members, from some index on, after `count` keys."""
        members = plan.members
        extra = _alt(
            *(
                _seq(*self._key(keys, plan.reserved), self._rules[value])
                for keys, value in plan.extras
            )
        )
        pairs = [_seq(*self._name(m.name), self._rules[m.value]) for m in members]
        if not plan.ordered:
            needed = [index for index, member in enumerate(members) if member.required]
            return self._bracketed(
                "{}", Assortment(pairs, needed, extra, self._marks[","]), not needed
            )
        top = min(plan.least if plan.most is None else plan.most, len(members))
        if top * len(members) > _MAX_COUNTED_RULES:
            raise ConstraintError(
                f"{pointer_of(self._owner.formula)}: minProperties or maxProperties is too large "
                f"for {len(members):,} properties; lower it"
            )
        rest = {}
        for count in range(top + 1):
            room = smaller(None if plan.most is None else plan.most - count, plan.most_extras)
            rest[count] = _rule(self._list(extra, plan.least - count, room))
        for index in reversed(range(len(members))):
            pair, required = pairs[index], members[index].required
            later, rest = rest, {}
            for count in range(min(top, index) + 1):
                checkpoint()
                after = plan.counted(count)
                taken = NOTHING
                if after in later:
                    taken = self._chain(pair, later[after], plan.can_close((index + 1, after)))
                rest[count] = _rule(taken if required else _alt(taken, later[count]))
        return self._bracketed("{}", rest[0], plan.can_close(plan.start))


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
