"""A Lark grammar as it is written. Each `at` is an offset into its text."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ...scanner import Scanner


@dataclass(eq=False)
class Name:
    name: str
    at: int
    #: For a template, as in `list{item, ","}`.
    arguments: list["Node"] = field(default_factory=list)
    #: For a rule with a parameter, as in `rest::set_bit(2)`: its value, from that of the caller.
    parameter: Callable[[int], int] | None = None


@dataclass(frozen=True)
class Pattern:
    """A text in quotes, or a regex, without its delimiters. A range also has a `last`."""

    source: str
    flags: str
    is_regex: bool
    at: int = field(compare=False)
    last: str | None = None


@dataclass(eq=False)
class Special:
    """A token in angle brackets, or `%json`, `%regex` or `%lark` with its value."""

    kind: str
    value: Any
    at: int


@dataclass(eq=False)
class Sequence:
    items: list["Node"]
    #: After `%if`: whether the rule has this alternative, for a value of its parameter.
    condition: Callable[[int], bool] | None = None


@dataclass(eq=False)
class Choice:
    options: list["Node"]


@dataclass(eq=False)
class Loop:
    item: "Node"
    low: int
    high: int | None


@dataclass(eq=False)
class Operation:
    """`a & b`, or `~a`."""

    symbol: str
    items: list["Node"]
    at: int


Node: TypeAlias = Name | Pattern | Special | Sequence | Choice | Loop | Operation


@dataclass(eq=False)
class Definition:
    name: str
    at: int
    #: The grammar in which the names in its body are looked up.
    grammar: "Grammar"
    #: `None` after `%declare`.
    body: Node | None = None
    #: The names of a template's arguments.
    placeholders: list[str] = field(default_factory=list)
    has_parameter: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_terminal(self) -> bool:
        return self.name.lstrip("_")[:1].isupper()


@dataclass(eq=False)
class Grammar:
    scanner: Scanner
    definitions: dict[str, Definition] = field(default_factory=dict)
    ignored: list[Node] = field(default_factory=list)
    #: From `%llguidance` and `%grammar_options`.
    settings: dict[str, Any] = field(default_factory=dict)
    #: "lark", unless it has syntax that only "llguidance" reads, or only "xgrammar".
    dialect: str = "lark"
