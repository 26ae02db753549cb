"""From a tool's definition to the schema of its arguments."""

import re
from collections.abc import Mapping
from typing import Any

from ...errors import ConstraintError
from ...formats.tool_calls import Format
from ...schema.read.keywords import DEPENDENCIES, OBJECT
from ..reading import plain
from .repairs import Repair, from_text, repaired, with_subschemas
from .slips import looks_like_a_property
from .tool_lists import SCHEMA_FIELDS, Entry

_NAME = re.compile(r"[^\s{}<>\"\\\x00-\x1f\ud800-\udfff]{1,256}")
_TABLES = ("$defs", "definitions")
#: Keywords that belong in the schema, and are sometimes put beside it.
_STRAYS = (*_TABLES, "properties", "required", "additionalProperties")
#: With one of these, a schema says for itself what its properties are.
_SELF_DESCRIBING = {"properties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf"}
#: Keys that `_bare_properties` must not take for properties, even if their value is an object.
_NO_PROPERTIES = {*_TABLES, *OBJECT, *DEPENDENCIES, "unevaluatedProperties", "const", "default"}
_NO_PROPERTIES |= {"not", "if", "then", "else", "example", "examples", "components"}
#: A custom tool is called as a function of one string, as vLLM shows it to a model.
_CUSTOM = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
    "additionalProperties": False,
}


def callable_tools(entries: list[Entry], form: Format) -> list[dict[str, Any]]:
    """The tools' definitions. Raises `ConstraintError` for one that `form` cannot call."""
    tools = []
    for entry in entries:
        check_name(entry.name, entry.pointer, form)
        tool = define(entry, [])
        types, tool["schema"]["type"] = tool["schema"]["type"], "object"
        if "object" not in (types if isinstance(types, list) else [types]):
            raise ConstraintError(f"{tool['pointer']}/type: arguments are an object; say 'object'")
        tools.append(tool)
    return tools


def check_name(name: str, pointer: str, form: Format) -> None:
    if not _NAME.fullmatch(name) or set(name) & set(form.name_ends):
        raise ConstraintError(
            f"{pointer}/name: {name!r:.80} is not a name; use 1 to 256 characters, "
            f'with no spaces and none of "\\{{}}<>{form.name_ends}'
        )


def define(entry: Entry, repairs: list[Repair]) -> dict[str, Any]:
    """Its name, description, schema and pointer, whether it is strict, and any grammar."""
    fields, pointer = entry.fields, entry.pointer
    tool = {"name": entry.name, "description": fields.get("description") or ""}
    if entry.is_custom:
        tool |= {"schema": dict(_CUSTOM), "pointer": f"{pointer}/format", "strict": True}
        return tool | ({"grammar": grammar} if (grammar := _grammar(entry)) else {})
    given = [field for field in SCHEMA_FIELDS if fields.get(field) is not None]
    if any(fields[field] != fields[given[0]] for field in given[1:]):
        raise ConstraintError(f"{pointer}: it has both {given[0]} and {given[1]}; keep one")
    field = given[0] if given else "parameters"
    schema, is_strict, place = fields.get(field), fields.get("strict") is True, f"{pointer}/{field}"
    schema = _arguments({} if schema is None else plain(schema), entry, place, repairs)
    schema = {"type": "object", **schema}
    return tool | {"schema": schema, "pointer": place, "strict": is_strict}


def call_list(tools: list[dict[str, Any]], is_parallel: bool, opens: bool) -> dict[str, Any]:
    """The schema of `[{"name": ..., "parameters": ...}, ...]`.

    `closed` applies to a whole schema. So where a caller sets it only for the strict tools, `opens`
    gives the others an explicit `additionalProperties`.
    """
    calls = []
    for tool in tools:
        schema = _opened(tool["schema"]) if opens and not tool["strict"] else tool["schema"]
        # With an identifier of its own, a tool's "#" goes on meaning that tool's schema.
        own = {"$id": f"tool-{tool['name'].encode(errors='replace').hex()}", **schema}
        parts = {
            "name": {"const": tool["name"]},
            "parameters": {"allOf": [{"type": "object"}, own]},
        }
        call = {"type": "object", "properties": parts, "required": list(parts)}
        calls.append(call | {"additionalProperties": False})
    single = {} if is_parallel else {"maxItems": 1}
    return {"type": "array", "items": {"anyOf": calls}, "minItems": 1, **single}


def _arguments(source: Any, entry: Entry, pointer: str, repairs: list[Repair]) -> Any:
    if isinstance(source, str) or source == []:
        source = from_text(source, pointer, repairs)
    if not isinstance(source, Mapping):
        raise ConstraintError(f"{pointer}: a schema is an object, not {type(source).__name__}")
    schema = dict(source)
    if wrapper := _wrapper_in(schema):
        repairs.append(Repair(f"{pointer}/{wrapper}", "the schema itself"))
        schema = dict(schema[wrapper])
    if names := _bare_properties(schema):
        repairs.append(Repair(pointer, f"a schema with the properties {', '.join(names):.80}"))
        schema["properties"] = {name: schema.pop(name) for name in names}
    for keyword in _STRAYS:
        stray, own = entry.fields.get(keyword), schema.get(keyword)
        if stray is None or stray == own or (keyword == "required" and isinstance(stray, bool)):
            continue
        if isinstance(stray, Mapping) and isinstance(own, Mapping) and keyword in _TABLES:
            stray = {**stray, **own}
        elif own and stray:
            raise ConstraintError(
                f"{entry.pointer}/{keyword}: the schema has another '{keyword}'; keep one"
            )
        schema[keyword] = own if own and not stray else stray
        repairs.append(Repair(f"{entry.pointer}/{keyword}", f"part of {pointer}"))
    return repaired(schema, pointer, repairs) if schema else {"additionalProperties": False}


def _wrapper_in(schema: dict[str, Any]) -> str | None:
    """Bedrock's `{"json": ...}`, or OpenAI's `{"name": ..., "schema": ...}`."""
    labels = {k for k in ("name", "description", "strict") if isinstance(schema.get(k), str | bool)}
    for wrapper in ("json", "schema"):
        inner = schema.get(wrapper)
        if schema.keys() - labels == {wrapper} and isinstance(inner, Mapping):
            return wrapper if "properties" in inner else None
    return None


def _bare_properties(schema: dict[str, Any]) -> list[str]:
    """The properties of a schema without `properties`, such as `{"city": {"type": "string"}}`."""
    if schema.keys() & _SELF_DESCRIBING or schema.get("type") == "array":
        return []
    others = {name: value for name, value in schema.items() if name not in _NO_PROPERTIES}
    return [name for name, value in others.items() if looks_like_a_property(name, value)]


def _grammar(entry: Entry) -> dict[str, str] | None:
    form = entry.fields.get("format") or {"type": "text"}
    if isinstance(form, Mapping) and form.get("type") == "text":
        return None
    inner = form.get("grammar", form) if isinstance(form, Mapping) else None
    if not (
        isinstance(inner, Mapping)
        and inner.get("syntax") in ("regex", "lark")
        and isinstance(inner.get("definition"), str)
    ):
        raise ConstraintError(
            f"{entry.pointer}/format: give the type 'text', or the type 'grammar' with a "
            "definition and its syntax, 'regex' or 'lark'"
        )
    return {"syntax": inner["syntax"], "definition": inner["definition"]}


def _opened(schema: Any) -> Any:
    if not isinstance(schema, Mapping) or "unevaluatedProperties" in schema:
        return schema
    copy = with_subschemas(schema, lambda part, _: _opened(part))
    return {"additionalProperties": True, **copy} if "properties" in copy else copy
