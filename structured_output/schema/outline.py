"""A loose reading of a schema, which tells what it says of a value without validating anything."""

from typing import Any

from .._util.pointers import unescape

#: The `$comment` of the parts of a schema that say what Pydantic's own JSON Schema leaves out.
DERIVED = "as Pydantic validates it"

Schema = dict[str, Any]


def parts_of(schema: Any, root: Any) -> list[Schema]:
    """The schema, and those that it refers to or combines."""
    found: dict[int, Schema] = {}
    pending = [schema]
    while pending:
        part = pending.pop()
        if isinstance(part, dict) and id(part) not in found and part.get("$comment") != DERIVED:
            found[id(part)] = part
            inner = [p for k in ("allOf", "anyOf", "oneOf") for p in keyword_of(part, k, list)]
            pending += reversed([_target(keyword_of(part, "$ref", str), root), *inner])
    return list(found.values())


def keyword_of(schema: Schema, keyword: str, kind: type) -> Any:
    """A keyword's value, or an empty one if it is malformed. The compile reports that."""
    value = schema.get(keyword)
    return value if isinstance(value, kind) else kind()


def _target(reference: str, root: Any) -> Any:
    target = root if reference.startswith("#") else None
    for step in reference.split("/")[1:]:
        target = target.get(unescape(step)) if isinstance(target, dict) else None
    return target
