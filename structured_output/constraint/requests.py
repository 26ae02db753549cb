"""Find the constraint in the body of an OpenAI or vLLM request."""

from collections.abc import Mapping
from typing import Any

from ..errors import ConstraintError
from .tool_lists import arguments_schema, call_schema, choose

KINDS = {"json": "json_schema"} | {k: k for k in ("regex", "choice", "grammar", "structural_tag")}
OPTIONS = {"disable_any_whitespace": "compact", "disable_additional_properties": "closed"}


def find_constraint(
    body: Mapping[str, Any], with_tools: bool
) -> tuple[str, Any, dict[str, bool]] | None:
    """The name of a `Constraint` method or `call_list`, its argument and its options."""
    body = {**_object(body, "extra_body"), **{k: v for k, v in body.items() if v is not None}}
    settings = _object(body, "structured_outputs")
    for name, value in settings.items():
        if value and name not in (*KINDS, *OPTIONS, "json_object") and not name.startswith("_"):
            raise ConstraintError(f"structured_outputs.{name} is not supported; remove it")
    found: dict[str, tuple[str, Any]] = {}
    if settings.get("json_object") or body.get("guided_json_object"):
        found["json_object"] = "json_schema", {"type": "object"}
    if body.get("structural_tag") is not None:
        found["structural_tag"] = "structural_tag", body["structural_tag"]
    for name, kind in KINDS.items():
        for label, value in {
            f"structured_outputs.{name}": settings.get(name),
            f"guided_{name}": body.get(f"guided_{name}"),
        }.items():
            if value is not None:
                found[label] = kind, value
    text = body.get("text")
    formats = {"response_format": body, "format": text if isinstance(text, Mapping) else {}}
    for name, holder in formats.items():
        if (form := _object(holder, name)) and form.get("type") != "text":
            found[name] = _format(name, form)
    if len(found) > 1:
        raise ConstraintError(f"the request has several constraints ({', '.join(found)}); keep one")
    options = {ours: True for theirs, ours in OPTIONS.items() if settings.get(theirs)}
    if forced := with_tools and _forced_tool(body):
        kind, schema = forced
        return (
            kind,
            schema,
            options | {"any_order" if kind == "json_schema" else "lists_calls": True},
        )
    chosen = next(iter(found.values()), None)
    return chosen and (*chosen, options if chosen[0] == "json_schema" else {})


def _object(holder: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    value = holder.get(name)
    if value is not None and not isinstance(value, Mapping):
        raise ConstraintError(f"{name} should be an object, not {type(value).__name__}")
    return value or {}


def _format(name: str, form: Mapping[str, Any]) -> tuple[str, Any]:
    kind = form.get("type")
    if kind not in ("json_schema", "json_object", "structural_tag"):
        raise ConstraintError(
            f"{name}.type is {kind!r}; use text, json_object, json_schema or structural_tag"
        )
    return "structural_tag" if kind == "structural_tag" else "json_schema", form


def find_tools(body: Mapping[str, Any]) -> dict[str, Any] | None:
    """Arguments for `Constraint.tools`."""
    choice = body.get("tool_choice", body.get("function_call"))
    tools = body.get("tools", body.get("functions")) or []
    if not tools and choice in (None, "auto", "none"):
        return None
    parallel = body.get("parallel_tool_calls") is not False
    return {"tools": tools, "tool_choice": choice, "parallel_tool_calls": parallel}


def _forced_tool(body: Mapping[str, Any]) -> tuple[str, Any] | None:
    """As in vLLM: the arguments of a named tool, or a list of calls for `required`."""
    found = find_tools(body)
    if found is None or found["tool_choice"] in (None, "auto", "none"):
        return None
    choice, tools = found["tool_choice"], found["tools"]
    if not isinstance(tools, list) or not all(isinstance(tool, Mapping) for tool in tools):
        raise ConstraintError("tools should be a list of objects")
    functions = [_object(tool, "function") or tool for tool in tools]
    named = [
        {"name": f["name"], "schema": arguments_schema(_object(f, "parameters"))}
        for f in functions
        if isinstance(f.get("name"), str)
    ]
    mode, chosen = choose(named, choice)
    if mode != "required":
        return ("json_schema", chosen[0]["schema"]) if mode == "one" else None
    calls = [call_schema(tool["name"], tool["schema"]) for tool in chosen]
    single = {} if found["parallel_tool_calls"] else {"maxItems": 1}
    return "call_list", {"type": "array", "items": {"anyOf": calls}, "minItems": 1, **single}
