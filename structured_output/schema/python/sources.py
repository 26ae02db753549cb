"""A type, or the parameters of a function, with the schema and the parser from Pydantic."""

import functools
import inspect
import json
import sys
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any

from ...errors import ConstraintError, summarise
from .backports import backported
from .decimals import parse_exactly
from .notes import note_in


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
    """A type, or a function that stands for dictionaries of its keyword arguments.

    The function is never called. Raises `ConstraintError` for a type whose values cannot be made
    sure to validate.
    """

    def __init__(self, source: Any) -> None:
        from .generator import Generator

        self._source = source
        parameters = None if is_python_type(source) else _keyword_parameters(source)
        for annotation in [source] if parameters is None else (p.annotation for p in parameters):
            _refuse_pydantic_1(annotation, set())
        try:
            self._adapter = _adapter_of(source, parameters)
            self.schema: dict[str, Any] = self._adapter.json_schema(schema_generator=Generator)
        except ConstraintError:
            raise
        except Exception as error:
            raise ConstraintError(f"{source!r} has no JSON Schema: {summarise(error)}") from error
        for each in parameters or ():
            if (note := note_in(each.annotation)) and each.name in self.schema["properties"]:
                self.schema["properties"][each.name].setdefault("description", note)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle refers to the user's class or function by name, and fails if it cannot.
        return PythonType, (self._source,)

    def parse(self, text: str) -> Any:
        """Runs the user's validators too, and raises what they raise."""
        validate = self._adapter.validate_json
        return parse_exactly(text, self.schema, validate) if self._has_decimals else validate(text)

    @functools.cached_property
    def _has_decimals(self) -> bool:
        return '"format": "decimal"' in json.dumps(self.schema)


def _adapter_of(source: Any, parameters: list[inspect.Parameter] | None) -> Any:
    from pydantic import PydanticUserError, TypeAdapter

    def adapter(change: Callable[[Any], Any]) -> Any:
        if parameters is None:
            return TypeAdapter(change(source))

        def arguments(**given: Any) -> dict[str, Any]:
            return given

        changed = [each.replace(annotation=change(each.annotation)) for each in parameters]
        arguments.__signature__ = inspect.Signature(changed)  # type: ignore[attr-defined]
        arguments.__annotations__ = {each.name: each.annotation for each in changed}
        return TypeAdapter(arguments)  # type: ignore[arg-type]

    if isinstance(source, TypeAdapter):
        return source
    try:
        return adapter(lambda annotation: annotation)
    except PydanticUserError as error:
        if error.code != "typed-dict-version":
            raise
        return adapter(functools.partial(backported, made={}))


def _keyword_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Without those that a `functools.partial` has filled in, which are not the model's to set."""
    inner, filled = function, set[str]()
    while isinstance(inner, functools.partial):
        filled |= inner.keywords.keys()
        inner = inner.func
    try:
        # Only these annotations are evaluated. Others may name what only a type checker imports.
        found = [p for p in inspect.signature(function).parameters.values() if p.name not in filled]
        given = {p.name: Any if p.annotation is p.empty else p.annotation for p in found}
        holder = types.SimpleNamespace(__annotations__=given)
        hints = typing.get_type_hints(holder, _globals_of(inner), include_extras=True)
    except Exception as error:
        raise ConstraintError(f"cannot read its parameters: {summarise(error)}") from error
    for each in found:
        if each.kind is each.VAR_POSITIONAL:
            raise ConstraintError(f"*{each.name} has no name to be called by; take a list instead")
    return [
        each.replace(kind=max(each.kind, each.KEYWORD_ONLY), annotation=hints[each.name])
        for each in found
    ]


def _globals_of(function: Any) -> dict[str, Any]:
    function = inspect.unwrap(function)
    if not inspect.isroutine(function):
        function = type(function).__call__
    return getattr(inspect.unwrap(function), "__globals__", {})


def _refuse_pydantic_1(annotation: Any, seen: set[type]) -> None:
    """Pydantic 2 cannot see the fields of such a model, and fails without saying why."""
    old = sys.modules.get("pydantic.v1")
    if old is None:
        return
    parts = list(typing.get_args(annotation))
    if isinstance(annotation, type) and annotation not in seen:
        seen.add(annotation)
        if issubclass(annotation, old.BaseModel):
            raise ConstraintError(
                f"{annotation.__name__} is a pydantic.v1 model, which is not supported; derive it "
                "from pydantic.BaseModel, or pass its schema() and parse the result yourself"
            )
        for base in annotation.__mro__:
            parts += inspect.get_annotations(base).values()
    for part in parts:
        _refuse_pydantic_1(part, seen)
