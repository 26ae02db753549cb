"""Read the keywords of a schema into a formula."""

import copy
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

from ..._util.pointers import escape
from ...errors import ConstraintError
from ...language.expr import ANY_TEXT, Expr
from ...language.limits import MAX_REPEAT, checkpoint
from ...language.quotes import quote_of
from ..logic.formulas import FALSE, TRUE, ExactlyOne, Formula, Leaf, Located, every, negation, some
from ..logic.shapes import (
    BY_TYPE,
    ONE,
    Array,
    Bound,
    Contains,
    KeyRule,
    Members,
    Number,
    Object,
    Shape,
    String,
    exact,
    intersect,
    only_if,
    shapes_of_values,
)
from ..texts.formats import DISPUTED, format_shape
from ..texts.patterns import pattern_language
from . import keywords
from .documents import Documents, Place, Scope
from .unevaluated import unevaluated

_PLAIN = {name: Leaf(shapes) for name, shapes in BY_TYPE.items()}
_PLAIN["integer"] = Leaf((Number(step=ONE),))
_KEYWORDS = frozenset(keywords.FORMS)
#: Keywords that change the meaning of another.
_COMPANIONS = {
    "type": ("nullable",),
    "minimum": ("exclusiveMinimum",),
    "maximum": ("exclusiveMaximum",),
    "contains": ("minContains", "maxContains"),
}
# These are looked for in a schema's JSON text, which is far quicker than a walk.
_DISPUTED_FORMAT = re.compile(f'"format": "(?:{"|".join(DISPUTED)})"')
_REFERENCE = re.compile(r'"\$(?:ref|dynamicRef|recursiveRef)"')


