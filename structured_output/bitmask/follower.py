"""A backend matcher that is brought up to date only when a mask has to be computed."""

from typing import Any

from ..backend import Matcher

#: A point in an output: its place, the guard's memory, its length, its last token, the point
#: before it and, if a budget narrowed that token's mask, what is left of a closing that fitted.
#: Points never change, so forks and drafts share them.
Point = tuple[Any, Any, int, Any, Any, tuple[int, ...] | None]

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
        theirs, tokens, undone = target, [], 0
        while theirs is not ours:
            can_undo = ours is not None and ours[4] is not None
            if theirs[4] is not None and (not can_undo or theirs[2] >= ours[2]):
                tokens.append(theirs[3])
                theirs = theirs[4]
            elif can_undo:
                ours, undone = ours[4], undone + 1
            else:
                break
        self.matcher.rollback(undone)
        self.matcher.consume(tokens[::-1])
        self._point = target
