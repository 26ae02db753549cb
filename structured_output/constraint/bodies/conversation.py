"""Follow the tools that a conversation adds and removes as it goes."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...errors import ConstraintError
from ..reading import plain


def tools_at_the_end(declared: Any, body: Mapping[str, Any]) -> Any:
    """`declared`, as the request's messages leave them. A later definition replaces an earlier."""
    changes = list(_changes(body))
    if not changes:
        return declared
    #: By name, or by number for those that have none. A tool that was removed may come back.
    known = {_name_of(tool) or at: tool for at, tool in enumerate(_listed(declared, "tools"))}
    if len(known) < len(declared):
        return declared  # Two have one name, which is refused with its place.
    offered = dict(known)
    for place, is_added, tool in changes:
        name = _name_of(tool) or len(known) + len(declared)
        if tool.get("type") == "tool_reference":
            if name not in known:
                raise ConstraintError(f"{place}: no tool is named {name!r:.80}; declare it first")
        elif name in known and tool.get("type") == known[name].get("type") == "namespace":
            joined = _joined(known[name].get("tools"), tool.get("tools"), place)
            known[name] = {**tool, "tools": joined}
        else:
            known[name] = tool
        if is_added:
            offered[name] = known[name]
        else:
            offered.pop(name, None)
    return list(offered.values())


def _changes(body: Mapping[str, Any]) -> Iterator[tuple[str, bool, Mapping[str, Any]]]:
    """For each, its place, whether it adds a tool, and the tool or a reference to it."""
    for field in ("messages", "input"):
        for index, item in _objects_in(body.get(field)):
            place = f"{field}[{index}]"
            # SGLang's messages, and OpenAI's `additional_tools` and `tool_search_output`. The list
            # of an MCP server's tools is for the provider, which runs those.
            if item.get("tools") is not None and item.get("type") != "mcp_list_tools":
                yield from ((place, True, t) for t in _listed(item["tools"], f"{place}.tools"))
            for _, block in _objects_in(item.get("content")):
                for change in (block, *(one for _, one in _objects_in(block.get("tool_changes")))):
                    yield from _of_anthropic(change, place)


def _of_anthropic(block: Mapping[str, Any], place: str) -> Iterator[tuple[str, bool, Any]]:
    if (kind := block.get("type")) not in ("tool_addition", "tool_removal"):
        return
    tool = plain(block.get("tool"))
    target = tool.get("type") if isinstance(tool, Mapping) else None
    if target == "tool_definition":
        tool = plain(tool.get("definition"))
    elif target in ("mcp_tool_reference", "mcp_toolset_reference"):
        return  # Hosted, and so never in the constraint.
    if target not in ("tool_definition", "tool_reference") or not isinstance(tool, Mapping):
        raise ConstraintError(f"{place}: a {kind} needs a tool_reference or a tool_definition")
    yield place, kind == "tool_addition", tool


def _joined(earlier: Any, later: Any, place: str) -> list[Mapping[str, Any]]:
    new = _listed(later, f"{place}.tools")
    names = set(map(_name_of, new))
    return [tool for tool in _listed(earlier, "tools") if _name_of(tool) not in names] + new


def _objects_in(items: Any) -> Iterator[tuple[int, Mapping[str, Any]]]:
    listed = map(plain, items) if isinstance(items, list | tuple) else ()
    return ((index, item) for index, item in enumerate(listed) if isinstance(item, Mapping))


def _listed(tools: Any, place: str) -> list[Mapping[str, Any]]:
    found = [tool for _, tool in _objects_in(tools)]
    if not isinstance(tools, list | tuple) or len(found) < len(tools):
        raise ConstraintError(f"{place} should be a list of objects")
    return found


def _name_of(tool: Mapping[str, Any]) -> str | None:
    inner = tool.get("function") or tool.get("custom")
    name = (inner if isinstance(inner, Mapping) else tool).get("name")
    return name if isinstance(name, str) else None
