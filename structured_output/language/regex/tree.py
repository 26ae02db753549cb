"""A regex as it is written, with its flags and classes resolved. A group is just its contents."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias

from ..charset import CharSet
from ..expr import Expr


@dataclass(slots=True)
class Character:
    members: CharSet


@dataclass(slots=True)
class Choice:
    options: list["Tree"]


@dataclass(slots=True)
class Loop:
    body: "Tree"
    low: int
    high: int | None
    is_lazy: bool = False


@dataclass(slots=True)
class Look:
    body: "Tree"
    is_ahead: bool
    is_positive: bool


class Place(Enum):
    START = auto()
    LINE_START = auto()
    END = auto()
    #: What `$` means to Python: the end, or just before a last line break.
    NEAR_END = auto()
    LINE_END = auto()
    BOUNDARY = auto()
    NO_BOUNDARY = auto()


@dataclass(slots=True)
class Anchor:
    place: Place
    #: If the anchor depends on the previous character, the set that it tests that against.
    tested: CharSet = ()


#: A sequence. A grammar's terminal may have parts that are expressions already.
Tree: TypeAlias = list["Node"]
Node: TypeAlias = Character | Choice | Loop | Look | Anchor | Expr


def subtrees(node: Node) -> list[Tree]:
    if isinstance(node, Choice):
        return node.options
    return [node.body] if isinstance(node, Loop | Look) else []


def nodes_of(tree: Tree) -> Iterator[Node]:
    pending = list(tree)
    for node in pending:
        yield node
        if type(node) is not Character:
            for subtree in subtrees(node):
                pending += subtree


def has_assertion(tree: Tree) -> bool:
    return any(isinstance(node, Look | Anchor) for node in nodes_of(tree))
