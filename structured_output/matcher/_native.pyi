"""The matcher's binding. Bad arguments raise `ValueError`, `IndexError` or `TypeError`.

Calls that may take long release the GIL, and any thread may use any finished object.
"""

import builtins
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: Where a symbol is expected, `CONTROL + id` stands for a control token.
CONTROL: int

class LimitError(Exception):
    """An automaton outgrew its limit."""

class OutOfTime(Exception):
    """The calling thread's `Deadline` has passed."""

class Deadline:
    """At first it never passes."""

    def expire_in(self, seconds: float, /) -> None: ...

def bind_deadline(deadline: Deadline | None, /) -> Deadline | None:
    """Make it the calling thread's, and return the one that the thread had."""

def before_fork() -> None: ...
def after_fork_in_parent() -> None: ...
def after_fork_in_child() -> None: ...

class Vocabulary:
    def __init__(self, tokens: Iterable[bytes], size: int, /) -> None: ...

class Alphabet:
    """All characters but those of `gaps`, which are a `CharSet`'s bounds."""

    def __init__(self, gaps: Sequence[int], /) -> None: ...

class Automaton:
    @property
    def lacking(self) -> int | None:
        """A character outside its alphabet, for want of which it has left some texts out."""

    @property
    def bytes(self) -> int: ...
    @property
    def is_empty(self) -> bool: ...

class Grammar:
    @property
    def bytes(self) -> int: ...

class AutomatonBuilder:
    """Each call adds an expression, and gives its number."""

    def __init__(self, is_escaped: bool, alphabet: Alphabet, /) -> None: ...
    @property
    def lacking(self) -> int | None: ...
    def text(self, value: str, /) -> int: ...
    def set(self, bounds: Sequence[int], /) -> int: ...
    def call(self, index: int, document: Document, /) -> int: ...
    def seq(self, items: Sequence[int], /) -> int: ...
    def alt(self, items: Sequence[int], /) -> int: ...
    def both(self, items: Sequence[int], /) -> int: ...
    def negate(self, item: int, /) -> int: ...
    def repeat(self, item: int, low: int, high: int | None, /) -> int: ...
    def quote(self, source: str, flags: builtins.bytes, /) -> int:
        """Its runs from a character with the flag 1 to one with the flag 2."""

    def rule(self, index: int, characters: int, bytes: int, /) -> int:
        """A text of the body `index` of a grammar. The counts are what `shortest` gives for it."""

    def shortest(self, item: int, /) -> tuple[int, int] | None:
        """The characters and the bytes of its shortest text, if it has a text."""

    def finish(self, start: int, /) -> Automaton: ...
    def finish_grammar(self, bodies: Sequence[int], max_tokens: Sequence[int | None], /) -> Grammar:
        """The first body is the whole text, which no rule may call."""

class Multiples:
    def __init__(
        self,
        step: int,
        off_steps: Sequence[int],
        places: int,
        positive: tuple[str, str],
        negative: tuple[str, str],
        digits: int | None,
        /,
    ) -> None: ...

class Document:
    @property
    def bytes(self) -> int: ...
    @property
    def cost(self) -> int | None:
        """Enough bytes to write one, or `None` if none can be written."""

class DocumentBuilder:
    """Values, lexemes and containers are named by their numbers. Value 0 is the root."""

    def __init__(self, values: int, whitespace: int, /) -> None: ...
    def form(self, marks: Sequence[Automaton], has_escapes: bool, /) -> int:
        """The five marks of the plan's `Form`, over bytes and control tokens.

        Below, a form of `None` is JSON's. A document has that everywhere or nowhere.
        """

    def pattern(
        self, form: int | None, automaton: Automaton, longest: int | None, any_spelling: bool, /
    ) -> int: ...
    def scalar(
        self, form: int | None, automaton: Automaton, multiples: Multiples | None, /
    ) -> int: ...
    def words(self, vocabulary: Vocabulary, form: int | None, words: Iterable[str], /) -> int: ...
    def lexemes(self, value: int, strings: Sequence[int], scalars: Sequence[int], /) -> None: ...
    def array(
        self,
        form: int | None,
        owner: int,
        least: int,
        most: int | None,
        checks: Sequence[int],
        needs_search: bool,
        states: Sequence[tuple[bool, Sequence[tuple[int, int]]]],
        items_differ: bool,
        needs_a_repeat: bool,
        /,
    ) -> int:
        """A state is whether the array may close there, and each item with the state after it."""

    def object(
        self,
        form: int | None,
        owner: int,
        least: int,
        most: int | None,
        checks: Sequence[int],
        needs_search: bool,
        members: Sequence[tuple[str, int | None, bool, int | None]],
        extras: Sequence[tuple[int, int, int | None]],
        order: int,
        needs_a_breach: bool,
        /,
    ) -> int:
        """Members and extras have the fields of the plan's."""

    def seal(self) -> None: ...
    def prove(
        self, vocabulary: Vocabulary, container: int, controls: Sequence[int], /
    ) -> bool | None:
        """Search for one instance of a container, and give `None` if that takes too long.

        Seal the document before, and again after.
        """

    def finish(self, vocabulary: Vocabulary, /) -> Document: ...

