"""Schemas as people have them: wrapped for an API, or written as Python types."""

import dataclasses
import types
import typing
from collections.abc import Mapping
from typing import Any

from ..errors import ConstraintError, summarise
from .keywords import FORMS

_WRAPPERS = ("response_format", "json_schema", "function")
_ARGUMENTS = ("parameters", "input_schema", "inputSchema")
_HOLDERS = (*_WRAPPERS, "schema", *_ARGUMENTS)
_WRAPPER_TYPES = ("json_schema", "json_object", "function", "text")
_LABELS = {"name", "description", "strict", "type"}
_NO_ARGUMENTS = {"type": "object", "additionalProperties": False}


def unwrap(schema: Any) -> Any:
    """The schema inside OpenAI's wrappers, which by the standard would allow any JSON."""
    holder = None
    while isinstance(schema, Mapping):
        kind = schema.get("type")
        if FORMS.keys() & schema.keys() - ({"type"} if kind in _WRAPPER_TYPES else set()):
            return {"type": "object", **schema} if holder in _ARGUMENTS else schema
        inner = next((k for k in _HOLDERS if isinstance(schema.get(k), Mapping | bool)), None)
        is_function = kind == "function" or holder == "function"
        if inner and "$schema" not in schema:
            holder, schema = inner, schema[inner]
        elif kind == "json_object":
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


def is_python_type(value: Any) -> bool:
    return isinstance(value, type) or typing.get_origin(value) is not None


def schema_of_type(annotation: Any) -> dict[str, Any]:
    """A Pydantic model, a dataclass, a TypedDict, or a type made of them such as `list[Model]`."""
    from pydantic import PydanticUserError, TypeAdapter

    try:
        try:
            return TypeAdapter(annotation).json_schema()
        except PydanticUserError as error:
            if error.code != "typed-dict-version":
                raise
            return TypeAdapter(_backported(annotation, {})).json_schema()
    except Exception as error:
        raise ConstraintError(f"{annotation!r} has no JSON Schema: {summarise(error)}") from error


def _backported(annotation: Any, made: dict[type, Any]) -> Any:
    """Before Python 3.12, Pydantic takes only the `TypedDict` of `typing_extensions`."""
    from typing_extensions import TypedDict

    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is not None and origin is not typing.Literal:
        parts = tuple(_backported(argument, made) for argument in arguments)
        origin = typing.Union if origin is types.UnionType else origin
        return origin[parts if len(parts) > 1 else parts[0]] if parts else annotation
    if typing.is_typeddict(annotation):
        required = annotation.__required_keys__
    elif isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        unset = (dataclasses.MISSING,) * 2
        fields = dataclasses.fields(annotation)
        required = {f.name for f in fields if (f.default, f.default_factory) == unset}
    else:
        return annotation
    if annotation not in made:
        twin = made[annotation] = TypedDict(annotation.__name__, {})  # type: ignore[operator]
        hints = typing.get_type_hints(annotation, include_extras=True)
        twin.__annotations__ = {name: _backported(hint, made) for name, hint in hints.items()}
        twin.__required_keys__ = frozenset(required)
        if hasattr(annotation, "__pydantic_config__"):
            twin.__pydantic_config__ = annotation.__pydantic_config__
    return made[annotation]
