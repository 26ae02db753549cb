"""Read lists of tools as the APIs write them, and which of them a request lets the model call."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ...errors import ConstraintError
from ..reading import plain

_MODES = ("auto", "none", "required")
#: Other APIs' words for them.
_SYNONYMS = {"any": "required", "no_tool": "none"}
#: Where the APIs put a function's schema.
SCHEMA_FIELDS = (
    *("parameters", "input_schema", "inputSchema", "arguments", "schema"),
    *("parametersJsonSchema", "parameters_json_schema", "parameter_definitions"),
)
_GROUPS = ("functionDeclarations", "function_declarations")


class Entry(NamedTuple):
    """One tool of a list, whose schema has yet to be read."""

    name: str
    #: The object that has the name, and its place.
    fields: Mapping[str, Any]
    pointer: str
    is_custom: bool = False


def list_tools(tools: Any) -> list[Entry]:
    """Hosted tools are left out, since their provider runs them and they have no schema."""
    found: dict[str, Entry] = {}
    for entry in _entries(tools, "#", ""):
        if found.setdefault(entry.name, entry) is not entry:
            raise ConstraintError(
                f"{entry.pointer}: two tools are named {entry.name!r}; rename one"
            )
    return list(found.values())


def choose(tools: list[Entry], choice: Any) -> tuple[str, list[Entry]]:
    """`auto`, `none`, `required` or `one`, and the tools that may be called."""
    by_name = {tool.name: tool for tool in tools}
    word = choice = "auto" if choice is None else plain(choice)
    if isinstance(choice, Mapping):
        word = None if _name_in(choice) else choice.get("type")
    if isinstance(word, str) and (word is not choice or word not in by_name):
        word = _SYNONYMS.get(word, word)
    mode, wanted = "one", [choice]
    if word in _MODES:
        mode, wanted = word, [*by_name] * (word != "none")
    elif word == "allowed_tools" and isinstance(choice, Mapping):
        inner = choice.get("allowed_tools", choice)
        if not (
            isinstance(inner, Mapping)
            and inner.get("mode", "auto") in _MODES
            and isinstance(inner.get("tools"), list)
        ):
            raise ConstraintError("allowed_tools has a mode, auto or required, and a list of tools")
        mode, wanted = inner.get("mode", "auto"), [t for t in inner["tools"] if not _is_hosted(t)]
    names = [_name_in(one) if isinstance(one, Mapping) else one for one in wanted]
    if not all(isinstance(name, str) and name in by_name for name in names) or (
        mode == "required" and not names
    ):
        raise ConstraintError(
            f"tool_choice {choice!r:.80} names none of the tools that have a schema; correct it"
        )
    return mode if names else "none", [by_name[name] for name in dict.fromkeys(names)]


def allows_several(choice: Any) -> bool:
    """Whether `tool_choice` permits parallel calls. Only Anthropic's can forbid them."""
    choice = plain(choice)
    return not (isinstance(choice, Mapping) and choice.get("disable_parallel_tool_use"))


def _entries(tools: Any, pointer: str, prefix: str) -> Iterator[Entry]:
    if isinstance(tools, Mapping) and tools.keys() & _GROUPS:
        tools = [tools]
    if isinstance(tools, str | bytes | Mapping) or not isinstance(tools, Iterable):
        raise ConstraintError(f"tools should be a list of objects, not {type(tools).__name__}")
    for index, tool in enumerate(map(plain, tools)):
        place = f"{pointer}/{index}"
        if not isinstance(tool, Mapping):
            raise ConstraintError(f"{place}: tools should be a list of objects")
        group = next((name for name in _GROUPS if tool.get(name) is not None), None)
        if group and pointer == "#":
            yield from _entries(tool[group], f"{place}/{group}", "")
        elif tool.get("type") == "namespace" and pointer == "#":
            yield from _entries(tool.get("tools"), f"{place}/tools", f"{tool.get('name')}__")
        elif not _is_hosted(tool):
            yield _entry(tool, place, prefix)


def _entry(tool: Mapping[str, Any], pointer: str, prefix: str) -> Entry:
    kind = _kind_of(tool) or "function"
    if kind not in ("function", "custom"):
        raise ConstraintError(f"{pointer}/type: {kind!r:.80} is unknown; say 'function'")
    for wrapper in (kind, "toolSpec"):
        if isinstance(inner := tool.get(wrapper), Mapping):
            # A field that was put beside the wrapper still counts.
            tool = {**tool, **{name: value for name, value in inner.items() if value is not None}}
            pointer += f"/{wrapper}"
    if not isinstance(name := tool.get("name"), str):
        raise ConstraintError(f"{pointer}/name: {name!r:.80} is not a name; give the tool one")
    # Anthropic's word for a function is "custom" too.
    return Entry(prefix + name, tool, pointer, kind == "custom" and not _has_schema(tool))


def _is_hosted(tool: Any) -> bool:
    """Such as `{"type": "web_search"}`, or Gemini's `{"googleSearch": {}}`."""
    if not isinstance(tool, Mapping) or tool.get("function") is not None:
        return False
    if kind := _kind_of(tool):
        return kind not in ("function", "custom") and not (_has_schema(tool) and "name" in tool)
    settings = [value for value in tool.values() if value is not None]
    are_settings = all(isinstance(value, Mapping) and "name" not in value for value in settings)
    return bool(settings) and are_settings and not _has_schema(tool)


def _kind_of(tool: Mapping[str, Any]) -> Any:
    kind = tool.get("type")
    return kind.lower() if isinstance(kind, str) else kind


def _has_schema(tool: Mapping[str, Any]) -> bool:
    return any(tool.get(field) is not None for field in SCHEMA_FIELDS)


def _name_in(choice: Mapping[str, Any]) -> Any:
    inner = choice.get("function") or choice.get("custom")
    name = (inner if isinstance(inner, Mapping) else choice).get("name")
    return f"{choice['namespace']}__{name}" if name and choice.get("namespace") else name
