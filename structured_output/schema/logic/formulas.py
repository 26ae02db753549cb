"""A schema as logic: `and`, `or` and `not` over shapes, with every dialect's quirks gone."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .shapes import Shape


class Formula:
    __slots__ = ()


class Leaf(Formula):
    """A value of any one of the shapes. `origin` is the JSON pointer of its schema."""

    __slots__ = __match_args__ = ("shapes", "origin")

    def __init__(self, shapes: "tuple[Shape, ...]", origin: str = "#") -> None:
        self.shapes = shapes
        self.origin = origin


class Located(Formula):
    """A schema that is read only when needed, which lets schemas be recursive and deep."""

    __slots__ = ("_body", "_read", "keywords", "pointer")

    def __init__(self, pointer: str, read: Callable[["Located"], Formula]) -> None:
        self.pointer = pointer
        self.keywords: list[str] = []
        self._read = read
        self._body: Formula | None = None

    @property
    def body(self) -> Formula:
        if self._body is None:
            self._body = self._read(self)
        return self._body


@dataclass(frozen=True, slots=True)
class Every(Formula):
    parts: tuple[Formula, ...]


@dataclass(frozen=True, slots=True)
class Some(Formula):
    parts: tuple[Formula, ...]


@dataclass(frozen=True, slots=True)
class ExactlyOne(Formula):
    """The value satisfies one of `parts`, and none of the `rivals` at the other indexes.

    A rival is its part, unless that has a format on which validators differ: see `Reader`.
    """

    parts: tuple[Formula, ...]
    rivals: tuple[Formula, ...]
    origin: str = field(compare=False)


@dataclass(frozen=True, slots=True)
class Negation(Formula):
    part: Formula
    origin: str = field(compare=False)


TRUE: Formula = Every(())
FALSE: Formula = Some(())


def every(*parts: Formula) -> Formula:
    if len(parts) == 1:
        return parts[0]
    if len(parts) == 2 and (parts[1] is TRUE or parts[0] is TRUE):
        return parts[parts[0] is TRUE]
    flat: dict[Formula, None] = {}
    for part in parts:
        if part is FALSE:
            return FALSE
        if type(part) is Every:
            flat.update(dict.fromkeys(part.parts))
        else:
            flat[part] = None
    if len(flat) < 2:
        return next(iter(flat), TRUE)
    if any(type(part) is Negation and part.part in flat for part in flat):
        return FALSE
    return Every(tuple(flat))


def some(*parts: Formula) -> Formula:
    kept = tuple(dict.fromkeys(part for part in parts if part is not FALSE))
    if TRUE in kept:
        return TRUE
    return Some(kept) if len(kept) > 1 else next(iter(kept), FALSE)


def negation(part: Formula, origin: str) -> Formula:
    if type(part) is Negation:
        return part.part
    return FALSE if part is TRUE else TRUE if part is FALSE else Negation(part, origin)


def pointer_of(formula: Formula) -> str:
    """The place in the schema to name when speaking of `formula`."""
    match formula:
        case Located():
            return formula.pointer
        case Leaf() | ExactlyOne() | Negation():
            return formula.origin
        case Every(parts) | Some(parts):
            return next((pointer for pointer in map(pointer_of, parts) if pointer != "#"), "#")
    return "#"
