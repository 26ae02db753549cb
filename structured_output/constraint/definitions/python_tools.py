"""Functions and Pydantic models as tool definitions."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ...errors import ConstraintError
from ...schema.python import PythonType, is_python_type
from ...schema.python.notes import notes_of_callable, read_docstring
from .tool_lists import SCHEMA_FIELDS


def with_schemas(tools: Any) -> tuple[Any, dict[str, PythonType]]:
    """The list with a definition in place of each function or class, and their types by name."""
    if isinstance(tools, str | bytes | Mapping) or not isinstance(tools, Iterable):
        return tools, {}
    definitions = []
    types: dict[str, PythonType] = {}
    for index, tool in enumerate(tools):
        try:
            definition, own = _defined(tool)
        except ConstraintError as error:
            raise ConstraintError(f"#/{index}: {str(error).removeprefix('#: ')}") from None
        definitions.append(definition)
        types |= own
    return definitions, types


def name_of(tool: Callable[..., Any]) -> str:
    while isinstance(tool, functools.partial) and not hasattr(tool, "__name__"):
        tool = tool.func
    name = str(getattr(tool, "__name__", type(tool).__name__))
    # Pydantic names a generic model `Reply[int]`, and formats use brackets to end a name.
    return "_".join(re.findall(r"\w+", name)) if isinstance(tool, type) else name


def _defined(tool: Any) -> tuple[Any, dict[str, PythonType]]:
    if isinstance(tool, Mapping):
        return _with_a_type_as_schema(tool)
    if not callable(tool):
        return tool, {}
    own = PythonType(tool)
    schema = _without_a_root_reference(own.schema)
    if is_python_type(tool):
        notes = read_docstring(schema.pop("description", ""))
    else:
        notes = notes_of_callable(tool)
    for parameter in notes.parts.keys() & schema.get("properties", {}).keys():
        schema["properties"][parameter].setdefault("description", notes.parts[parameter])
    name = name_of(tool)
    definition = {"name": name, "description": notes.description, "parameters": schema}
    return definition | {"strict": True}, {name: own}


def _with_a_type_as_schema(tool: Mapping[str, Any]) -> tuple[Any, dict[str, PythonType]]:
    """As in `{"name": "search", "parameters": Query}`, perhaps inside a wrapper."""
    if isinstance(inner := tool.get("function"), Mapping) and "function" not in inner:
        definition, types = _with_a_type_as_schema(inner)
        return ({**tool, "function": definition} if types else tool), types
    given = (name for name in SCHEMA_FIELDS if name in tool and type(tool[name]) is not dict)
    field = next((name for name in given if is_python_type(tool[name])), None)
    if field is None:
        return tool, {}
    own = PythonType(tool[field])
    return {**tool, field: own.schema, "strict": True}, {str(tool.get("name")): own}


def _without_a_root_reference(schema: dict[str, Any]) -> dict[str, Any]:
    """A recursive model is only a `$ref`, in which a prompt would show no properties."""
    name = schema.get("$ref", "").removeprefix("#/$defs/")
    return {**schema["$defs"][name], "$defs": schema["$defs"]} if name else dict(schema)
