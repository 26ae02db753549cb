"""Enforce the schema of a tool that is not strict, without ever refusing a request for it.

A server's front end makes such a tool strict, and marks its schema. The engine sees only the text
of a constraint, finds the marks there, and opens those schemas if the constraint is refused.
"""

import json
import re
import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from ...constraint.definitions.tool_definitions import define
from ...constraint.definitions.tool_lists import list_tools
from ...errors import ConstraintError
from ...matcher.deadline import CompileLimit
from ...schema.lowering import lower

#: Every library ignores this keyword. It goes first, so that the start of its schema can be found.
_MARK = {"$comment": "not strict"}
_MARKED = re.compile(r'\{\s*"\$comment":\s*"not strict"')
_SECONDS_EACH = 0.5


def made_strict(tool: Any) -> Any:
    """A copy of one of a server's tools, which are Pydantic models in either of OpenAI's shapes."""
    if getattr(tool, "tools", None):  # A namespace.
        return tool.model_copy(update={"tools": list(map(made_strict, tool.tools))})
    function = getattr(tool, "function", tool)
    if not hasattr(function, "parameters") or function.strict:
        return tool
    try:
        (entry,) = list_tools([{"name": "tool", "parameters": function.parameters}])
        schema = define(entry, [])["schema"]
    except (ConstraintError, RecursionError):
        schema = {}
    if isinstance(members := schema.get("properties"), dict):
        # Some parsers take a schema apart, and write the marks around each argument themselves.
        schema["properties"] = {name: _marked(member) for name, member in members.items()}
    return with_fields(tool, strict=True, parameters=_marked(schema | {"type": "object"}))


def with_fields(tool: Any, **fields: Any) -> Any:
    """A copy in which the function has these fields, wherever its shape keeps that."""
    if (function := getattr(tool, "function", None)) is None:
        return tool.model_copy(update=fields)
    return tool.model_copy(update={"function": function.model_copy(update=fields)})


def loosened(source: Any) -> Iterator[str]:
    """Texts to try for a constraint that was refused: with fewer and fewer marked schemas."""
    try:
        text = source if isinstance(source, str) else json.dumps(source)
        some, every = _opened(text, _is_refused), _opened(text, lambda _: True)
    except (TypeError, ValueError, RecursionError):
        return
    yield from (one for one in dict.fromkeys([some, every]) if one != text)


def _marked(schema: Any) -> Any:
    return {**_MARK, **schema, **_MARK} if isinstance(schema, dict) else schema


def _opened(text: str, must_open: Callable[[str], bool]) -> str:
    pieces, at = [], 0
    while found := _MARKED.search(text, at):
        schema, end = json.JSONDecoder().raw_decode(text, found.start())
        own = text[found.start() : end]
        is_plain = schema.get("type") in ("object", "array", "string")
        open_one = json.dumps({"type": schema["type"]} if is_plain else {})
        pieces += [text[at : found.start()], open_one if must_open(own) else own]
        at = end
    return "".join([*pieces, text[at:]])


@lru_cache(maxsize=256)
def _is_refused(schema: str) -> bool:
    try:
        with CompileLimit(_SECONDS_EACH, threading.Event()):
            lower(json.loads(schema), closed=True)
    except ConstraintError:
        return True
    return False
