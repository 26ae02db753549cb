"""Functions and Pydantic models as tool definitions."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..errors import ConstraintError
from ..schema.python import PythonType, is_python_type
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
    named = tool.func if isinstance(tool, functools.partial) else tool
    return str(getattr(named, "__name__", type(named).__name__))


def _defined(tool: Any) -> tuple[Any, dict[str, PythonType]]:
    if isinstance(tool, Mapping):
        return _with_a_type_as_schema(tool)
    if not callable(tool):
        return tool, {}
    from docstring_parser import parse

    if isinstance(tool, type):
        own = PythonType(tool)
        schema = _without_a_root_reference(own.schema)
        notes = parse(schema.pop("description", ""))
    else:
        own = PythonType.of_parameters(tool)
        schema = dict(own.schema)
        notes = parse(inspect.getdoc(getattr(tool, "func", tool)) or "")
    for parameter in notes.params:
        if parameter.description and parameter.arg_name in schema.get("properties", ()):
            schema["properties"][parameter.arg_name].setdefault(
                "description", parameter.description
            )
    name, description = name_of(tool), (notes.description or "").strip()
    definition = {"name": name, "description": description, "parameters": schema, "strict": True}
    return definition, {name: own}


def _with_a_type_as_schema(tool: Mapping[str, Any]) -> tuple[Any, dict[str, PythonType]]:
    """As in `{"name": "search", "parameters": Query}`, perhaps inside a wrapper."""
    if isinstance(inner := tool.get("function"), Mapping) and "function" not in inner:
        definition, types = _with_a_type_as_schema(inner)
        return ({**tool, "function": definition} if types else tool), types
    field = next((name for name in SCHEMA_FIELDS if is_python_type(tool.get(name))), None)
    if field is None:
        return tool, {}
    own = PythonType(tool[field])
    return {**tool, field: own.schema, "strict": True}, {str(tool.get("name")): own}


def _without_a_root_reference(schema: dict[str, Any]) -> dict[str, Any]:
    """A recursive model is only a `$ref`, in which a prompt would show no properties."""
    name = schema.get("$ref", "").removeprefix("#/$defs/")
    return {**schema["$defs"][name], "$defs": schema["$defs"]} if name else dict(schema)
