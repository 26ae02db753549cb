"""A loose reading of a schema, which tells what it says of a value without validating anything."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._util.pointers import unescape
from .._util.spans import Path, Scalar, scalars_of

#: The `$comment` of the parts of a schema that say what Pydantic's own JSON Schema leaves out.
DERIVED = "as Pydantic validates it"

Schema = dict[str, Any]


class _Described(NamedTuple):
    path: Path | None
    value: Any
    parts: list[Schema]


def parts_of(schema: Any, root: Any, value: Any = None) -> list[Schema]:
    """The schema, and those that it refers to or combines, without the ones unfit for `value`."""
    found: dict[int, Schema] = {}
    pending = [schema]
    while pending:
        part = pending.pop()
        is_new = isinstance(part, dict) and id(part) not in found
        if is_new and part.get("$comment") != DERIVED and _has_its_keys(part, value):
            found[id(part)] = part
            inner = [p for k in ("allOf", "anyOf", "oneOf") for p in keyword_of(part, k, list)]
            pending += reversed([target_of(keyword_of(part, "$ref", str), root), *inner])
    return list(found.values())


def described_scalars(text: str, schema: Any) -> Iterator[tuple[Scalar, list[Schema]]]:
    """Each scalar of a document, with the parts of every schema that may apply to it."""
    document = json.loads(text)
    # By the identity of each path, which is kept alive. Hashing one would walk all of it.
    known = {id(None): _Described(None, document, parts_of(schema, schema, document))}
    for scalar in scalars_of(text):
        path, unknown = scalar.path, []
        while path is not None and id(path) not in known:
            unknown.append(path)
            path = path.parent
        for path in reversed(unknown):
            holder = known[id(path.parent)]
            try:
                value = holder.value[path.step]
            except (LookupError, TypeError):  # A later member with the same key has replaced it.
                value = None
            inner = (_for_step(part, path.step) for part in holder.parts)
            parts = {id(part): part for each in inner for part in parts_of(each, schema, value)}
            known[id(path)] = _Described(path, value, list(parts.values()))
        yield scalar, known[id(scalar.path)].parts


def _has_its_keys(schema: Schema, value: Any) -> bool:
    """Whether an object has the required keys and the tags, which tell a union's branches apart."""
    if not isinstance(value, dict):
        return True
    return all(key in value for key in keyword_of(schema, "required", list)) and all(
        value[key] in (keyword_of(member, "enum", list) or [member.get("const", value[key])])
        for key, member in keyword_of(schema, "properties", dict).items()
        if key in value and isinstance(member, dict)
    )


def _for_step(schema: Schema, step: str | int) -> Any:
    if isinstance(step, str):
        return keyword_of(schema, "properties", dict).get(step, schema.get("additionalProperties"))
    prefix = keyword_of(schema, "prefixItems", list)
    return prefix[step] if step < len(prefix) else schema.get("items")


def keyword_of(schema: Schema, keyword: str, kind: type) -> Any:
    """A keyword's value, or an empty one if it is malformed. The compile reports that."""
    value = schema.get(keyword)
    return value if isinstance(value, kind) else kind()


def listed_values(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else keyword_of(schema, "enum", list)


def target_of(reference: str, root: Any) -> Any:
    target = root if reference.startswith("#") else None
    for step in reference.split("/")[1:]:
        target = target.get(unescape(step)) if isinstance(target, dict) else None
    return target
