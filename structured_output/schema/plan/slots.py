"""What may stand at one path of a document, whichever alternatives of its schema are taken.

In `<parameter=n>1</parameter>`, only the schema can tell a string from a number. The constraint and
the parser both get the possible types from here, so they always agree.
"""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple, TypeVar

from ...formats.styles import Constants
from ...language import charset
from ...language.automaton import SHARED
from ...language.expr import NOTHING, Alt, Expr, Text, alt, both, chars, containing
from ...language.regex.lowering import regex_language
from .values import ArrayPlan, ObjectPlan, Scalar, Value

_Plan = TypeVar("_Plan", ArrayPlan, ObjectPlan)
_CONSTANT_TYPES = {"null": "null", "true": "boolean", "false": "boolean"}
_INTEGER = "-?(0|[1-9][0-9]*)"
#: A regex of the texts that are read as each type rather than as a string, constants apart.
_LOOKALIKES = {
    "integer": _INTEGER,
    "number": _INTEGER + r"(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "array": r"\[[\s\S]*\]",
    "object": r"\{[\s\S]*\}",
}


class Slot(NamedTuple):
    values: frozenset[Value]

    @property
    def types(self) -> set[str]:
        """The names of JSON Schema's types."""
        found = {"string" for value in self.values if value.strings}
        found.update("array" for _ in self._containers(ArrayPlan))
        found.update("object" for _ in self._containers(ObjectPlan))
        for scalar in (scalar for value in self.values for scalar in value.scalars):
            for kind, part in scalars_by_type(scalar).items():
                is_whole = kind == "number" and not _has_fractions(part.language)
                found.add("integer" if is_whole else kind)
        return found

    def member(self, name: str) -> "Slot":
        found: list[Value] = []
        for plan in self._containers(ObjectPlan):
            if name in plan.reserved:
                found += (member.value for member in plan.members if member.name == name)
            else:
                found += (extra.value for extra in plan.extras)
        return Slot(frozenset(found))

    def other_members(self, names: Collection[str]) -> "Slot":
        """What may stand under any key other than `names`."""
        found: list[Value] = []
        for plan in self._containers(ObjectPlan):
            found += (member.value for member in plan.members if member.name not in names)
            found += (extra.value for extra in plan.extras)
        return Slot(frozenset(found))

    def item(self) -> "Slot":
        kinds = (kinds for plan in self._containers(ArrayPlan) for kinds in plan.items)
        return Slot(frozenset(item.value for items in kinds for item in items))

    def _containers(self, kind: type[_Plan]) -> list[_Plan]:
        return [p for value in self.values for p in value.containers if isinstance(p, kind)]


def lookalikes(types: Iterable[str], spellings: tuple[Constants, ...]) -> str:
    """A regex of the texts that stand for values of `types`, other than strings."""
    nulls, trues, falses = zip(*spellings, strict=True)
    known = _LOOKALIKES | {"null": "|".join(nulls), "boolean": "|".join(trues + falses)}
    options = "|".join(known[kind] for kind in sorted(types) if kind != "string")
    return rf"[ \t\n\r]*({options})[ \t\n\r]*" if options else r"[^\s\S]"


@lru_cache(maxsize=256)
def lookalike_language(types: frozenset[str], spellings: tuple[Constants, ...]) -> Expr:
    return regex_language(lookalikes(types, spellings)) if types - {"string"} else NOTHING


def scalars_by_type(scalar: Scalar) -> dict[str, Scalar]:
    """Split a scalar into its `null`, `boolean` and `number` parts."""
    language = scalar.language
    parts: dict[str, list[Expr]] = {}
    for part in language.items if isinstance(language, Alt) else (language,):
        word = part.value if isinstance(part, Text) else ""
        parts.setdefault(_CONSTANT_TYPES.get(word, "number"), []).append(part)
    return {kind: Scalar(alt(*found), scalar.multiples) for kind, found in parts.items()}


@lru_cache(maxsize=256)
def _has_fractions(numbers: Expr) -> bool:
    return not SHARED.is_empty(both(numbers, containing(chars(charset.of(".eE")))))