class Reader:
    """Reads each subschema when it is first needed.

    Simple subschemas take a fast path that does not record them in `places`. `listing` turns that
    off, for callers that report on every keyword.

    Validators differ on some formats. A reader gives the values that all of them accept, and its
    `opposite` those that any may accept. Whatever is negated is read by the opposite, so that no
    validator finds it satisfied.
    """

    def __init__(self, schema: Any, others: Mapping[str, Any], listing: bool = False) -> None:
        self._listing = listing
        self.documents = Documents(schema, others)
        #: The schemas that have been read so far.
        self.places: list[Place] = []
        self._formulas: dict[tuple[str, Scope], Formula] = {}
        self._all = [schema, *others.values()]
        self._is_lenient = False
        self.root = self.formula(self.documents.root)

    @cached_property
    def opposite(self) -> "Reader":
        if not _DISPUTED_FORMAT.search(json.dumps(self._all)):
            return self
        twin = copy.copy(self)
        twin._is_lenient, twin._formulas, twin.opposite = True, {}, self
        return twin

    def formula(self, place: Place) -> Formula:
        if type(place.schema) is bool or place.schema == {}:
            return FALSE if place.schema is False else TRUE
        key = place.pointer, place.scope
        formula = self._formulas.get(key)
        if formula is None:
            # Where both readings are the same they share a formula, which makes for smaller plans.
            if self._is_lenient and not _may_be_disputed(place.schema):
                formula = self.opposite.formula(place)
            else:
                formula = Located(place.pointer, partial(self._read, place))
            self._formulas[key] = formula
        return formula

    def child(self, place: Place, keyword: str, key: str | int | None = None) -> Place:
        if key is None:
            return self.documents.descend(place, place.schema.get(keyword, True), keyword)
        path = f"{keyword}/{escape(str(key))}"
        return self.documents.descend(place, place.schema[keyword][key], path)

    def children(self, place: Place, keyword: str) -> list[Place]:
        return [self.child(place, keyword, index) for index in range(len(place.schema[keyword]))]

    def under(self, place: Place, keyword: str, key: str | int | None = None) -> Formula:
        schema = place.schema.get(keyword) if key is None else place.schema[keyword][key]
        if type(schema) is dict and not self._listing:
            # Most schemas are a type and some annotations, or that and a list of strings.
            name, keywords_used = schema.get("type"), schema.keys() & _KEYWORDS
            if type(name) is str and name in _PLAIN and len(keywords_used) == 1:
                return _PLAIN[name]
            if keywords_used == ({"enum", "type"} if name == "string" else {"enum"}):
                words = schema["enum"]
                if type(words) is list and set(map(type, words)) == {str}:
                    pointer = f"{place.pointer}/{keyword}" + (
                        "" if key is None else f"/{escape(str(key))}"
                    )
                    return Leaf((String(values=frozenset(words)),), pointer)
        return self.formula(self.child(place, keyword, key))

    def part(self, place: Place, keyword: str) -> Formula:
        """The formula of a single keyword of `place`, without the others."""
        if keyword not in keywords.SHAPING:
            return every(*self._apply(place, keyword))
        names = {keyword, *_COMPANIONS.get(keyword, ())}
        found = {name: value for name, value in keywords.in_force(place).items() if name in names}
        return Leaf(self._shapes(place._replace(schema=found), found))

    def pattern(self, source: str, pointer: str) -> Expr:
        try:
            return pattern_language(source)
        except ConstraintError as error:
            raise ConstraintError(f"{pointer}: {error}") from None

    def key_patterns(self, place: Place) -> dict[str, Expr]:
        return {
            source: self.pattern(source, f"{place.pointer}/patternProperties/{escape(source)}")
            for source in place.schema.get("patternProperties", ())
        }

    def _read(self, place: Place, located: Located) -> Formula:
        checkpoint()
        found = keywords.in_force(place)
        located.keywords += found
        self.places.append(place)
        own = Leaf(self._shapes(place, found), place.pointer)
        if found.keys() <= keywords.SHAPING:
            return own
        # The order of the parts is the order in which their properties are generated.
        parts = [] if "properties" in found or keywords.SHAPING.isdisjoint(found) else [own]
        return every(
            *parts,
            *(
                part
                for keyword in found
                for part in ([own] if keyword == "properties" else self._apply(place, keyword))
            ),
        )

    def _apply(self, place: Place, keyword: str) -> Iterator[Formula]:
        """The conditions of a keyword that combines schemas or lists values."""
        value, pointer = place.schema[keyword], f"{place.pointer}/{keyword}"
        if keyword in keywords.REFERENCES:
            yield self.formula(self.documents.resolve(place, keyword))
        elif keyword in ("enum", "const"):
            yield Leaf(shapes_of_values(value if keyword == "enum" else [value]), pointer)
        elif keyword in ("allOf", "anyOf", "oneOf"):
            children = self.children(place, keyword)
            parts = tuple(map(self.formula, children))
            if keyword == "oneOf":
                yield ExactlyOne(parts, tuple(map(self.opposite.formula, children)), pointer)
            else:
                yield every(*parts) if keyword == "allOf" else some(*parts)
        elif keyword == "not":
            yield negation(self.opposite.under(place, "not"), pointer)
        elif keyword == "if" and ("then" in place.schema or "else" in place.schema):
            test, then, otherwise = (self.under(place, name) for name in ("if", "then", "else"))
            fails = negation(self.opposite.under(place, "if"), pointer)
            yield some(every(test, then), every(fails, otherwise))
        elif keyword in keywords.DEPENDENCIES:
            for name, needs in value.items():
                absent = only_if(Object(Members({name: FALSE})), pointer)
                listed = needs if type(needs) is list else []
                present = Leaf((Object(required=tuple(dict.fromkeys([name, *listed]))),), pointer)
                schema = TRUE if needs is listed else self.under(place, keyword, name)
                yield some(absent, every(present, schema))
        elif keyword in ("unevaluatedProperties", "unevaluatedItems"):
            yield unevaluated(self, place, keyword)

    def _shapes(self, place: Place, found: dict[str, Any]) -> tuple[Shape, ...]:
        types = found.get("type", [*BY_TYPE])
        if found.get("x-verbatim") and "string" not in types:
            raise ConstraintError(
                f"{place.pointer}/x-verbatim: only a string can quote; put it on the strings inside"
            )
        if type(types) is str:
            if types in _READERS and not found.get("nullable"):
                shape = _READERS[types][1](self, place, found)
                return () if shape is None else (shape,)
            types = [types]
        shapes: list[Shape | None] = []
        for name in dict.fromkeys([*types, "null"] if found.get("nullable") else types):
            if name == "integer":
                shapes += [] if "number" in types else [intersect(_number(found), Number(step=ONE))]
            elif name in _READERS and not _READERS[name][0].isdisjoint(found):
                shapes.append(_READERS[name][1](self, place, found))
            else:
                shapes += BY_TYPE[name]
        return tuple(shape for shape in shapes if shape is not None)

    def _string(self, place: Place, found: dict[str, Any]) -> Shape | None:
        shape = String(ANY_TEXT, *_counts(place, found, "Length"))
        if "pattern" in found:
            language = self.pattern(found["pattern"], f"{place.pointer}/pattern")
            shape = shape._replace(language=language)
        if found.get("x-verbatim"):
            shape = shape._replace(quoting=self._quote(place))
        if "format" not in found:
            return shape
        return intersect(shape, format_shape(found["format"], self._is_lenient))

    def _quote(self, place: Place) -> Expr:
        source = self.documents.source_of(place)
        if type(source) is not str:
            raise ConstraintError(
                f"{place.pointer}/x-verbatim: there is no text to quote; give it as `source`, or "
                'as a string under "x-source" at the root of the schema'
            )
        return quote_of(source)

    def _array(self, place: Place, found: dict[str, Any]) -> Shape:
        prefix, rest = ("prefixItems", "items")
        if type(found.get("items")) is list:
            prefix, rest = "items", "additionalItems"
        contains: tuple[Contains, ...] = ()
        if "contains" in found:
            least, most = _counts(place, {"minContains": 1} | found, "Contains")
            wanted = self.under(place, "contains")
            contains = (Contains(wanted, least, most),)
            # An upper limit counts the items that any validator may count.
            if most is not None and self.opposite is not self:
                counted = self.opposite.formula(self.child(place, "contains"))
                if counted is not self.formula(self.child(place, "contains")):
                    contains = (Contains(wanted, least), Contains(counted, 0, most))
        return Array(
            tuple(map(self.formula, self.children(place, prefix))) if prefix in found else (),
            self.under(place, rest),
            *_counts(place, found, "Items"),
            found.get("uniqueItems", False),
            contains,
        )

    def _object(self, place: Place, found: dict[str, Any]) -> Shape:
        names = found.get("properties", ())
        members = Members({name: self.under(place, "properties", name) for name in names})
        patterns = self.key_patterns(place) if "patternProperties" in found else {}
        rules = [
            KeyRule(self.under(place, "patternProperties", source), (language,), inverted=False)
            for source, language in patterns.items()
        ]
        if "additionalProperties" in found:
            others = self.under(place, "additionalProperties")
            rules.append(KeyRule(others, tuple(patterns.values()), exempt=frozenset(names)))
        return Object(
            members,
            tuple(names) if "properties" in found else None,
            tuple(dict.fromkeys(found.get("required", ()))),
            tuple(rules),
            self.under(place, "propertyNames") if "propertyNames" in found else TRUE,
            *_counts(place, found, "Properties"),
        )


