"""Schemas and tools as a model is shown them. Small models follow a list better than raw JSON."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..schema.outline import Schema, keyword_of, listed_values, parts_of

_MAX_DEPTH = 32
_ITEM = "each item"
_MAX_LISTED_VALUES = 50


def describe_tools(tools: Sequence[Mapping[str, Any]]) -> str:
    """A list of tools for a prompt. Each tool is a dict with a name, description and schema."""
    heads = (": ".join(filter(None, (t["name"], _line(t["description"])))) for t in tools)
    parts = ((head, *describe_fields(t["schema"])) for head, t in zip(heads, tools, strict=True))
    return "\n\n".join(map("\n".join, parts))


def describe_fields(schema: Any, root: Any = None) -> list[str]:
    """A line for each property, as in `- unit (string, optional): The unit of length.`"""
    return list(_Fields(root or schema).lines(schema, 0))


def describe_type(schema: Any) -> str:
    """Such as `"all" or integer`."""
    return _Fields(schema).type_of(schema, 0)


def description_of(schema: Any, root: Any) -> str:
    """What the schema and the types that it refers to say of a value, on one line."""
    texts = (p.get("description") for p in parts_of(schema, root) if not _is_an_option(p, schema))
    return " ".join(dict.fromkeys(map(_line, filter(None, texts))))


class _Fields:
    def __init__(self, root: Any) -> None:
        self._root = root
        #: An object that is used in several places, or inside itself, is described once.
        self._described: set[int] = set()

    def lines(self, schema: Any, depth: int) -> Iterator[str]:
        """For the properties and the documented options of a value, and of the values inside it."""
        parts, indent = parts_of(schema, self._root), "  " * depth
        required = [name for part in parts for name in keyword_of(part, "required", list)]
        for part in parts:
            if id(part) in self._described or depth > _MAX_DEPTH:
                continue
            self._described.add(id(part))
            if _is_an_option(part, schema) and (about := part.get("description")):
                yield f"{indent}- {' or '.join(map(_json, listed_values(part)))}: {_line(about)}"
            for name, member in keyword_of(part, "properties", dict).items():
                yield self._line(indent, name, member, name not in required)
                yield from self.lines(member, depth + 1)
            for name, member in _unnamed_parts(part):
                # A list of objects needs no line for the items, unless they are described.
                has_line = name != _ITEM or description_of(member, self._root)
                yield from [self._line(indent, name, member, False)] if has_line else ()
                yield from self.lines(member, depth + bool(has_line))

    def _line(self, indent: str, name: str, schema: Any, is_optional: bool) -> str:
        about = description_of(schema, self._root)
        notes = self.type_of(schema, 0) + ", optional" * is_optional
        return f"{indent}- {name} ({notes}){about and f': {about}'}"

    def type_of(self, schema: Any, depth: int) -> str:
        names: list[str] = []
        for part in parts_of(schema, self._root):
            if 0 < len(values := listed_values(part)) <= _MAX_LISTED_VALUES:
                names += map(_json, values)
                continue
            for name in keyword_of(part, "type", list) or filter(
                None, [keyword_of(part, "type", str)]
            ):
                if name == "array" and part.get("items") and depth < 2:
                    name = f"array of {self.type_of(part['items'], depth + 1)}"
                names.append(
                    keyword_of(part, "format", str) or name if name == "string" else str(name)
                )
        return " or ".join(dict.fromkeys(names)) or "any"


def _unnamed_parts(schema: Schema) -> Iterator[tuple[str, Schema]]:
    """The schemas of an array's items and of a dictionary's values, each with a label."""
    listed = keyword_of(schema, "prefixItems", list) or keyword_of(schema, "items", list)
    patterns = keyword_of(schema, "patternProperties", dict)
    labelled = [
        *((f"item {number}", item) for number, item in enumerate(listed, 1)),
        (_ITEM, schema.get("items")),
        *((f"any key that matches {pattern}", member) for pattern, member in patterns.items()),
        ("any key", schema.get("additionalProperties")),
    ]
    return ((label, part) for label, part in labelled if part and isinstance(part, dict))


def _is_an_option(part: Schema, whole: Any) -> bool:
    """Whether it is one value among several that `whole` allows."""
    return part is not whole and len(listed_values(part)) == 1


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _line(text: Any) -> str:
    return " ".join(str(text).split())
