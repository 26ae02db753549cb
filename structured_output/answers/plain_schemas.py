"""A tool's schema for a chat template that reads it keyword by keyword, and knows only a few."""

from typing import Any

from ..constraint.definitions.repairs import with_subschemas
from ..schema.outline import Schema, keyword_of, listed_values, parts_of, target_of
from .descriptions import describe_fields, describe_type, description_of

#: A definition is copied to each place that refers to it, which can multiply them without end.
_MAX_COPIES = 2_000
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}
_USUAL: dict[str, dict[str, Any]] = {
    "object": {"properties": {}, "required": []},
    "array": {"items": {}},
}


def without_references(schema: Schema, describes_parts: bool) -> Schema:
    """With `describes_parts`, an argument's description also lists the fields inside it."""
    plain = _Inliner(schema).inlined(schema, ())
    for name, argument in keyword_of(plain, "properties", dict).items():
        if not isinstance(argument, dict):
            continue
        # Few templates look into the branches of a union.
        is_lost = describes_parts or _is_a_union(argument)
        if is_lost and (lines := describe_fields(_member(schema, name), schema)):
            listed = " ".join(line.strip() for line in lines)
            argument["description"] = f"{description_of(argument, plain)} It has: {listed}".lstrip()
        # Some list an argument's values only if they are strings.
        elif keyword_of(argument, "enum", list) and argument.get("type") != "string":
            argument["description"] = _with_its_type(argument)
    return dict(plain)


def with_every_keyword(schema: Any) -> Any:
    """For a template that raises unless each value has one type and a description."""
    if not isinstance(schema, dict):
        return schema
    parts, about = parts_of(schema, schema), description_of(schema, schema)
    names = [n for p in parts for n in keyword_of(p, "type", list) or [keyword_of(p, "type", str)]]
    names += (_TYPES.get(type(value), "") for part in parts for value in listed_values(part))
    kind = next((name for name in names if name not in ("", "null")), "object")
    if not isinstance(schema.get("type"), str):
        about = _with_its_type(schema)
    full = with_subschemas(_USUAL.get(kind, {}) | schema, lambda part, _: with_every_keyword(part))
    return full | {"type": kind, "description": about}


class _Inliner:
    def __init__(self, root: Schema) -> None:
        self._root, self._copies = root, 0

    def inlined(self, schema: Any, outer: tuple[int, ...]) -> Any:
        """`outer` has the identity of each definition that it stands in."""
        if not isinstance(schema, dict):
            return schema
        own = {k: v for k, v in schema.items() if k not in ("$ref", "$defs", "definitions")}
        own = with_subschemas(own, lambda part, _: self.inlined(part, outer))
        if isinstance(target := target_of(keyword_of(schema, "$ref", str), self._root), dict):
            self._copies += 1
            if id(target) in outer or self._copies > _MAX_COPIES:
                return {k: target[k] for k in ("type", "title") if k in target} | own
            return self.inlined(target, (*outer, id(target))) | own
        for keyword in ("allOf", "anyOf", "oneOf"):
            listed = keyword_of(own, keyword, list)
            others = [part for part in listed if part != {"type": "null"}]
            # An optional model is shown as the model.
            if len(others) == 1 and isinstance(others[0], dict) and _has_parts(others[0]):
                del own[keyword]
                own = others[0] | own | ({"nullable": True} if len(listed) > 1 else {})
        return own


def _with_its_type(schema: Schema) -> str:
    return f"{description_of(schema, schema)} It is: {describe_type(schema)}.".lstrip()


def _has_parts(schema: Schema) -> bool:
    return "properties" in schema or "items" in schema or "enum" in schema


def _is_a_union(schema: Schema) -> bool:
    return "anyOf" in schema or "oneOf" in schema


def _member(schema: Schema, name: str) -> Any:
    members = (keyword_of(part, "properties", dict) for part in parts_of(schema, schema))
    return next((each[name] for each in members if name in each), {})