class Program:
    def __init__(
        self,
        text: Automaton | Grammar | None,
        documents: Sequence[Document],
        controls: Sequence[int],
        takes_whole_tokens: bool,
        /,
    ) -> None: ...
    @property
    def cost(self) -> int:
        """Enough bytes for an output."""

class MaskCache:
    def __init__(self, limit: int, /) -> None: ...
    def close(self) -> None: ...
    @property
    def bytes(self) -> int: ...
    @property
    def served(self) -> int: ...
    @property
    def computed(self) -> int: ...
    @property
    def evictions(self) -> int: ...
    @property
    def failures(self) -> int: ...
    @property
    def undecided(self) -> int: ...

class BadWords:
    def __init__(self, words: Sequence[Sequence[int]], /) -> None: ...

class Context:
    """What the requests with one set of stop tokens share."""

    def __init__(
        self, vocabulary: Vocabulary, cache: MaskCache, stops: Sequence[int], /
    ) -> None: ...
    def shortest_output(
        self, program: Program, bad_words: BadWords | None, is_thorough: bool, /
    ) -> tuple[int, list[int]]:
        """Its number of tokens, and those tokens unless it is too long to write out."""

class Marker:
    """A state stands for the start of one of its spellings, and is 0 for none."""

    def __init__(
        self, context: Context, spellings: Sequence[Sequence[int]], openers: int, /
    ) -> None: ...
    @property
    def size(self) -> int:
        """The number of states."""

    def state_after(self, symbols: Sequence[int], /) -> int: ...
    def ending(self, state: int, /) -> list[int]:
        """Tokens that finish it. Empty if it cannot be spelled."""

class Opening:
    """For each state its edges: a token, the fewest tokens left after it, and the next state.

    With no tokens left, the next state is the marker's.
    """

    def __init__(self, states: Sequence[Sequence[tuple[int, int, int]]], /) -> None: ...

class Habits:
    def __init__(
        self,
        weights: Sequence[float],
        key_decay: float,
        prior: float,
        each_token: float,
        least_odds: float,
        /,
    ) -> None: ...
    @property
    def size(self) -> int:
        """The number of places for which it keeps counts."""

class Outlook:
    """See `foresight/outlook.h`. Its walks raise `LimitError`."""

    def __init__(self, request: Request, habits: Habits, learns_text: bool, /) -> None: ...
    def forked(self, request: Request, /) -> Outlook: ...
    def text_of(self, tokens: Iterable[int], /) -> bytes: ...
    def catch_up(self, most: int, /) -> tuple[int, bytes]:
        """Since the last call: the number of bytes that were rolled back, and the new text."""

    def go(self, guess: bytes, share: float, end: float, /) -> tuple[bytes, int, int, bool]:
        """The draft so far, its hole or 0, the hole's bytes so far, and whether it may end."""

    def stop(self, share: float, /) -> bytes: ...
    def odds_of(self, tokens: Iterable[int], /) -> list[float]: ...

class Request:
    def __init__(
        self,
        context: Context,
        program: Program,
        max_tokens: int | None,
        shortest: Sequence[int],
        bad_words: BadWords | None,
        marker: Marker | None,
        marker_state: int,
        thinking_limit: int,
        gap_limit: int,
        opening: Opening | None,
        follower: Any | None,
        /,
    ) -> None: ...
    def accept(self, tokens: Iterable[int], /) -> bool: ...
    def validate(self, tokens: Iterable[int], /) -> int: ...
    def rollback(self, count: int, /) -> None: ...
    def fork(self) -> Request: ...
    def forced_text(self) -> tuple[bytes, bool]:
        """What every continuation starts with, and whether the output must end after it."""

    def forced_tokens(self, tokens: Sequence[int], size: int, ends: bool, /) -> list[int]:
        """Of the tokens of that text, those that no longer token could stand in for."""

    def answer_tokens(self) -> list[int]: ...
    @property
    def accepted(self) -> int: ...
    @property
    def is_finished(self) -> bool: ...
    @property
    def is_thinking(self) -> bool: ...
    @property
    def was_forced(self) -> bool: ...
    @property
    def undecided(self) -> int: ...
    @property
    def error(self) -> str | None: ...

class Mask:
    @property
    def serial(self) -> int: ...
    @property
    def data(self) -> builtins.bytes: ...

class Batch:
    """Each item is `None`, or an `owner` whose `attribute` is a `Request` that uses `cache`.

    For any other item it raises an `IndexError` whose text is that item's index.
    """

    def __init__(
        self,
        items: list[Any],
        owner: type,
        attribute: str,
        cache: MaskCache | None,
        drafts: list[list[int]],
        /,
    ) -> None: ...
    @property
    def rows(self) -> int: ...
    @property
    def has_misses(self) -> bool: ...
    def compute(self) -> None:
        """The calls below do this themselves, or wait for the thread that is doing it."""

    def write(self, bitmask: NDArray[np.int32], /) -> None: ...
    def masks(self) -> list[Mask | None]: ...
    def addresses(self) -> list[int]:
        """Where each row's words are, for as long as the batch lives. 0 for a free row."""
