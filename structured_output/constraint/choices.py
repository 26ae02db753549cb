"""The options of a choice."""

import json
import typing
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from ..errors import ConstraintError


def options_of(choices: Any) -> dict[str, Any]:
    """Each text that may be written, with the value that it stands for."""
    is_literal = typing.get_origin(choices) is typing.Literal
    if is_literal:
        choices = typing.get_args(choices)
    if isinstance(choices, str | bytes | Mapping) or not isinstance(choices, Iterable):
        raise ConstraintError(f"choices are a list of strings, not {type(choices).__name__}")
    options: dict[str, Any] = {}
    for index, choice in enumerate(choices):
        value = choice.value if isinstance(choice, Enum) else choice
        is_typed = is_literal or value is not choice
        if not isinstance(value, str) and not (is_typed and isinstance(value, int | float | None)):
            raise ConstraintError(f"choice {index} is {choice!r}; write it as a string")
        written = value if isinstance(value, str) else json.dumps(value)
        if options.setdefault(written, choice) != choice:
            raise ConstraintError(f"two choices are written {written!r}; change one")
    if not options:
        raise ConstraintError("the list of choices is empty; give at least one")
    return options


def is_choice_of_texts(annotation: Any) -> bool:
    """Whether it is an `Enum` or a `Literal` whose values are all strings."""
    is_enum = isinstance(annotation, type) and issubclass(annotation, Enum)
    if not is_enum and typing.get_origin(annotation) is not typing.Literal:
        return False
    choices = annotation if is_enum else typing.get_args(annotation)
    return all(isinstance(each.value if isinstance(each, Enum) else each, str) for each in choices)
