"""What a constraint of each kind holds. These are shared, so nothing in them may be changed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from ..formats.named import FORMATS
from ..formats.tool_calls import Format, from_data


@dataclass(frozen=True)
class Schema:
    """Its fields are the arguments of `lower`."""

    schema: Any
    documents: Mapping[str, Any] = field(default_factory=dict)
    closed: bool = False
    ordered: bool = False
    compact: bool = False
    any_order: bool = False
    lists_calls: bool = False


@dataclass(frozen=True)
class Regex:
    pattern: str


@dataclass(frozen=True)
class Choice:
    options: tuple[str, ...]


@dataclass(frozen=True)
class GrammarText:
    text: str


@dataclass(frozen=True)
class Tag:
    tag: dict[str, Any]
    closed: bool


class Tool(TypedDict):
    name: str
    description: str
    schema: dict[str, Any]
    #: Where the schema stood in the list of definitions.
    pointer: str
    strict: bool
    #: A custom tool's `syntax` and `definition`.
    grammar: NotRequired[dict[str, str]]


@dataclass(frozen=True)
class Tools:
    format: Format
    #: `auto`, `none`, `required` or `one`.
    mode: str = "auto"
    #: Those that may be called.
    tools: tuple[Tool, ...] = ()
    otherwise: Schema | None = None
    parallel: bool = True
    closed: bool = True
    compact: bool = False
    #: Nobody has said which format the model has.
    is_assumed: bool = False


Spec = Schema | Regex | Choice | GrammarText | Tag | Tools


def read_spec(kind: str, text: str) -> Spec:
    """`kind` is the name of a method of `Constraint`, and `text` what that has stored."""
    if kind in ("regex", "grammar"):
        return Regex(text) if kind == "regex" else GrammarText(text)
    data = json.loads(text)
    if kind == "choice":
        return Choice(tuple(data))
    if kind != "tools":
        return Schema(**data) if kind == "json_schema" else Tag(**data)
    otherwise = Schema(**data.pop("otherwise")) if "otherwise" in data else None
    form = (
        from_data(data["format"]) if isinstance(data["format"], dict) else FORMATS[data["format"]]
    )
    return Tools(**data | {"format": form, "tools": tuple(data["tools"]), "otherwise": otherwise})


def document_of(spec: Spec | None) -> Schema | None:
    """The schema of an output that is a JSON document, which under tools is one with no call."""
    if isinstance(spec, Tools):
        return spec.otherwise
    return spec if isinstance(spec, Schema) else None
