"""A type, or the parameters of a function, with the schema and the parser from Pydantic."""

import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any

from ...errors import ConstraintError, summarise

#: The `$comment` of the parts of a schema that say what Pydantic's own JSON Schema leaves out.
DERIVED = "as Pydantic validates it"


class _Quoting:
    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return {**handler(schema), "x-verbatim": True}

    def __repr__(self) -> str:
        return "verbatim"


#: A string that is a run of whole words of the source text.
Verbatim = Annotated[str, _Quoting()]


def is_python_type(value: Any) -> bool:
    is_named = type(value).__name__ in ("TypeAliasType", "NewType", "TypeAdapter")
    return isinstance(value, type) or typing.get_origin(value) is not None or is_named


class PythonType:
    """Raises `ConstraintError` for a type whose values cannot be made sure to validate."""

    def __init__(self, annotation: Any) -> None:
        from .generator import Generator

        try:
            self._adapter = _adapter_of(annotation)
            self.schema: dict[str, Any] = self._adapter.json_schema(schema_generator=Generator)
        except ConstraintError:
            raise
        except Exception as error:
            raise ConstraintError(
                f"{annotation!r} has no JSON Schema: {summarise(error)}"
            ) from error

    @classmethod
    def of_parameters(cls, function: Callable[..., Any]) -> "PythonType":
        """Its values are dictionaries of keyword arguments. The function is never called."""

        def arguments(**given: Any) -> dict[str, Any]:
            return given

        parameters = _keyword_parameters(function)
        arguments.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        arguments.__annotations__ = {each.name: each.annotation for each in parameters}
        return cls(arguments)

    def parse(self, text: str) -> Any:
        """Runs the user's validators too, and raises what they raise."""
        return self._adapter.validate_json(text)


def _adapter_of(annotation: Any) -> Any:
    from pydantic import PydanticUserError, TypeAdapter

    if isinstance(annotation, TypeAdapter):
        return annotation
    try:
        return TypeAdapter(annotation)
    except PydanticUserError as error:
        if error.code != "typed-dict-version":
            raise
        return TypeAdapter(_backported(annotation, {}))


def _keyword_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Without those that a `functools.partial` has filled in, which are not the model's to set."""
    try:
        signature = inspect.signature(function, eval_str=True)
    except Exception as error:
        raise ConstraintError(f"cannot read its parameters: {summarise(error)}") from error
    filled = function.keywords if isinstance(function, functools.partial) else {}
    found = []
    for each in signature.parameters.values():
        if each.kind is each.VAR_POSITIONAL:
            raise ConstraintError(f"*{each.name} has no name to be called by; take a list instead")
        hint = Any if each.annotation is each.empty else each.annotation
        kind = each.kind if each.kind is each.VAR_KEYWORD else each.KEYWORD_ONLY
        if each.name not in filled:
            is_old = typing.is_typeddict(hint)
            found.append(
                each.replace(kind=kind, annotation=_backported(hint, {}) if is_old else hint)
            )
    return found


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
