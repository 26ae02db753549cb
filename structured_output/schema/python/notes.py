"""What docstrings and annotations say of a function or a class, and of its parameters or fields."""

import functools
import inspect
import typing
from contextlib import suppress
from typing import Any, NamedTuple

#: Sections of Google's style that describe parameters, and that `docstring_parser` does not know.
_MORE_SECTIONS = (
    *("Keyword Args", "Keyword Arguments", "Keyword Parameters", "Kwargs"),
    *("Other Args", "Other Arguments", "Other Parameters", "Optional Args", "Fields"),
)


class Notes(NamedTuple):
    description: str
    #: The description of each parameter or field, by its name.
    parts: dict[str, str]


def read_docstring(text: str) -> Notes:
    """In Google's, NumPy's or Sphinx's style."""
    from docstring_parser import ParseError, google, parse

    more = [google.Section(t, "param", google.SectionType.MULTIPLE) for t in _MORE_SECTIONS]
    readings = []
    for read in (google.GoogleParser([*google.DEFAULT_SECTIONS, *more]).parse, parse):
        with suppress(ParseError):
            readings.append(read(text))
    if not (notes := max(readings, key=lambda each: len(each.meta), default=None)):
        return Notes(text.strip(), {})
    parts = {each.arg_name: each.description for each in notes.params if each.description}
    return Notes((notes.description or "").strip(), parts)


def notes_of_callable(function: Any) -> Notes:
    """An object may be described on its class and on its `__call__`."""
    while isinstance(function, functools.partial) and "__doc__" not in vars(function):
        function = function.func
    call = type(function).__call__
    holders = [function, call] if inspect.isfunction(call) else [function]
    each = [read_docstring(text) for text in dict.fromkeys(map(_docstring, holders)) if text]
    parts = {name: text for notes in each for name, text in notes.parts.items()}
    return Notes("\n\n".join(filter(None, (notes.description for notes in each))), parts)


def notes_of_fields(kind: type) -> dict[str, str]:
    """By each field's name: a text in its annotation, or else in the docstring of its class."""
    found: dict[str, str] = {}
    for base in reversed(kind.__mro__):
        text = vars(base).get("__doc__") or ""
        if "\n" in text and base.__module__.partition(".")[0] not in ("builtins", "pydantic"):
            found |= read_docstring(text).parts
    if fields := getattr(kind, "__pydantic_fields__", None):
        hints = {n: typing.Annotated[(f.annotation, *f.metadata, None)] for n, f in fields.items()}
    else:
        try:
            hints = typing.get_type_hints(kind, include_extras=True)
        except NameError:  # Only Pydantic knows the local names, so some may be left as text.
            hints = inspect.get_annotations(kind)
    return found | {name: text for name, hint in hints.items() if (text := note_in(hint))}


def note_in(annotation: Any) -> str:
    """The text in `Annotated[int, "..."]` or in its `Doc("...")`, or else those of its parts."""
    if typing.get_origin(annotation) is typing.Literal:
        return ""
    metadata = getattr(annotation, "__metadata__", ())
    texts = [getattr(each, "documentation", each) for each in metadata]
    own = " ".join(text for text in texts if isinstance(text, str))
    inner = dict.fromkeys(map(note_in, typing.get_args(annotation)))
    return own or "; ".join(filter(None, inner))


def _docstring(holder: Any) -> str:
    text = inspect.getdoc(holder) or ""
    return "" if text == inspect.getdoc(object.__call__) else text
