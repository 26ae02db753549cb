"""How a model writes its calls. The constraint and the parser both read this.

A template is literal text with `$name`, `$arguments`, `$text` or one of `COUNTERS` in it. The name
of a control token stands for that token.
"""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Any, NamedTuple

from .styles import JSON, Brackets, Elements, Style

#: A template, or several of which any one may be used.
Choice = str | tuple[str, ...]

BLANKS = " \t\n\r"
#: A regex for each placeholder that the model fills as it likes.
COUNTERS = {"$index": "[0-9]{1,4}", "$id": "[A-Za-z0-9]{9}", "$label": "[A-Za-z0-9_-]{1,64}"}


class Placement(StrEnum):
    """Where calls stand in an output that may have text too."""

    AMONG_TEXT = auto()
    AFTER_TEXT = auto()
    INSTEAD_OF_TEXT = auto()


class Format(NamedTuple):
    """Calls are written `opening call separator call ... closing`."""

    #: The text that opens the calls. Free text cannot hold it or, with `INSTEAD_OF_TEXT`, cannot
    #: start with it. A format whose `answer` has marks around it needs none.
    marker: str
    call: Choice
    #: With no template at all, an output has at most one call.
    separator: Choice = ""
    opening: Choice = ""
    closing: str = ""
    placement: Placement = Placement.AMONG_TEXT
    #: How arguments are written.
    style: Style = JSON
    #: In any style but JSON, a regex of the whitespace between arguments.
    gap: str = ""
    #: What comes before the calls when no text precedes them.
    lead: Choice = ""
    #: The template of an answer in text and, if that has marks, of any text before calls.
    answer: Choice = "$text"
    preamble: Choice = ()
    #: What ends every output.
    ending: Choice = ""
    #: The start and the end of thinking. A call between them is only a draft.
    thinking: tuple[str, str] | None = None
    #: Other markers that free text cannot hold, such as those of thinking.
    reserved: tuple[str, ...] = ()
    #: What the strings of arguments cannot hold, besides the end of their own quotes or element.
    excludes: tuple[str, ...] = ()
    #: Characters that would end a tool's name early.
    name_ends: str = ""
    #: Control tokens that only some models have. For the others, no template with one is used.
    rare_tokens: tuple[str, ...] = ()
    #: Control tokens that the vocabulary must have.
    needs: tuple[str, ...] = ()
    #: The format to use instead if the vocabulary lacks one of `needs`.
    older: "Format | None" = None

    @property
    def is_framed(self) -> bool:
        """Whether text has marks around it."""
        return self.answer != "$text"


def options(choice: Choice) -> tuple[str, ...]:
    return (choice,) if isinstance(choice, str) else choice


def frames(*choices: Choice) -> list[tuple[str, str]]:
    """What comes before and after `$text` in each template."""
    parts = (template.partition("$text") for choice in choices for template in options(choice))
    return [(before, after) for before, _, after in parts]


def as_data(value: Any) -> Any:
    """A format or a part of one as JSON data, without the fields that have their default."""
    if not isinstance(value, Format | Brackets | Elements):
        return value
    fields, defaults = value._asdict().items(), value._field_defaults
    return {name: as_data(part) for name, part in fields if part != defaults.get(name, ...)}


def from_data(data: Any) -> Any:
    """The reverse of `as_data`."""
    if not isinstance(data, Mapping):
        return tuple(map(from_data, data)) if isinstance(data, list) else data
    fields = {name: from_data(part) for name, part in data.items()}
    if "call" in fields:
        form = Format(**fields)
        return form._replace(placement=Placement(form.placement))
    return Elements(**fields) if "member" in fields else Brackets(**fields)
