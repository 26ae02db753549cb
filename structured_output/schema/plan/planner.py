"""Build the plan of a formula: one `Value` for each place that a document can reach."""

import itertools
import math
from fractions import Fraction

from ...errors import ConstraintError
from ...language.automaton import SHARED
from ...language.expr import ANY_TEXT, NOTHING, Expr, alt, both, negate, text
from ...language.limits import MAX_REPEAT, checkpoint
from ..logic.formulas import FALSE, TRUE, Formula, Leaf, every, negation, pointer_of
from ..logic.shapes import Array, Constant, Contains, Number, Object, String, intersect, smaller
from ..logic.validation import holds
from ..texts.numbers import number_language
from ..texts.spelling import Spelling
from ..texts.strings import few_strings
from .key_classes import key_classes, unnamed_keys
from .normal_form import Alternative, NormalForm
from .values import ArrayPlan, Extra, Item, Member, ObjectPlan, Order, Scalar, Value

MAX_PLACES = 50_000

_MAX_COUNTING_STATES = 20_000


class TooLargeError(ConstraintError):
    """A plan outgrew its limit."""


class Planner:
    """With `closed`, an object that lists its properties takes no others unless it says so."""

    def __init__(
        self, fan_out: int, closed: bool, order: Order, spelling: Spelling, limit: int = MAX_PLACES
    ) -> None:
        self._spelling = spelling
        self._normal_form = NormalForm(fan_out)
        self._closed, self._order, self._limit = closed, order, limit
        # Keyed by the formula and by whether it is a check. `closed` and the order of keys must not
        # apply to a check, which would change what it means, so a check gets a separate `Value`.
        self._by_formula: dict[tuple[Formula, bool], Value] = {}
        self._by_alternatives: dict[tuple[object, ...], Value] = {}
        self._pending: list[tuple[Value, list[Alternative]]] = []
        self._size = 0

    def values(self, root: Formula) -> list[Value]:
        """The root's value, and then all that it reaches."""
        self._value(root, False)
        for value, alternatives in self._pending:
            for shape, checks in alternatives:
                if isinstance(shape, Array):
                    value.containers.append(self._array(shape, checks, value))
                elif isinstance(shape, Object) and shape.breaks:
                    value.containers.append(self._breaking(shape.breaks, value))
                elif isinstance(shape, Object):
                    value.containers.append(self._object(shape, checks, value))
        return [value for value, _ in self._pending]

    def _value(self, formula: Formula, is_check: bool) -> Value:
        self._size += 1
        if self._size > self._limit:
            raise TooLargeError(
                f"{pointer_of(formula)}: the schema unfolds into more than {self._limit:,} "
                "properties and items; simplify it"
            )
        value = self._by_formula.get((formula, is_check))
        if value is None:
            checkpoint()
            alternatives = self._normal_form.alternatives(formula)
            key = (is_check, *alternatives)
            value = self._by_alternatives.get(key)
            if value is None:
                value = self._scalars(Value(formula, is_check), alternatives)
                self._pending.append((value, alternatives))
                if value or any(isinstance(a.shape, Array | Object) for a in alternatives):
                    self._by_alternatives[key] = value  # An empty one keeps its own place to blame.
            self._by_formula[formula, is_check] = value
        return value

    def _checks(self, shape: Array | Object, checks: tuple[Formula, ...]) -> tuple[Value, ...]:
        if not checks:
            return ()
        conditions = (c for check in checks for c in self._normal_form.conditions(shape, check))
        return tuple(dict.fromkeys(self._value(condition, True) for condition in conditions))

    def _scalars(self, value: Value, alternatives: list[Alternative]) -> Value:
        listed: set[str] = set()
        exact: list[Expr] = []
        for shape, _ in alternatives:
            if isinstance(shape, Constant):
                exact.append(text(shape.text))
            elif isinstance(shape, Number):
                try:
                    language, multiples = number_language(shape)
                except ConstraintError as error:
                    raise ConstraintError(f"{pointer_of(value.formula)}: {error}") from None
                if multiples is None:
                    exact.append(language)
                elif language is not NOTHING:
                    value.scalars.append(Scalar(language, multiples))
            elif isinstance(shape, String) and (string := self._spelling.string(shape)):
                listed |= string.values or set()
                value.strings += [] if string.values else [string]
        if listed:
            value.strings.append(String(values=frozenset(listed)))
        if exact and (language := exact[0] if len(exact) == 1 else alt(*exact)) is not NOTHING:
            value.scalars.append(Scalar(language))
        return value

    def _array(self, shape: Array, checks: tuple[Formula, ...], owner: Value) -> ArrayPlan:
        origin = pointer_of(owner.formula)
        most = None if shape.most is None else min(shape.most, MAX_REPEAT)
        contains = tuple(c for c in shape.contains if c.least or c.most is not None)
        states = math.prod(1 + max(c.least, c.most or 0) for c in contains)
        is_alone = owner.is_check and len(contains) == 1 and shape == Array(contains=contains)
        if is_alone:
            contains = (_countable(contains[0], origin),)
        elif contains and (
            len(contains) > 4 or states * max(shape.least, most or 1) > _MAX_COUNTING_STATES
        ):
            # Counted together they would take too many states, so each is counted by itself.
            checks += tuple(Leaf((Array(contains=(c,)),), f"{origin}/contains") for c in contains)
            contains = ()
        items = []
        for index in range(max([len(shape.prefix), *(c.start for c in contains)]) + 1):
            if not contains:
                items.append([Item(self._value(shape.item(index), owner.is_check))])
                continue
            # Each item either counts for a `contains` or does not. One that does not count may
            # still match it, unless there is a `maxContains`, which it would then exceed unnoticed.
            choices = [
                [(0, TRUE)]
                if index < c.start
                else [(1, c.formula), (0, TRUE if c.most is None else negation(c.formula, origin))]
                for c in contains
            ]
            items.append(
                [
                    Item(
                        self._value(
                            every(shape.item(index), *(f for _, f in choice)), owner.is_check
                        ),
                        tuple(count for count, _ in choice),
                    )
                    for choice in itertools.product(*choices)
                ]
            )
        if shape.unique:
            most = smaller(most, self._distinct_items(shape, owner.is_check))
        judges = self._checks(shape, checks)
        return ArrayPlan(
            items, shape.least, most, contains, shape.unique, judges, shape.has_a_repeat
        )

    def _distinct_items(self, shape: Array, is_check: bool) -> int | None:
        """How many distinct items exist, if they are few. No unique array is longer than that."""
        words: set[object] = set()
        for formula in (*shape.prefix, shape.rest):
            alternatives = self._normal_form.alternatives(formula)
            if any(isinstance(a.shape, Array | Object) for a in alternatives):
                return None
            value = self._value(formula, is_check)
            strings = [few_strings(string) for string in value.strings]
            scalars = [SHARED.few_texts(part.language) for part in value.scalars]
            if None in strings or None in scalars:
                return None
            words.update(word for found in strings for word in found or ())
            words.update(
                (w if w[0] in "ntf" else Fraction(w),) for found in scalars for w in found or ()
            )
        return len(words)

    def _object(self, shape: Object, checks: tuple[Formula, ...], owner: Value) -> ObjectPlan:
        names, required, is_check = shape.mentioned(), set(shape.required), owner.is_check
        # Usually no rule reaches a member, and any name can be spelled.
        is_simple = shape.names is TRUE and self._spelling.is_plain and "".join(names).isascii()
        is_simple = is_simple and all(rule.exempt.issuperset(names) for rule in shape.rules)
        own = shape.members
        formulas = [
            own.get(name, TRUE) if is_simple else self._member(shape, name) for name in names
        ]
        members = [
            Member(name, self._value(formula, is_check), name in required)
            for name, formula in zip(names, formulas, strict=True)
        ]
        classes = key_classes(shape, self._closed and not is_check)
        if classes is None:
            # The patterns overlap in too many ways to list, so each rule becomes a check of its
            # own.
            origin, classes = f"{pointer_of(owner.formula)}/patternProperties", [(ANY_TEXT, TRUE)]
            rules = (rule._replace(patterns=(alt(*rule.patterns),)) for rule in shape.rules)
            checks += tuple(Leaf((Object(rules=(rule,)),), origin) for rule in rules)
        extras = [
            Extra(keys, self._value(formula, is_check))
            for language, formula in classes
            for keys in self._keys(shape.names, language, names)
        ]
        most = None if shape.most is None else min(shape.most, MAX_REPEAT)
        order = Order.ANY if is_check else self._order
        if order is not Order.FIXED and all(extra.keys.values for extra in extras):
            # Listed keys can run out. As members they are counted, which takes no search.
            listed = {key: each.value for each in extras for key in sorted(each.keys.values or ())}
            members += (Member(key, value, False) for key, value in listed.items())
            extras, names = [], [*names, *listed]
        judges = self._checks(shape, checks)
        return ObjectPlan(members, extras, names, shape.least, most, judges, order)

    def _breaking(self, banned: Object, owner: Value) -> ObjectPlan:
        """Any object that has a key, or a value under it, which `banned` forbids."""
        origin, names = pointer_of(owner.formula), list(banned.members)
        anything = self._value(TRUE, True)

        def other_than(formula: Formula) -> Value:
            return self._value(negation(formula, origin), True)

        members = [Member(n, anything, False, other_than(f)) for n, f in banned.members.items()]
        members = [member for member in members if self._spelling.allows(member.name)]
        extras = [Extra(keys, anything) for keys in self._keys(TRUE, ANY_TEXT, names)]
        for rule in banned.rules:
            covered = negate(alt(*rule.patterns)) if rule.inverted else alt(*rule.patterns)
            for keys in self._keys(TRUE, covered, names) if rule.formula is not TRUE else ():
                extras.append(Extra(keys, anything, other_than(rule.formula)))
        for keys in self._keys(negation(banned.names, origin), ANY_TEXT, names):
            extras.append(Extra(keys, anything, anything))
        return ObjectPlan(members, extras, names, 0, None, (), Order.ANY, needs_a_breach=True)

    def _member(self, shape: Object, name: str) -> Formula:
        is_allowed = shape.names is TRUE or holds(shape.names, name)
        return shape.member(name) if is_allowed and self._spelling.allows(name) else FALSE

    def _keys(self, wanted: Formula, language: Expr, names: list[str]) -> list[String]:
        """The keys of `language` that satisfy `wanted`, other than `names`."""
        if wanted is TRUE and language is ANY_TEXT:
            return [String(self._spelling.free)]
        result = []
        for allowed, _ in self._normal_form.alternatives(wanted):
            keys = intersect(allowed, String(both(language, self._spelling.free)))
            if isinstance(keys, String) and (unnamed := unnamed_keys(keys, names)):
                result.append(unnamed)
        return result


def _countable(wanted: Contains, origin: str) -> Contains:
    if wanted.least > _MAX_COUNTING_STATES:
        raise ConstraintError(f"{origin}: minContains is limited to {_MAX_COUNTING_STATES:,}")
    return wanted._replace(most=wanted.most and min(wanted.most, _MAX_COUNTING_STATES))
