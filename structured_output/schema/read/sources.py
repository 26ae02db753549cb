"""Take a schema out of the wrappers that APIs put around it."""

from collections.abc import Callable, Mapping
from typing import Any

from ...errors import ConstraintError
from .keywords import FORMS

_WRAPPERS = ("response_format", "json_schema", "function")
_ARGUMENTS = ("parameters", "input_schema", "inputSchema")
_HOLDERS = (*_WRAPPERS, "schema", *_ARGUMENTS)
_WRAPPER_TYPES = ("json_schema", "json_object", "function", "text")
_LABELS = {"name", "description", "strict", "type"}
_NO_ARGUMENTS = {"type": "object", "additionalProperties": False}


def unwrap(schema: Any, check: Callable[[Mapping[str, Any]], None]) -> Any:
    """The schema inside OpenAI's wrappers, which by the standard would allow any JSON.

    `check` may refuse an innermost object that has no keyword.
    """
    holder = None
    while isinstance(schema, Mapping):
        kind = schema.get("type")
        if FORMS.keys() & schema.keys() - ({"type"} if kind in _WRAPPER_TYPES else set()):
            return {"type": "object", **schema} if holder in _ARGUMENTS else schema
        inner = next((k for k in _HOLDERS if isinstance(schema.get(k), Mapping | bool)), None)
        is_function = kind == "function" or holder == "function"
        if inner and "$schema" not in schema:
            holder, schema = inner, schema[inner]
            continue
        if kind is None and holder not in _WRAPPERS:
            check(schema)
        if kind == "json_object":
            return {"type": "object"}
        elif holder in _ARGUMENTS or (
            is_function
            and "name" in schema
            and schema.keys() <= _LABELS | {k for k in _HOLDERS if schema.get(k) is None}
        ):
            return _NO_ARGUMENTS
        elif kind or holder in _WRAPPERS or _is_only_labels(schema):
            raise ConstraintError("#: this wrapper has no schema in it; put one under 'schema'")
        else:
            break
    return schema


def _is_only_labels(schema: Mapping[str, Any]) -> bool:
    return bool(schema.keys() - {"description"}) and schema.keys() <= {*_LABELS, *_HOLDERS}
