"""Types as Python and other languages name them, as JSON Schema."""

import ast
import re
from typing import Any

_NAMES = {
    "null": "null none nonetype",
    "boolean": "boolean bool",
    "integer": "integer int long",
    "number": "number float double",
    "string": "string str",
    "array": "array list tuple set sequence arraylist",
    "object": "object dict mapping map hashmap",
}
_TYPES = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_ANY = ("any", "type_unspecified")
_MAX_CHARACTERS = 200


def schema_of_name(name: Any) -> dict[str, Any] | None:
    """For `int`, `STRING`, `Optional[list[str]]` or a list of such. `None` if it is not evident."""
    if isinstance(name, list):
        parts = [schema_of_name("null" if one is None else one) for one in name]
        known = [part for part in parts if part is not None]
        return _union(known) if known and len(known) == len(parts) else None
    if not isinstance(name, str) or len(name) > _MAX_CHARACTERS:
        return None
    try:
        source = name.strip().lower().removesuffix(", optional")
        return _schema(ast.parse(re.sub(r"(\w+)\[\]", r"list[\1]", source), mode="eval").body)
    except (SyntaxError, ValueError, KeyError):
        return None


def _schema(node: ast.expr) -> dict[str, Any]:
    match node:
        case ast.Name(name) | ast.Attribute(ast.Name("typing"), name):
            unique = {"uniqueItems": True} if name == "set" else {}
            return {} if name in _ANY else {"type": _TYPES[name], **unique}
        case ast.BinOp(left, ast.BitOr(), right):
            return _union([_schema(left), _schema(right)])
        case ast.Subscript(ast.Name(name) | ast.Attribute(_, name) as outer, inner):
            return _generic(name, outer, inner.elts if isinstance(inner, ast.Tuple) else [inner])
    raise ValueError("it is not a type")


def _generic(name: str, outer: ast.expr, arguments: list[ast.expr]) -> dict[str, Any]:
    match name, arguments:
        case "optional", [inner]:
            return _union([_schema(inner), {"type": "null"}])
        case "union", _:
            return _union(list(map(_schema, arguments)))
        case "tuple", [item, ast.Constant(value)] if value is ...:
            return {"type": "array", "items": _schema(item)}
        case "tuple", _:
            count, items = len(arguments), list(map(_schema, arguments))
            return {"type": "array", "prefixItems": items, "minItems": count, "maxItems": count}
        case _, [item] if _TYPES[name] == "array":
            return _schema(outer) | {"items": _schema(item)}
        case _, [key, value] if _TYPES[name] == "object" and _schema(key) == {"type": "string"}:
            return {"type": "object", "additionalProperties": _schema(value)}
    raise ValueError("it is not a type")


def _union(parts: list[dict[str, Any]]) -> dict[str, Any]:
    if not all(parts):
        return {}
    if all(part.keys() == {"type"} and isinstance(part["type"], str) for part in parts):
        return {"type": list(dict.fromkeys(part["type"] for part in parts))}
    return {"anyOf": parts}
