"""Read OpenAI's tool definitions and `tool_choice`."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import ConstraintError
from ..schema.sources import is_python_type, schema_of_type

_NAME = re.compile(r"[^\s{}<>\"\\\x00-\x1f\ud800-\udfff]{1,256}")
_MODES = ("auto", "none", "required")


def read_tools(tools: Any) -> list[dict[str, Any]]:
    """The name, description, schema and pointer of each, and whether it is strict."""
    if isinstance(tools, str | bytes | Mapping) or not isinstance(tools, Iterable):
        raise ConstraintError(f"tools should be a list of objects, not {type(tools).__name__}")
    found: dict[str, dict[str, Any]] = {}
    for index, entry in enumerate(tools):
        tool = _read_tool(f"#/{index}", entry)
        if found.setdefault(tool["name"], tool) is not tool:
            raise ConstraintError(f"#/{index}: two tools are named {tool['name']!r}; rename one")
    return list(found.values())


def choose(tools: list[dict[str, Any]], choice: Any) -> tuple[str, list[dict[str, Any]]]:
    """`auto`, `none`, `required` or `one`, and the tools that may be called."""
    choice = "auto" if choice is None else _plain(choice)
    by_name = {tool["name"]: tool for tool in tools}
    mode, wanted = "one", [choice]
    if isinstance(choice, str) and choice in _MODES:
        mode, wanted = choice, [*by_name] * (choice != "none")
    elif isinstance(choice, Mapping) and choice.get("type") == "allowed_tools":
        inner = choice.get("allowed_tools", choice)
        if not (
            isinstance(inner, Mapping)
            and inner.get("mode", "auto") in _MODES
            and isinstance(inner.get("tools"), list)
        ):
            raise ConstraintError("allowed_tools has a mode, auto or required, and a list of tools")
        mode, wanted = inner.get("mode", "auto"), inner["tools"]
    names = [_function(w).get("name") if isinstance(w, Mapping) else w for w in wanted]
    if not all(isinstance(name, str) and name in by_name for name in names) or (
        mode == "required" and not names
    ):
        raise ConstraintError(f"tool_choice {choice!r:.80} names none of the tools; correct it")
    return mode if names else "none", [by_name[name] for name in dict.fromkeys(names)]


def arguments_schema(parameters: Mapping[str, Any] | None) -> dict[str, Any]:
    return {"type": "object", **(parameters or {"additionalProperties": False})}


def call_schema(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A call as one JSON object, `{"name": ..., "parameters": ...}`."""
    # With an identifier of its own, a tool's "#" goes on meaning that tool's schema.
    own = {"$id": f"tool-{name.encode(errors='replace').hex()}", **arguments}
    properties = {"name": {"const": name}, "parameters": {"allOf": [{"type": "object"}, own]}}
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _read_tool(pointer: str, entry: Any) -> dict[str, Any]:
    entry = _plain(entry)
    if not isinstance(entry, Mapping):
        raise ConstraintError(f"{pointer}: tools should be a list of objects")
    if entry.get("type") not in (None, "function"):
        raise ConstraintError(f"{pointer}/type: only a 'function' can be constrained; remove it")
    function = _function(entry)
    pointer += "/function" * (function is not entry)
    name = function.get("name")
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ConstraintError(
            f"{pointer}/name: {name!r:.80} is not a name; use 1 to 256 characters, with no "
            "spaces, quotes, backslashes, braces or angle brackets"
        )
    field = next((f for f in ("input_schema", "inputSchema") if f in function), "parameters")
    schema, is_closed = function.get(field), function.get("strict") is True
    if is_python_type(schema):
        schema, is_closed = schema_of_type(schema), True
    if not isinstance(schema, Mapping | None):
        raise ConstraintError(
            f"{pointer}/{field}: a schema is an object, not {type(schema).__name__}"
        )
    schema = arguments_schema(schema)
    types, schema["type"] = schema["type"], "object"
    if "object" not in (types if isinstance(types, list) else [types]):
        raise ConstraintError(f"{pointer}/{field}/type: arguments are an object; say 'object'")
    return {
        "name": name,
        "description": function.get("description") or "",
        "schema": schema,
        "pointer": f"{pointer}/{field}",
        "strict": is_closed,
    }


def _function(entry: Mapping[str, Any]) -> Mapping[str, Any]:
    function = entry.get("function")
    return function if isinstance(function, Mapping) else entry


def _plain(value: Any) -> Any:
    return (
        value.model_dump(by_alias=True, exclude_none=True)
        if hasattr(value, "model_dump")
        else value
    )
