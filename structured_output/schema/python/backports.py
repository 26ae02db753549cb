"""Before Python 3.12, Pydantic takes only the `TypedDict` of `typing_extensions`."""

import copy
import dataclasses
import types
import typing
from typing import Any


def backported(annotation: Any, made: dict[type, Any]) -> Any:
    """It validates to the same values. `made` has the twins of the classes that were met so far."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is not None and origin is not typing.Literal:
        parts = tuple(backported(argument, made) for argument in arguments)
        origin = typing.Union if origin is types.UnionType else backported(origin, made)
        return origin[parts if len(parts) > 1 else parts[0]] if parts else annotation
    if not isinstance(annotation, type) or hasattr(annotation, "__pydantic_core_schema__"):
        return annotation
    if annotation not in made:
        if typing.is_typeddict(annotation):
            _add_typed_dict(annotation, made)
        elif dataclasses.is_dataclass(annotation):
            _add_dataclass(annotation, made)
    return made.get(annotation, annotation)


def _add_typed_dict(original: Any, made: dict[type, Any]) -> None:
    from typing_extensions import TypedDict

    twin = made[original] = _twin(original, (TypedDict,))
    twin.__annotations__ = _hints(original, made)
    twin.__required_keys__ = original.__required_keys__
    if hasattr(original, "__pydantic_config__"):
        twin.__pydantic_config__ = original.__pydantic_config__


def _add_dataclass(original: Any, made: dict[type, Any]) -> None:
    """Pydantic reads the fields off a subclass, and then makes instances of the class itself."""
    twin = made[original] = _twin(original, (original,))
    twin.__new__ = staticmethod(lambda _: object.__new__(original))
    twin.__dataclass_fields__ = {n: copy.copy(f) for n, f in original.__dataclass_fields__.items()}
    hints = _hints(original, made)
    for name, field in twin.__dataclass_fields__.items():
        field.type = hints[name]


def _twin(original: Any, bases: tuple[Any, ...]) -> Any:
    if parameters := getattr(original, "__parameters__", ()):
        bases = (*bases, typing.Generic[parameters])  # type: ignore[index]
    twin = types.new_class(original.__name__, bases)
    twin.__doc__, twin.__module__ = original.__doc__, original.__module__
    return twin


def _hints(original: Any, made: dict[type, Any]) -> dict[str, Any]:
    known = {kind.__name__: kind for kind in made}  # Local classes may name each other.
    hints = typing.get_type_hints(original, localns=known, include_extras=True)
    return {name: backported(hint, made) for name, hint in hints.items()}