def _may_be_disputed(schema: Any) -> bool:
    text = json.dumps(schema)
    return bool(_DISPUTED_FORMAT.search(text) or _REFERENCE.search(text))


def _number(found: dict[str, Any]) -> Number:
    shape: Any = Number(step=exact(found["multipleOf"]) if "multipleOf" in found else None)
    for side, field in (("Minimum", "low"), ("Maximum", "high")):
        inclusive, exclusive = found.get(side.lower()), found.get(f"exclusive{side}", False)
        bounds = [] if inclusive is None else [_bound(inclusive, exclusive is True)]
        bounds += [] if type(exclusive) is bool else [_bound(exclusive, True)]
        for bound in bounds:
            shape = intersect(shape, Number()._replace(**{field: bound}))  # type: ignore[arg-type]
    return shape  # type: ignore[no-any-return]


def _bound(value: float, exclusive: bool) -> Bound:
    return Bound(exact(value), exclusive, type(value) is float)


def _counts(place: Place, found: dict[str, Any], noun: str) -> tuple[int, int | None]:
    least, most = int(found.get(f"min{noun}", 0)), found.get(f"max{noun}")
    if least > MAX_REPEAT:
        raise ConstraintError(f"{place.pointer}/min{noun}: the limit is {MAX_REPEAT:,}; lower it")
    return least, None if most is None else int(most)


_READERS: dict[str, tuple[set[str], Callable[[Reader, Place, dict[str, Any]], Shape | None]]] = {
    "number": (keywords.NUMBER, lambda _reader, _place, found: _number(found)),
    "string": (keywords.STRING, Reader._string),
    "array": (keywords.ARRAY, Reader._array),
    "object": (keywords.OBJECT, Reader._object),
}
