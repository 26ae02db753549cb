"""A tool's schema for a chat template that reads it keyword by keyword, and knows only a few."""

from typing import Any

from ..schema.outline import Schema, keyword_of, listed_values, parts_of
from .descriptions import describe_fields, description_of

#: A definition is copied to each place that refers to it, which can multiply them without end.
_MAX_COPIES = 2_000
_COMBINERS = ("$ref", "$defs", "definitions", "allOf", "anyOf", "oneOf", "const")
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}


def plain_schema(schema: Schema, describes_parts: bool) -> Schema:
    """With no reference or union in it, and with one type and a description for every value.

    With `describes_parts`, an argument's description also lists the fields inside it.
    """
    plain = _Flattener(schema).flat(schema, ())
    plain = {"properties": {}, "required": []} | plain | {"type": "object"}
    for name, member in _members(parts_of(schema, schema)).items():
        kinds = [part for part in parts_of(member, schema) if "properties" in part]
        # One plain schema cannot show which fields of a union go together.
        if (describes_parts or len(kinds) > 1) and (lines := describe_fields(member, schema)):
            argument = plain["properties"][name]
            listed = " ".join(line.strip() for line in lines)
            argument["description"] = f"{argument['description']} It has: {listed}".lstrip()
    return plain


class _Flattener:
    def __init__(self, root: Schema) -> None:
        self._root, self._copies = root, 0

    def flat(self, schema: Any, outer: tuple[int, ...]) -> Schema:
        """`outer` has the identity of each schema that it stands in."""
        parts = parts_of(schema, self._root)
        plain = {k: v for part in reversed(parts) for k, v in part.items() if k not in _COMBINERS}
        plain |= _type_of(parts) | {"description": description_of(schema, self._root)}
        members, items = _members(parts), plain.pop("items", None)
        for keyword in ("properties", "required", "additionalProperties", "prefixItems"):
            plain.pop(keyword, None)
        self._copies += 1
        is_in_itself = any(id(part) in outer for part in parts)
        if outer and (is_in_itself or self._copies > _MAX_COPIES):
            members, items = {}, None
        outer += tuple(map(id, parts))
        if plain["type"] == "array":
            plain["items"] = self.flat(items, outer) if isinstance(items, dict) else {}
        elif members:
            plain["properties"] = {name: self.flat(one, outer) for name, one in members.items()}
            plain["required"] = _required(parts)
        return plain


def _members(parts: list[Schema]) -> dict[str, Any]:
    return {k: v for part in parts for k, v in keyword_of(part, "properties", dict).items()}


def _required(parts: list[Schema]) -> list[str]:
    """In a union, those that every branch requires."""
    lists = [keyword_of(part, "required", list) for part in parts if "properties" in part]
    is_union = any("anyOf" in part or "oneOf" in part for part in parts)
    names = dict.fromkeys(name for listed in lists for name in listed)
    return [name for name in names if not is_union or all(name in listed for listed in lists)]


def _type_of(parts: list[Schema]) -> Schema:
    """The first type that is not null, with any values that are listed."""
    values = [value for part in parts for value in listed_values(part)]
    names = [
        name
        for part in parts
        for name in keyword_of(part, "type", list) or [keyword_of(part, "type", str)]
    ]
    names += (_TYPES.get(type(value), "") for value in values)
    names += ["object"] * bool(_members(parts))
    found: Schema = {"type": next((name for name in names if name not in ("", "null")), "string")}
    if "null" in names or None in values:
        found["nullable"] = True
    return found | ({"enum": values} if values else {})
