"""The quotes of a source text: its runs of whole words."""

from collections.abc import Iterator
from functools import cache, cached_property, lru_cache

import regex

from ..errors import ConstraintError
from .automaton import FEW
from .expr import ANY_TEXT, And, Expr, Not, chars, negate, repeat
from .limits import checkpoint
from .regex_classes import unicode_class

MAX_QUOTED_CHARACTERS = 1_000_000

#: What a character's flags say: a quote may start with it, or end with it. The matcher reads them.
_STARTS, _ENDS = 1, 2
# These scripts have no spaces, so a word may end after any of their characters.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}\u30fc\uff70"
_WORD = rf"(?:(?=[\w--[{_UNSPACED}]])\X|(?<=\d)(?:\.(?=\d)|,(?=\d{{3}}(?!\d))))++"
_UNIT = regex.compile(rf"(?V1){_WORD}|(?=\S)\X")
_PUNCTUATION = r"[\p{P}\s]"


class Quote(Expr):
    """A run of `source` that starts and ends with a whole word, or with a mark beside one.

    Python's automata and the backends cannot run it. So a `String` shape keeps it in `quoting`,
    apart from its pattern.
    """

    __slots__ = ("__dict__", "source")

    def __init__(self, source: str) -> None:
        super().__init__(False, True)
        self.source = source

    @cached_property
    def flags(self) -> bytes:
        """For each character of the source, whether a quote may start or end with it."""
        flags = bytearray(len(self.source))
        for unit in _UNIT.finditer(self.source):
            checkpoint()
            flags[unit.start()] |= _STARTS
            flags[unit.end() - 1] |= _ENDS
        return bytes(flags)

    def find(self, value: str) -> tuple[int, int] | None:
        """The start and the end of the first place where `value` is a quote."""
        if regex.fullmatch(f"{_PUNCTUATION}*", value):
            return None
        start = self.source.find(value)
        while start >= 0:
            end = start + len(value)
            if self.flags[start] & _STARTS and self.flags[end - 1] & _ENDS:
                return start, end
            start = self.source.find(value, start + 1)
        return None

    def few_runs(self) -> set[str] | None:
        """A superset of the quotes, or `None` if there are more than `FEW`."""
        starts = [index for index, flag in enumerate(self.flags) if flag & _STARTS]
        ends = [index + 1 for index, flag in enumerate(self.flags) if flag & _ENDS]
        found: set[str] = set()
        for start in starts if len(ends) <= FEW else ():
            found.update(self.source[start:end] for end in ends if end > start)
            if len(found) > FEW:
                return None
        return found if len(ends) <= FEW else None


@lru_cache(maxsize=16)
def quote_of(source: str) -> Quote:
    if len(source) > MAX_QUOTED_CHARACTERS:
        raise ConstraintError(
            f"the source has {len(source):,} characters, and the limit is "
            f"{MAX_QUOTED_CHARACTERS:,}; split it"
        )
    return Quote(source)


@cache
def not_only_punctuation() -> Expr:
    """What a quote must be, besides a run from a start to an end."""
    return negate(repeat(chars(unicode_class(_PUNCTUATION))))


def quotes_in(condition: Expr) -> Iterator[Quote]:
    """The quotes that a `String.quoting` requires, without those that it negates."""
    parts = condition.items if isinstance(condition, And) else (condition,)
    return (part for part in parts if isinstance(part, Quote))


def meets(condition: Expr, value: str) -> bool:
    """Whether a text satisfies a `String.quoting`."""
    match condition:
        case Quote():
            return condition.find(value) is not None
        case Not(item):
            return not meets(item, value)
        case And(items):
            return all(meets(item, value) for item in items)
    return condition is ANY_TEXT
