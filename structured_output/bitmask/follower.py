"""A backend matcher that is brought up to date only when a mask has to be computed."""

from typing import Any

from ..backend import Matcher

#: A point in an output: its place, the guard's memory, its length, its last token, and the point
#: before it. Points never change, so forks and drafts share them.
Point = tuple[Any, Any, int, int, Any]

# Nothing that a point holds leads back to it, so the garbage collector need not visit it. With
# thousands of requests in flight, those visits would double the cost of a token.
try:
    from ._native import untrack as untrack
except ImportError:

    def untrack(value: tuple[object, ...], /) -> None:
        pass


class Follower:
    __slots__ = ("_point", "matcher")

    def __init__(self, matcher: Matcher, point: Point | None = None) -> None:
        self.matcher = matcher
        self._point = point

    def fork(self) -> "Follower":
        return Follower(self.matcher.fork(), self._point)

    def move_to(self, target: Point) -> None:
        ours: Any = self._point
        theirs, tokens = target, []
        length = common = ours[2] if ours else 0
        while theirs is not ours and (common or theirs[2]):
            if theirs[2] >= common:
                tokens.append(theirs[3])
                theirs = theirs[4]
            else:
                ours, common = ours[4], common - 1
        self.matcher.rollback(length - common)
        self.matcher.consume(tokens[::-1])
        self._point = target
