"""Find the tools in a request's body, whichever API it is for."""

from collections.abc import Mapping
from typing import Any

from ...errors import ConstraintError
from ..definitions.tool_definitions import call_list, define
from ..definitions.tool_lists import allows_several, choose, list_tools
from ..reading import plain
from .conversation import tools_at_the_end
from .requests import Found, either_case, json_options, object_in

_GEMINI_MODES = {"ANY": "required", "NONE": "none"}
_GEMINI_MODES |= dict.fromkeys(["AUTO", "VALIDATED", "MODE_UNSPECIFIED"], "auto")


def find_tools(body: Mapping[str, Any], is_needed: bool) -> dict[str, Any] | None:
    """The arguments for `Constraint.tools`, or `None` if the body needs no tool constraint.

    If the model is free not to call a tool, they are returned only with `is_needed`.
    """
    choice, geminis = plain(body.get("tool_choice", body.get("function_call"))), _of_gemini(body)
    if choice and geminis not in ("auto", choice):
        raise ConstraintError("the request has a tool_choice and also Gemini's; keep one")
    choice = choice or geminis
    is_free = choice in (None, "auto", "none")
    if isinstance(choice, Mapping):
        inner = choice.get("allowed_tools", choice)
        mode = inner.get("mode") if isinstance(inner, Mapping) else None
        is_free = choice.get("type") in ("auto", "none") or mode in ("auto", "none")
    if is_free and not is_needed:
        return None
    tools = tools_at_the_end(body.get("tools") or body.get("functions") or [], body)
    if is_free and not tools:
        return None
    parallel = body.get("parallel_tool_calls") is not False and allows_several(choice)
    return {"tools": tools, "tool_choice": choice, "parallel_tool_calls": parallel}


def forced_tool(body: Mapping[str, Any], found: dict[str, Any], closed: bool) -> Found:
    """As in vLLM: a named tool's arguments or input, or a list of calls for `required`."""
    mode, entries = choose(list_tools(found["tools"]), found["tool_choice"])
    tools = [define(entry, []) for entry in entries]
    closes_any = closed or any(tool["strict"] for tool in tools)
    options = json_options(body) | ({"closed": True} if closes_any else {})
    if mode == "one" and entries[0].is_custom:
        grammar = tools[0].get("grammar", {"syntax": "regex", "definition": r"[\s\S]*"})
        kind = "regex" if grammar["syntax"] == "regex" else "grammar"
        return Found("tool_choice", kind, grammar["definition"])
    if mode == "one":
        return Found(
            "tool_choice", "json_schema", tools[0]["schema"], options | {"any_order": True}
        )
    if with_grammar := next((tool for tool in tools if "grammar" in tool), None):
        raise ConstraintError(
            f"{with_grammar['pointer']}: a list of calls cannot enforce this grammar; give a "
            "tool_format, or force that tool by its name"
        )
    schema = call_list(tools, found["parallel_tool_calls"], closes_any and not closed)
    return Found("tool_choice", "call_list", schema, options | {"lists_calls": True})


def _of_gemini(body: Mapping[str, Any]) -> Any:
    """Its `toolConfig`, or the `tool_choice` of its Interactions, as OpenAI's `tool_choice`."""
    config = object_in(object_in(body, "tool_config"), "function_calling_config")
    field, written = "functionCallingConfig.mode", config.get("mode")
    names = either_case(config, "allowed_function_names")
    settings = object_in(body, "generation_config")
    if (choice := plain(either_case(settings, "tool_choice"))) is not None:
        if config:
            raise ConstraintError("the request has both toolConfig and a tool_choice; keep one")
        field, written = "generation_config.tool_choice", choice
        if isinstance(choice, Mapping) and (allowed := object_in(choice, "allowed_tools")):
            written, names = allowed.get("mode"), allowed.get("tools")
    mode = _GEMINI_MODES.get(written.upper()) if isinstance(written, str) else None
    if written and mode is None:
        raise ConstraintError(f"{field} is {written!r:.80}; use AUTO, ANY or NONE")
    if names and mode != "none":
        return {"type": "allowed_tools", "mode": mode or "auto", "tools": names}
    return mode or "auto"
