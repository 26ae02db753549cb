"""Build the plan of a formula: one `Value` for each place that a document can reach."""

import itertools
import math
from fractions import Fraction

from ..errors import ConstraintError
from ..language.automaton import SHARED
from ..language.expr import ANY_TEXT, NOTHING, Expr, alt, both, containing, negate, text
from ..language.limits import MAX_REPEAT, checkpoint
from ..language.regex import regex_language
from .formulas import FALSE, TRUE, Formula, Leaf, every, negation, pointer_of
from .normal_form import Alternative, NormalForm
from .numbers import number_language
from .plan import ArrayPlan, Bare, Extra, Item, Member, ObjectPlan, Quote, Value
from .shapes import Array, Constant, Number, Object, String, intersect, smaller
from .strings import few_strings, simplified
from .validation import holds

MAX_PLACES = 50_000

_MAX_KEY_CLASSES = 32
_MAX_COUNTING_STATES = 20_000
_BARE_KEY = regex_language(r'(?! )[^\x00-\x1f:,{}\[\]<"\\]+')


class TooLargeError(ConstraintError):
    """A plan outgrew its limit."""


class Planner:
    """With `closed`, an object that lists its properties takes no others unless it says so."""

    def __init__(
        self, fan_out: int, closed: bool, quote: Quote | None, limit: int = MAX_PLACES
    ) -> None:
        #: The strings and the keys that can be spelled.
        self._strings = String(negate(containing(text(quote.name)))) if quote else None
        self._names = _BARE_KEY if quote else ANY_TEXT
        self._normal_form = NormalForm(fan_out)
        self._closed = closed
        self._limit = limit
        self._by_formula: dict[Formula, Value] = {}
        self._by_alternatives: dict[tuple[Alternative, ...], Value] = {}
        self._pending: list[tuple[Value, list[Alternative]]] = []
        self._size = 0

    def values(self, root: Formula) -> list[Value]:
        """The root's value, and then all that it reaches."""
        self._value(root)
        for value, alternatives in self._pending:
            checkpoint()
            for shape, checks in alternatives:
                if isinstance(shape, Array):
                    value.containers.append(self._array(shape, checks, value))
                elif isinstance(shape, Object):
                    value.containers.append(self._object(shape, checks, value))
        values = [value for value, _ in self._pending]
        plans = [plan for value in values for plan in value.containers]
        self._normal_form.read_all([check for plan in plans for check in plan.checks])
        return values

    def _value(self, formula: Formula) -> Value:
        self._size += 1
        if self._size > self._limit:
            raise TooLargeError(
                f"{pointer_of(formula)}: the schema unfolds into more than {self._limit:,} "
                "properties and items; simplify it"
            )
        value = self._by_formula.get(formula)
        if value is None:
            alternatives = self._normal_form.alternatives(formula)
            key = tuple(alternatives)
            value = self._by_alternatives.get(key)
            if value is None:
                value = self._scalars(formula, alternatives)
                self._pending.append((value, alternatives))
                if value or any(isinstance(a.shape, Array | Object) for a in alternatives):
                    self._by_alternatives[key] = value  # An empty one keeps its own place to blame.
            self._by_formula[formula] = value
        return value

    def _scalars(self, formula: Formula, alternatives: list[Alternative]) -> Value:
        value = Value(formula)
        listed: set[str] = set()
        exact: list[Expr] = []
        for shape, _ in alternatives:
            if isinstance(shape, Constant):
                exact.append(text(shape.text))
            elif isinstance(shape, Number):
                language, needs_check = number_language(shape)
                if not needs_check:
                    exact.append(language)
                elif language is not NOTHING:
                    check = Leaf((shape,), f"{pointer_of(formula)}/multipleOf")
                    value.bare.append(Bare(language, (check,)))
            elif isinstance(shape, String) and (string := self._spellable(shape)):
                listed |= string.values or set()
                value.strings += [] if string.values else [string]
        if listed:
            value.strings.append(String(values=frozenset(listed)))
        if (language := alt(*exact)) is not NOTHING:
            value.bare.append(Bare(language))
        return value

    def _spellable(self, shape: String) -> String | None:
        kept = intersect(shape, self._strings) if self._strings else shape
        return simplified(kept) if isinstance(kept, String) else None

    def _array(self, shape: Array, checks: tuple[Formula, ...], owner: Value) -> ArrayPlan:
        origin = pointer_of(owner.formula)
        most = None if shape.most is None else min(shape.most, MAX_REPEAT)
        contains = tuple(c for c in shape.contains if c.least or c.most is not None)
        states = math.prod(1 + max(c.least, c.most or 0) for c in contains)
        if contains and (
            len(contains) > 4 or states * max(shape.least, most or 1) > _MAX_COUNTING_STATES
        ):
            checks, contains = (
                (*checks, Leaf((Array(contains=contains),), f"{origin}/contains")),
                (),
            )
        items = []
        for index in range(max([len(shape.prefix), *(c.start for c in contains)]) + 1):
            # An item may go uncounted where that cannot hide an excess.
            choices = [
                [(0, TRUE)]
                if index < c.start
                else [(1, c.formula), (0, TRUE if c.most is None else negation(c.formula, origin))]
                for c in contains
            ]
            items.append(
                [
                    Item(
                        self._value(every(shape.item(index), *(formula for _, formula in choice))),
                        tuple(count for count, _ in choice),
                    )
                    for choice in itertools.product(*choices)
                ]
            )
        if shape.unique:
            checks = (*checks, Leaf((Array(unique=True),), f"{origin}/uniqueItems"))
            most = smaller(most, self._distinct_items(shape))
        return ArrayPlan(items, shape.least, most, contains, shape.unique, checks)

    def _distinct_items(self, shape: Array) -> int | None:
        """How many different items there are, if that is few. The array ends with the last."""
        words: set[object] = set()
        for formula in (*shape.prefix, shape.rest):
            alternatives = self._normal_form.alternatives(formula)
            if any(isinstance(a.shape, Array | Object) for a in alternatives):
                return None
            value = self._value(formula)
            strings = [few_strings(string) for string in value.strings]
            bare = [SHARED.few_texts(part.language) for part in value.bare]
            if None in strings or None in bare:
                return None
            words.update(word for found in strings for word in found or ())
            words.update(
                (w if w[0] in "ntf" else Fraction(w),) for found in bare for w in found or ()
            )
        return len(words)

    def _object(self, shape: Object, checks: tuple[Formula, ...], owner: Value) -> ObjectPlan:
        names, required = shape.mentioned(), set(shape.required)
        members = []
        for name in names:
            spellable = name.isascii() or text(name) is not NOTHING
            spellable = spellable and SHARED.matches(self._names, name)
            allowed = spellable and (shape.names is TRUE or holds(shape.names, name))
            formula = shape.member(name) if allowed else FALSE
            members.append(Member(name, self._value(formula), name in required))
        classes = self._key_classes(shape)
        if classes is None:
            origin = f"{pointer_of(owner.formula)}/patternProperties"
            checks, classes = (
                (*checks, Leaf((Object(rules=shape.rules),), origin)),
                [(ANY_TEXT, TRUE)],
            )
        extras = [
            Extra(keys, self._value(formula))
            for language, formula in classes
            for keys in self._keys(shape, both(language, self._names), names)
        ]
        most = None if shape.most is None else min(shape.most, MAX_REPEAT)
        return ObjectPlan(members, extras, names, shape.least, most, None, checks)

    def _keys(self, shape: Object, language: Expr, names: list[str]) -> list[String]:
        if shape.names is TRUE and language is ANY_TEXT:
            return [String()]
        result = []
        for allowed, _ in self._normal_form.alternatives(shape.names):
            keys = intersect(allowed, String(language))
            if isinstance(keys, String) and (keys := simplified(keys)):
                few = few_strings(keys)
                if few is None:
                    result.append(keys)
                elif unnamed := frozenset(few).difference(names):
                    result.append(String(values=unnamed))
        return result

    def _key_classes(self, shape: Object) -> list[tuple[Expr, Formula]] | None:
        """Unnamed keys, split by the patterns that they match. `None` if there are too many."""
        if shape.is_closed:
            return []
        closes = self._closed and shape.declared is not None
        closes = closes and not any(rule.inverted for rule in shape.rules)
        patterns = dict.fromkeys(pattern for rule in shape.rules for pattern in rule.patterns)
        classes: list[tuple[Expr, frozenset[Expr]]] = [(ANY_TEXT, frozenset())]
        for pattern in patterns:
            split = []
            for language, matched in classes:
                inside, outside = both(language, pattern), both(language, negate(pattern))
                if SHARED.is_empty(both(pattern, *matched)):
                    split.append((language, matched))
                else:
                    halves = [(inside, matched | {pattern}), (outside, matched)]
                    split += [half for half in halves if not SHARED.is_empty(half[0])]
            classes = split
            if len(classes) > max(_MAX_KEY_CLASSES, len(patterns) + 1):
                return None
        result = []
        for language, matched in classes:
            rules = (r for r in shape.rules if matched.isdisjoint(r.patterns) == r.inverted)
            formula = every(*(rule.formula for rule in rules))
            if formula is not FALSE and (matched or not closes):
                result.append((language, formula))
        return result
