"""Which keywords a value breaks, in itself or in its parts."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._util.spans import Path
from ..language.automaton import SHARED
from .logic.validation import holds
from .read import keywords
from .read.documents import Place
from .read.reader import Reader

#: These only hand a value, or its parts, to other schemas. The fault is then in one of those.
_HANDING_ON = {
    *keywords.REFERENCES,
    *("allOf", "if", "then", "else", "properties", "patternProperties", "additionalProperties"),
    *("items", "prefixItems", "additionalItems"),
}
_MAX_QUOTED = 60


class Level(NamedTuple):
    """A value on the path, with the schemas that apply to it, the outermost first."""

    value: Any
    path: Path | None
    depth: int
    places: list[Place]


def descend(reader: Reader, value: Any, steps: list[str | int]) -> list[Level]:
    """A level for the root and for each step, up to the first step that `value` lacks."""
    levels = [Level(value, None, 0, _applying(reader, [reader.documents.root], value))]
    for step in steps:
        try:
            part = levels[-1].value[step]
        except (LookupError, TypeError):
            break
        levels.append(_inside(reader, levels[-1], step, part))
    return levels


def levels_in(reader: Reader, value: Any) -> Iterator[Level]:
    """For the value and all its parts. Read backwards, each comes after its parts, in order."""
    pending = descend(reader, value, [])
    while pending:
        yield (level := pending.pop())
        if isinstance(level.value, dict | list):
            parts = level.value.items() if isinstance(level.value, dict) else enumerate(level.value)
            pending += (_inside(reader, level, step, part) for step, part in parts)


def _inside(reader: Reader, holder: Level, step: str | int, part: Any) -> Level:
    inner = [child for place in holder.places for child in _for_part(reader, place, step)]
    return Level(part, Path(holder.path, step), holder.depth + 1, _applying(reader, inner, part))


def broken_keywords(reader: Reader, level: Level) -> Iterator[tuple[Place, str]]:
    """The keywords that the level's value breaks, those of inner schemas first.

    The schema `false` has no keyword, so the one above it is named, such as `additionalProperties`.
    """
    for place in reversed(level.places):
        if place.schema is False:
            steps = place.pointer.split("/")
            yield place, next((step for step in reversed(steps) if step in keywords.FORMS), "false")
        elif place.schema is not True:
            for keyword in sorted(keywords.in_force(place), key=lambda name: name != "type"):
                if keyword not in _HANDING_ON and not holds(
                    reader.part(place, keyword), level.value
                ):
                    yield place, keyword


def reason_for(place: Place, keyword: str, level: Level) -> str:
    if place.schema is False:
        return "the schema allows no value here"
    if keyword == "required":
        missing = next(name for name in place.schema[keyword] if name not in level.value)
        return f"the required property {_quoted(missing)} is missing"
    if keyword == "x-verbatim":
        return f"{_quoted(level.value)} is not a run of whole words of the source"
    return f"{_quoted(level.value)} breaks {keyword}: {_quoted(place.schema[keyword])}"


def _quoted(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_QUOTED else f"{text[: _MAX_QUOTED - 3]}..."


def _applying(reader: Reader, places: list[Place], value: Any) -> list[Place]:
    """`places`, and the schemas that they apply to the same value, as by `$ref` or `allOf`."""
    found: dict[str, Place] = {}
    pending = places[::-1]
    while pending:
        place = pending.pop()
        if place.pointer in found:
            continue
        found[place.pointer] = place
        for keyword in keywords.in_force(place) if type(place.schema) is dict else ():
            if keyword in keywords.REFERENCES:
                pending.append(reader.documents.resolve(place, keyword))
            elif keyword == "allOf":
                pending += reader.children(place, keyword)
            elif keyword == "if":
                is_met = holds(reader.under(place, "if"), value)
                pending.append(reader.child(place, "then" if is_met else "else"))
            elif keyword in ("anyOf", "oneOf"):
                pending += _intended(reader, reader.children(place, keyword), value)
    return list(found.values())


def _intended(reader: Reader, branches: list[Place], value: Any) -> list[Place]:
    """The branch of an `anyOf` or a `oneOf` that the value was meant for, if that is clear.

    It is a branch that the value satisfies, or else the only one that fits its type and its tags. A
    tag is a property with a `const` or an `enum`, such as `"kind": "cat"`.
    """
    fitting = [branch for branch in branches if holds(reader.formula(branch), value)][:1]
    fitting = fitting or [branch for branch in branches if _fits(reader, branch, value, "type")]
    if len(fitting) > 1 and type(value) is dict:
        fitting = [branch for branch in fitting if _has_its_tags(reader, branch, value)]
    return fitting if len(fitting) == 1 else []


def _has_its_tags(reader: Reader, branch: Place, value: dict[str, Any]) -> bool:
    return all(
        _fits(reader, member, part, "const", "enum")
        for place in _referred(reader, branch)
        for name, part in value.items()
        for member in _for_part(reader, place, name)
    )


def _fits(reader: Reader, start: Place, value: Any, *names: str) -> bool:
    return all(
        holds(reader.part(place, name), value)
        for place in _referred(reader, start)
        for name in names
        if name in keywords.in_force(place)
    )


def _referred(reader: Reader, place: Place) -> Iterator[Place]:
    """`place`, and each schema that a chain of `$ref` leads to from it."""
    seen = set()
    while type(place.schema) is dict and place.pointer not in seen:
        seen.add(place.pointer)
        yield place
        if "$ref" in place.schema:
            place = reader.documents.resolve(place, "$ref")


def _for_part(reader: Reader, place: Place, step: str | int) -> list[Place]:
    """The subschemas of `place` that apply to the member or the item at `step`."""
    found = keywords.in_force(place) if type(place.schema) is dict else {}
    if isinstance(step, int):
        is_old = type(found.get("items")) is list
        prefix, rest = ("items", "additionalItems") if is_old else ("prefixItems", "items")
        if step < len(found.get(prefix, ())):
            return [reader.child(place, prefix, step)]
        return [reader.child(place, rest)] if rest in found else []
    own = [reader.child(place, "properties", step)] if step in found.get("properties", ()) else []
    for source, language in reader.key_patterns(place).items() if found else ():
        if SHARED.matches(language, step):
            own.append(reader.child(place, "patternProperties", source))
    others = "additionalProperties"
    return own or ([reader.child(place, others)] if others in found else [])
