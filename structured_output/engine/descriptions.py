"""Schemas and tools as a model is shown them. Small models follow a list better than raw JSON."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..constraint.repairs import with_subschemas
from ..schema.python import DERIVED

_MAX_DEPTH = 6
_MAX_LISTED_VALUES = 50
_FOR_THE_MATCHER = ("x-source", "x-verbatim", "x-pattern")


def shown(schema: Any) -> Any:
    """A schema for a prompt: without the parts that only the matcher needs, which can be long."""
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
    return with_subschemas(copy, lambda part, _: shown(part))


def describe_tools(tools: Sequence[Mapping[str, Any]]) -> str:
    """A list of tools for a prompt. Each tool is a dict with a name, description and schema."""
    heads = (": ".join(filter(None, (t["name"], _line(t["description"])))) for t in tools)
    parts = ((head, *describe_fields(t["schema"])) for head, t in zip(heads, tools, strict=True))
    return "\n\n".join(map("\n".join, parts))


def describe_fields(schema: Any) -> list[str]:
    """A line for each property, as in `- unit (string, optional): The unit of length.`"""
    return list(_Fields(schema).lines(schema, 0))


class _Fields:
    def __init__(self, root: Any) -> None:
        self._root = root
        #: An object that is used in several places, or inside itself, is described once.
        self._described: set[int] = set()

    def lines(self, schema: Any, depth: int) -> Iterator[str]:
        parts = self._parts(schema)
        required = [name for part in parts for name in _get(part, "required", list)]
        for part in parts:
            if id(part) in self._described or depth > _MAX_DEPTH:
                continue
            self._described.add(id(part))
            for name, member in _get(part, "properties", dict).items():
                notes = [self._type(member, 0), *([] if name in required else ["optional"])]
                about = next(filter(None, (p.get("description") for p in self._parts(member))), "")
                ending = f": {_line(about)}" if about else ""
                yield f"{'  ' * depth}- {name} ({', '.join(notes)}){ending}"
                yield from self.lines(member, depth + 1)
            yield from self.lines(part.get("items"), depth)

    def _type(self, schema: Any, depth: int) -> str:
        names: list[str] = []
        for part in self._parts(schema):
            values = [part["const"]] if "const" in part else _get(part, "enum", list)
            if 0 < len(values) <= _MAX_LISTED_VALUES:
                names += (json.dumps(value, ensure_ascii=False) for value in values)
                continue
            for name in _get(part, "type", list) or filter(None, [_get(part, "type", str)]):
                if name == "array" and part.get("items") and depth < 2:
                    name = f"array of {self._type(part['items'], depth + 1)}"
                names.append(_get(part, "format", str) or name if name == "string" else str(name))
        return " or ".join(dict.fromkeys(names)) or "any"

    def _parts(self, schema: Any) -> list[dict[str, Any]]:
        """The schema, and those that it refers to or combines."""
        found: dict[int, dict[str, Any]] = {}
        pending = [schema]
        while pending:
            part = pending.pop()
            if isinstance(part, dict) and id(part) not in found and part.get("$comment") != DERIVED:
                found[id(part)] = part
                inner = [p for k in ("allOf", "anyOf", "oneOf") for p in _get(part, k, list)]
                pending += reversed([self._target(_get(part, "$ref", str)), *inner])
        return list(found.values())

    def _target(self, reference: str) -> Any:
        target = self._root if reference.startswith("#") else None
        for step in reference.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        return target


def _get(schema: dict[str, Any], keyword: str, kind: type) -> Any:
    """A keyword's value, or an empty one if it is malformed. The compile reports that."""
    value = schema.get(keyword)
    return value if isinstance(value, kind) else kind()


def _line(text: Any) -> str:
    return " ".join(str(text).split())
