"""Follow one string, keeping only as much of it as can still matter."""

from bisect import bisect_left
from collections.abc import Iterable

from ..language.automaton import FEW, SHARED
from ..language.expr import ANY_CHAR, ANY_TEXT, NOTHING, Expr, both, repeat
from ..schema.shapes import String, within

#: The length so far, up to where it stops mattering; the text so far, while it starts a listed
#: string; and what each shape's pattern still needs.
Progress = tuple[int, str | None, tuple[Expr, ...]]


class StringLexer:
    """For a string that is one of `listed`, or that has one of `shapes`."""

    __slots__ = ("_cap", "_endings", "_limits", "is_ascii", "listed", "shapes", "start")

    def __init__(self, listed: Iterable[str], shapes: list[String]) -> None:
        self.listed = sorted(listed)
        self.is_ascii = all(map(str.isascii, self.listed))
        self.shapes = shapes
        self._limits = [s.shortest for s in shapes if s.shortest]
        self._limits += [s.longest for s in shapes if s.longest is not None]
        self._cap = max(self._limits, default=-1) + 1
        self._endings: dict[Progress, list[str] | None] = {}
        self.start: Progress = 0, "" if self.listed else None, tuple([s.language for s in shapes])

    def feed(self, progress: Progress, characters: str) -> Progress:
        count, text, states = progress
        if text is not None:
            text += characters
            index = bisect_left(self.listed, text)
            if index == len(self.listed) or not self.listed[index].startswith(text):
                text = None
        if states and states != (ANY_TEXT,):
            states = tuple([SHARED.after(state, characters) for state in states])
        return min(count + len(characters), self._cap), text, states

    def starting_with(self, text: str, most: int | None = None) -> list[str]:
        listed = self.listed
        first = end = bisect_left(listed, text)
        last = len(listed) if most is None else min(first + most, len(listed))
        while end < last and listed[end].startswith(text):
            end += 1
        return listed[first:end]

    def respelled(self, progress: Progress) -> Progress:
        """After an escape that only a string without a pattern may use."""
        count, _, states = progress
        pairs = zip(self.shapes, states, strict=True)
        return (
            count,
            None,
            tuple(s if shape.language is ANY_TEXT else NOTHING for shape, s in pairs),
        )

    def matched(self, progress: Progress) -> list[int]:
        """The indices of the shapes that the string has, if it ends here."""
        count, _, states = progress
        return [
            index
            for index, shape in enumerate(self.shapes)
            if states[index].nullable and within(count, shape.shortest, shape.longest)
        ]

    def only_length_matters(self, progress: Progress) -> bool:
        return progress[1] is None and all(s is ANY_TEXT or s is NOTHING for s in progress[2])

    def same_mask(self, progress: Progress, reach: int) -> Progress:
        """The earliest progress that no token of `reach` characters can tell from this one."""
        count, text, states = progress
        if not self._limits or any(count <= limit <= count + reach for limit in self._limits):
            return progress
        if any(state is not ANY_TEXT and state is not NOTHING for state in states):
            return progress  # Whether the rest of a pattern can still fit shows from any distance.
        return max((n + 1 for n in self._limits if n < count), default=0), text, states

    def endings(self, progress: Progress) -> list[str] | None:
        """All the ways in which the string can go on, or `None` if they are many."""
        if progress not in self._endings:
            self._endings[progress] = self._find_endings(progress)
        return self._endings[progress]

    def _find_endings(self, progress: Progress) -> list[str] | None:
        count, text, states = progress
        found: list[str] = []
        for shape, state in zip(self.shapes, states, strict=True):
            room = None if shape.longest is None else shape.longest - count
            rest = both(state, repeat(ANY_CHAR, max(shape.shortest - count, 0), room))
            if (texts := SHARED.few_texts(rest)) is None:
                return None
            found += texts
        if text is not None:
            found += [word[len(text) :] for word in self.starting_with(text, FEW + 1)]
        return found if len(found) <= FEW else None
