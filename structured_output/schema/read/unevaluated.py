"""`unevaluatedProperties` and `unevaluatedItems`, as ordinary formulas.

Which properties or items count as evaluated depends on which branches of the schema a value
satisfies. So each combination of branches becomes a case. Within a case the evaluated ones are
known, and the keyword acts like `additionalProperties` or `items`.
"""

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ...errors import ConstraintError
from ...language.expr import Expr
from ...language.limits import checkpoint
from ..logic.formulas import TRUE, Formula, Leaf, every, negation, some
from ..logic.shapes import Array, KeyRule, Object, only_if
from . import keywords
from .documents import Place, Scope

if TYPE_CHECKING:
    from .reader import Reader

_MAX_CASES = 256


class _Case(NamedTuple):
    condition: Formula = TRUE
    everything: bool = False
    names: frozenset[str] = frozenset()
    patterns: tuple[Expr, ...] = ()
    prefix: int = 0
    contains: tuple[Formula, ...] = ()

    def __and__(self, other: "_Case") -> "_Case":
        return _Case(
            every(self.condition, other.condition),
            self.everything or other.everything,
            self.names | other.names,
            tuple(dict.fromkeys(self.patterns + other.patterns)),
            max(self.prefix, other.prefix),
            tuple(dict.fromkeys(self.contains + other.contains)),
        )


def unevaluated(reader: "Reader", place: Place, keyword: str) -> Formula:
    rest, origin = reader.under(place, keyword), f"{place.pointer}/{keyword}"
    options = []
    for case in _Cases(reader, keyword, origin).of(place, ()):
        shape: Array | Object = Array((TRUE,) * case.prefix, some(rest, *case.contains))
        if keyword == "unevaluatedProperties":
            shape = Object(rules=(KeyRule(rest, case.patterns, exempt=case.names),))
        options.append(every(case.condition, TRUE if case.everything else only_if(shape, origin)))
    return some(*options)


class _Cases:
    """Lists the cases of a schema.

    A value need satisfy only one case. So a case may count too little as evaluated, provided that
    the case with the full count is listed too.
    """

    def __init__(self, reader: "Reader", keyword: str, origin: str) -> None:
        self._reader = reader
        self._keyword = keyword
        self._origin = origin
        self._known: dict[tuple[str, Scope], list[_Case]] = {}

    def of(self, place: Place, trail: tuple[str, ...]) -> list[_Case]:
        if type(place.schema) is bool or place.pointer in trail:
            return [_Case()]
        checkpoint()
        key = place.pointer, place.scope
        if key not in self._known:
            self._known[key] = self._list(place, trail)
        return self._known[key]

    def _list(self, place: Place, trail: tuple[str, ...]) -> list[_Case]:
        found = keywords.in_force(place)
        if trail and self._keyword in found:
            return [_Case(everything=True)]
        choices = [
            cases
            for cases in self._choices(place, found, (*trail, place.pointer))
            if any(case[1:] != _Case()[1:] for case in cases)
        ]
        if math.prod(map(len, choices)) > _MAX_CASES:
            raise ConstraintError(
                f"{self._origin}: it depends on more than {_MAX_CASES} combinations of branches; "
                "close each branch with additionalProperties or items instead"
            )
        cases = [self._own(place, found)]
        for choice in choices:
            cases = [a & b for a, b in itertools.product(cases, choice)]
        return cases

    def _own(self, place: Place, found: dict[str, object]) -> _Case:
        schema = place.schema
        if self._keyword == "unevaluatedProperties":
            names = frozenset(schema["properties"] if "properties" in found else ())
            patterns = self._reader.key_patterns(place) if "patternProperties" in found else {}
            return _Case(TRUE, "additionalProperties" in found, names, tuple(patterns.values()))
        listed = type(found.get("items")) is list
        prefix = "items" if listed else "prefixItems"
        counts = "contains" in found and place.scope.draft != 2019
        return _Case(
            everything=("additionalItems" if listed else "items") in found,
            prefix=len(schema[prefix]) if prefix in found else 0,
            contains=(self._reader.under(place, "contains"),) if counts else (),
        )

    def _choices(
        self, place: Place, found: dict[str, object], trail: tuple[str, ...]
    ) -> Iterator[list[_Case]]:
        reader = self._reader

        def given(condition: Formula, child: Place) -> list[_Case]:
            return [_Case(condition) & case for case in self.of(child, trail)]

        for keyword in found:
            if keyword in keywords.REFERENCES:
                yield self.of(reader.documents.resolve(place, keyword), trail)
            elif keyword == "allOf":
                yield from (self.of(child, trail) for child in reader.children(place, keyword))
            elif keyword in ("anyOf", "oneOf"):
                branches = [given(reader.formula(c), c) for c in reader.children(place, keyword)]
                if keyword == "oneOf":
                    yield [case for cases in branches for case in cases]
                else:
                    yield from ([_Case(), *cases] for cases in branches)
            elif keyword == "if":
                test, then, otherwise = (reader.child(place, k) for k in ("if", "then", "else"))
                passes = given(reader.formula(test), test)
                fails = given(negation(reader.opposite.formula(test), self._origin), otherwise)
                yield [a & b for a in passes for b in self.of(then, trail)] + fails
            elif keyword in keywords.DEPENDENCIES:
                for name, needs in place.schema[keyword].items():
                    if type(needs) is dict:
                        present = Leaf((Object(required=(name,)),), self._origin)
                        yield [_Case(), *given(present, reader.child(place, keyword, name))]
