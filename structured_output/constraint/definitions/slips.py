"""Slips that leave a schema valid, though it then enforces less than its author meant."""

import difflib
import logging
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from ..._util.sized_cache import SizedCache
from ...errors import ConstraintError
from ...schema.read.keywords import ANNOTATIONS, FORMS, STRUCTURAL
from ...schema.read.sources import unwrap
from .repairs import fingerprint, subschemas, with_subschemas
from .type_names import schema_of_name

_KNOWN = {*FORMS, *ANNOTATIONS, *STRUCTURAL}
#: These are keywords even where their value looks like a schema.
_HOLDING_OBJECTS = {*STRUCTURAL, "default", "example", "examples", "contentSchema"} - {"id"}
_BESIDE_PROPERTIES = {"type", "required", "additionalProperties"}
_LONGEST_KEYWORD = 30
_MAX_WARNINGS = 5

#: A schema, and the part that holds it. Few need their pointer, so it is worked out only then.
_Part = tuple[Any, "_Part | None"]

_log = logging.getLogger(__name__)
#: The warnings for recent constraints, by the hash of their text, and for their tools.
_warnings: SizedCache[int | bytes, list[str]] = SizedCache(
    4096, 1 << 20, lambda found: sum(map(len, found))
)


def looks_like_a_property(name: Any, value: Any) -> bool:
    """As `"city": {"type": "string"}` or `"age": "integer"` does, among a schema's keywords."""
    if not isinstance(name, str) or name.startswith(("$", "x-")):
        return False
    if isinstance(value, Mapping):
        return bool(value.keys() & {*FORMS, "description"})
    is_label = name in FORMS or name in ("title", "description", "id")
    return isinstance(value, str) and not is_label and schema_of_name(value) is not None


def schema_in(given: Any) -> Any:
    """The schema, without any wrapper. Refuses one that is only properties, and so allows all."""
    schema = unwrap(given, _refuse_bare_properties)
    if isinstance(schema, Mapping) and FORMS.keys() & schema.keys() <= _BESIDE_PROPERTIES:
        required = schema.get("required")
        is_closed = schema.get("additionalProperties") is False
        named = required if isinstance(required, list) else ()
        if any(is_closed or name in named for name in _stray_properties(schema)):
            _refuse_bare_properties(schema, "checks none of these properties")
    return schema


def warn_of_slips(schemas: Mapping[str, Any], source: str) -> None:
    """Log the keys that enforce nothing and seem meant to.

    `schemas` are by their pointers, and `source` is the text of the constraint that has them.
    """
    if (found := _warnings.get(hash(source))) is None:
        _warnings.put(hash(source), found := list(_slips(schemas))[:_MAX_WARNINGS])
    for warning in found:
        _log.warning("%s", warning)


def _refuse_bare_properties(schema: Mapping[str, Any], effect: str = "allows any JSON") -> None:
    if not (names := _stray_properties(schema)):
        return
    shown = ", ".join(f'"{name:.40}": {{...}}' for name in names[:3]) + ", ..." * bool(names[3:])
    advice = f'for an object with these keys, write {{"type": "object", "properties": {{{shown}}}}}'
    if _meant(names[0][:_LONGEST_KEYWORD]) == "properties":
        advice = "was 'properties' meant?"
    raise ConstraintError(
        f"#: this schema {effect}, as {names[0]!r:.40} constrains nothing here; {advice}"
    )


def _stray_properties(schema: Mapping[str, Any]) -> list[str]:
    def is_property(name: Any, value: Any) -> bool:
        if isinstance(value, list) and name not in _KNOWN and value:
            # As in `"tags": ["string"]`, or in `"mood": ["good", "bad"]`.
            value = value[0] if len(value) == 1 else {"enum": value}
        is_keyword = name in FORMS or name in _HOLDING_OBJECTS
        return not is_keyword and (looks_like_a_property(name, value) or has_one(name, value))

    def has_one(name: Any, value: Any) -> bool:
        is_free = isinstance(name, str) and not name.startswith(("$", "x-"))
        members = value.items() if is_free and isinstance(value, Mapping) else ()
        return any(looks_like_a_property(*member) for member in members)

    return [name for name, value in schema.items() if is_property(name, value)]


def _slips(schemas: Mapping[str, Any]) -> Iterator[str]:
    for pointer, schema in schemas.items():
        # The same tools come in many lists.
        key = fingerprint(schema) if len(schemas) > 1 else None
        if key is None or (found := _warnings.get(key)) is None:
            found = list(islice(_slips_in(schema), _MAX_WARNINGS))
            if key:
                _warnings.put(key, found)
        yield from (pointer + warning for warning in found)


def _slips_in(root: Any) -> Iterator[str]:
    """Each starts with its pointer from `root`."""
    pending: list[_Part] = [(root, None)]
    for part in pending:
        if not isinstance(schema := part[0], Mapping):
            continue
        pending += [(inner, part) for inner in subschemas(schema)]
        if schema.keys() <= _KNOWN:
            continue
        keys = (k for k in schema if isinstance(k, str) and len(k) <= _LONGEST_KEYWORD)
        misses = {key: meant for key in keys if key not in _KNOWN and (meant := _meant(key))}
        slips = [
            f"{key!r} is not a keyword, and is ignored; was {meant!r} meant?"
            for key, meant in misses.items()
        ]
        if not misses and "properties" not in schema and (names := _stray_properties(schema)):
            slips.append(f"{names[0]!r:.40} is ignored; a property goes under 'properties'")
        yield from (f"{_pointer(part)}: {slip}" for slip in slips)


def _pointer(part: _Part) -> str:
    steps: list[str] = []
    schema, holder = part
    while holder:
        paths: dict[int, str] = {}
        with_subschemas(holder[0], partial(_note_path, paths))
        steps.append(f"/{paths.get(id(schema), '')}")
        schema, holder = holder
    return "".join(reversed(steps))


def _note_path(paths: dict[int, str], schema: Any, path: str) -> None:
    paths.setdefault(id(schema), path)


@lru_cache(maxsize=4096)
def _meant(key: str) -> str | None:
    """The keyword of which `key` is a likely misspelling."""
    plain = _plain(key)
    if key.startswith("x-") and "verb" not in key:
        return None
    by_spelling = {_plain(keyword): keyword for keyword in FORMS}
    close = difflib.get_close_matches(plain, by_spelling, 1, 0.85)
    close += (other for other in by_spelling if len(other) > 3 and sorted(other) == sorted(plain))
    return by_spelling[close[0]] if close else None


def _plain(key: str) -> str:
    return "".join(filter(str.isalnum, key.lower()))
