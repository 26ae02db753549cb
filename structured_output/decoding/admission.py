"""Put a compiled constraint and a request's options together, if its budget is enough."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ..compile.compiled import Compiled
from ..constraint import Constraint
from ..errors import ConstraintError
from ..matcher import native
from ..tokenizer.vocabulary import Vocabulary
from .drafting.habits import Habits
from .follower import Follower
from .reasoning import Reasoning, ServerReasoning
from .thinking import Marker, Start

# The matcher counts tokens in 32 bits. No output comes near this.
_ENDLESS = 1 << 29
_MAX_KNOWN_OUTPUTS = 32


class Stops:
    """What the requests with one set of stop tokens share."""

    def __init__(
        self, ids: tuple[int, ...], vocabulary: Vocabulary, context: native.Context, habits: Habits
    ) -> None:
        self.ids, self.vocabulary, self.context = ids, vocabulary, context
        self.habits = habits
        self.marker = lru_cache(32)(
            lambda ends, openers: Marker(ends, openers, ids, vocabulary, context)
        )


class Options(NamedTuple):
    stops: Stops
    max_tokens: int | None = None
    reasoning: Reasoning | None = None
    prompt: Sequence[int] = ()
    bad_words: native.BadWords | None = None
    constraint: Constraint | None = None


def may_search(compiled: Compiled, options: Options) -> bool:
    """Whether `admit` needs the shortest output, which can take long to find."""
    if options.max_tokens is None:
        return False
    # A token holds at least one byte, so a budget with room for the bytes is enough.
    is_tight = compiled.own.program.cost >= min(options.max_tokens, _ENDLESS)
    return bool(options.reasoning or options.bad_words or is_tight)


def admit(compiled: Compiled, options: Options) -> native.Request:
    """Raises `ConstraintError`."""
    stops, max_tokens, reasoning, prompt, bad_words, _ = options
    marker, start, thinking_limit = None, None, _ENDLESS
    gap_limit = _ENDLESS if reasoning and reasoning.blank_line else 0
    if reasoning:
        openers = reasoning.openers if isinstance(reasoning, ServerReasoning) else None
        marker = stops.marker((reasoning.end, *reasoning.other_ends), openers)
        start = marker.start_after(prompt, reasoning.start, reasoning.optional)
        marker = marker if start else None
        if reasoning.max_tokens is not None:
            thinking_limit = min(reasoning.max_tokens, _ENDLESS)
    state, opening = start or Start()
    shortest: list[int] = []
    if max_tokens is not None:
        max_tokens = min(max_tokens, _ENDLESS)
        if may_search(compiled, options):
            ending = marker.longest_ending if marker else 0
            # A model that need not think needs no room for it.
            reserved = 0 if opening else ending
            spare, shortest = _spare_tokens(compiled, options, reserved)
            thinking_limit = min(thinking_limit, spare + reserved - ending)
            gap_limit = min(gap_limit, spare + reserved)
    follower = compiled.other and Follower(compiled.other, stops.vocabulary, stops.ids)
    return native.Request(
        stops.context,
        compiled.own.program,
        max_tokens,
        shortest,
        bad_words,
        marker.native if marker else None,
        state,
        thinking_limit,
        gap_limit,
        opening,
        follower,
    )


def _spare_tokens(compiled: Compiled, options: Options, reserved: int) -> tuple[int, list[int]]:
    """What a budget has left after `reserved` tokens and the shortest output; and that output."""
    assert options.max_tokens is not None
    for is_thorough in (False, True):
        count, tokens = _shortest(compiled, options, is_thorough)
        needed = reserved + count + 1
        if needed <= options.max_tokens:
            return options.max_tokens - needed, tokens
    raise ConstraintError(
        f"max_tokens={options.max_tokens} is too small: the shortest output needs {needed} "
        f"tokens, with its stop token{' and the end of thinking' * bool(reserved)}; "
        f"raise it to {needed} or more"
    )


def _shortest(compiled: Compiled, options: Options, is_thorough: bool) -> tuple[int, list[int]]:
    stops, known = options.stops, {} if options.bad_words else compiled.shortest
    found = known.get((stops.ids, is_thorough))
    if found is None:
        found = stops.context.shortest_output(compiled.own.program, options.bad_words, is_thorough)
        if len(known) < _MAX_KNOWN_OUTPUTS:
            known[stops.ids, is_thorough] = found
    return found
