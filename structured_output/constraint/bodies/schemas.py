"""A schema as another program needs it."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...schema.outline import DERIVED
from ..definitions.repairs import subschemas, with_subschemas

_FOR_THE_MATCHER = ("x-source", "x-verbatim", "x-pattern")
#: With one of these, the keys of one object may be listed in several places.
_JOINING = {"allOf", "if", "not", "dependentSchemas", "dependencies", "unevaluatedProperties"}
_BRANCHING = {"anyOf", "oneOf", "$ref"}
#: OpenAI's strict mode takes no others.
_STRICT_KEYWORDS = {
    *("type", "properties", "required", "additionalProperties", "items", "enum", "const", "anyOf"),
    *("$ref", "$defs", "title", "description", "minimum", "maximum", "minItems", "maxItems"),
}


def for_others(schema: Any) -> Any:
    """For a prompt or a stock server: without the parts that only this library reads."""
    if not isinstance(schema, Mapping):
        return schema
    copy = dict(schema)
    if isinstance(parts := copy.get("allOf"), list):
        copy["allOf"] = [
            p for p in parts if not isinstance(p, dict) or p.get("$comment") != DERIVED
        ]
    if "x-pattern" in copy:
        copy["pattern"] = copy["x-pattern"]
    copy = {k: v for k, v in copy.items() if k not in _FOR_THE_MATCHER and (k, v) != ("allOf", [])}
    return with_subschemas(copy, lambda part, _: for_others(part))


def closed_outright(schema: Any) -> Any:
    """It says `additionalProperties: false`, unless that could mean more than `closed` does."""
    return schema if any(map(_joins_objects, _parts(schema))) else _closed(schema)


def is_strict(schema: Any) -> bool:
    """Whether OpenAI's strict mode surely takes it. That refuses a request with any other."""
    return _is_an_object(schema) and all(
        part.keys() <= _STRICT_KEYWORDS
        and not part.keys().isdisjoint(("type", "anyOf", "$ref"))
        and ("$ref" not in part or len(part) == 1)
        and (part.get("type") != "array" or "items" in part)
        and (not _is_an_object(part) or _requires_all(part))
        for part in _parts(schema)
    )


def _is_an_object(schema: Any) -> bool:
    return isinstance(schema, Mapping) and "object" in str(schema.get("type"))


def _requires_all(schema: Mapping[str, Any]) -> bool:
    is_closed = schema.get("additionalProperties") is False
    return is_closed and {*schema.get("required", ())} == {*schema.get("properties", [None])}


def _parts(schema: Any) -> Iterator[Mapping[str, Any]]:
    pending = [schema]
    while pending:
        if isinstance(part := pending.pop(), Mapping):
            yield part
            pending += subschemas(part)


def _joins_objects(schema: Mapping[str, Any]) -> bool:
    if "properties" in schema:
        return not schema.keys().isdisjoint(_JOINING | _BRANCHING)
    joined = subschemas({keyword: schema[keyword] for keyword in _JOINING & schema.keys()})
    return any("properties" in each or "$ref" in each for part in joined for each in _parts(part))


def _closed(schema: Any) -> Any:
    if not isinstance(schema, Mapping):
        return schema
    copy = with_subschemas(schema, lambda part, _: _closed(part))
    listed = copy.get("properties")
    if (
        listed
        and isinstance(listed, Mapping)
        and all(n in listed for n in copy.get("required", ()))
    ):
        copy.setdefault("additionalProperties", False)
    return copy
