"""The quotes of a source text: its runs of whole words."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache
from unicodedata import normalize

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
_UNSPACED_PAIR = regex.compile(rf"[{_UNSPACED}\u3001\u3002\uff0c]{{2}}")
_WORD = rf"(?:(?=[\w--[{_UNSPACED}]])\X|(?<=\d)(?:\.(?=\d)|,(?=\d{{3}}(?!\d))))++"
_UNIT = regex.compile(rf"(?V1){_WORD}|(?=\S)\X")
# Korean joins particles, titles and forms of "to be" and "to do" to the word before them. Such an
# ending starts with one of the first list, and runs to the word's end on those of both.
_KOREAN_STARTS = (
    "은|는|이|가|을|를|의|에|께|와|과|도|만|로|으로|랑|한테|부터|까지|보다|처럼|같이|마다|마저|"
    "조차|밖에|뿐|대로|더러|보고|커녕|쯤|씩|나|든|야|아|여|요|고|며|서|라|란|들|님|씨|입니|인|일|"
    "임|였|예요|다|하|한|할|함|합니|해|했"
)
_KOREAN_REST = (
    "게|겠|구|군|기|까|네|니|던|데|러|려|록|면|므|선|세|셨|습|시|신|써|어|었|으|음|자|죠|지"
)
_KOREAN = f"(?:{_KOREAN_STARTS})(?:{_KOREAN_STARTS}|{_KOREAN_REST}){{0,6}}"
_KOREAN_ENDING = regex.compile(rf"(?<=\w)(?=(?:{_KOREAN}|{normalize('NFD', _KOREAN)})(?!\w))")
_PUNCTUATION = r"[\p{P}\s]"
#: One line break between two lines of text, with the blanks around it.
_WRAP = regex.compile(r"(?<=\S)[ \t]*+(?:\r\n|[\r\n])[ \t]*+(?=\S)")

Span = tuple[int, int]


class _Spelling:
    """A source as it is or, with `wraps`, with the lines on either side of those spans joined."""

    def __init__(self, source: str, wraps: Sequence[Span] = ()) -> None:
        #: How many characters fewer than the source it has, before each wrap and after the last.
        self._dropped = [0]
        #: The last character before each line that was joined on.
        self._joints: list[int] = []
        pieces: list[str] = []
        copied = 0
        for start, end in wraps:
            space = "" if _UNSPACED_PAIR.fullmatch(source[start - 1] + source[end]) else " "
            pieces += source[copied:start], space
            self._dropped.append(self._dropped[-1] + end - start - len(space))
            self._joints.append(end - self._dropped[-1] - 1)
            copied = end
        self.text = "".join([*pieces, source[copied:]])

    @cached_property
    def flags(self) -> bytes:
        """For each character, whether a quote may start or end with it."""
        flags = bytearray(len(self.text))
        for unit in _UNIT.finditer(self.text):
            checkpoint()
            flags[unit.start()] |= _STARTS
            flags[unit.end() - 1] |= _ENDS
        for ending in _KOREAN_ENDING.finditer(self.text):
            flags[ending.start() - 1] |= _ENDS
        return bytes(flags)

    def find(self, value: str, after: int) -> Span | None:
        """The first place from `after` on where `value` is a quote. Offsets are the source's."""
        start = bisect_left(range(len(self.text)), after, key=self._in_source)
        while (start := self.text.find(value, start)) >= 0:
            last = start + len(value) - 1
            if self.flags[start] & _STARTS and self.flags[last] & _ENDS:
                return self._in_source(start), self._in_source(last) + 1
            start += 1
        return None

    def _in_source(self, index: int) -> int:
        return index + self._dropped[bisect_left(self._joints, index)]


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
    def spellings(self) -> list[_Spelling]:
        """A quote has the source's line breaks, or has its lines joined, as a model tends to."""
        wraps = [wrap.span() for wrap in _WRAP.finditer(self.source)]
        unwrapped = [_Spelling(self.source, wraps)] if wraps else []
        return [_Spelling(self.source), *unwrapped]

    def find(self, value: str, after: int = 0) -> Span | None:
        """The start and the end of the first place, from `after` on, where `value` is a quote."""
        if regex.fullmatch(f"{_PUNCTUATION}*", value):
            return None
        return min(filter(None, (own.find(value, after) for own in self.spellings)), default=None)

    def few_runs(self) -> set[str] | None:
        """A superset of the quotes, or `None` if there are more than `FEW`."""
        found: set[str] = set()
        for own in self.spellings:
            starts = [index for index, flag in enumerate(own.flags) if flag & _STARTS]
            ends = [index + 1 for index, flag in enumerate(own.flags) if flag & _ENDS]
            if len(ends) > FEW:
                return None
            for start in starts:
                found.update(own.text[start:end] for end in ends if end > start)
                if len(found) > FEW:
                    return None
        return found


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
