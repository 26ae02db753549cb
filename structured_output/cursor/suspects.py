"""The few tokens that the guard has to try, out of the many that a mask allows."""

import json
import re
from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice, takewhile

import numpy as np
from numpy.typing import NDArray

from ..schema.strings import spell
from .cursor import AFTER_COMMA, BARE, BEFORE_VALUE, KEY, OPENED, TEXT, Position
from .guard import Memory

#: How much of the vocabulary can end something that the guard watches.
FAR, INSIDE, AT = range(3)

_SPECIAL = re.compile(rb'["\\\x00-\x1f]')


class TokenIndex:
    """The tokens of a vocabulary, grouped by the JSON syntax that they hold."""

    def __init__(self, tokens: Sequence[bytes]) -> None:
        self._tokens = tokens
        self.reach = max(map(len, tokens))
        #: For a token that is only whole characters of a string, how many; 0 for any other.
        self.plain_length = [
            0
            if _SPECIAL.search(t) or "\ufffd" in (text := t.decode(errors="replace"))
            else len(text)
            for t in tokens
        ]
        self._quoted = sorted((t, index) for index, t in enumerate(tokens) if b'"' in t)
        self._twice_quoted = [(t, index) for t, index in self._quoted if t.count(b'"') > 1]
        self.two_keys = [i for t, i in self._twice_quoted if re.search(rb'(?s)".*:.*,.*".*"', t)]
        after_comma = (re.findall(rb'(?s)(?=,\s*"(.+))', t) for t, _ in self._quoted if b"," in t)
        keys = [key for found in after_comma for key in found]
        #: The bytes with which a token can start a key after a comma, and whether one gets as far
        #: as that key's value.
        self.key_starts = frozenset(key[0] for key in keys)
        self.sees_values = any(re.search(rb'(?s)".*:\s*\S', key) for key in keys)
        self.commas = max(token.count(b",") for token in tokens)
        self.single_bytes = {t[0]: index for index, t in enumerate(tokens) if len(t) == 1}
        self._holding = lru_cache(256)(self._find_holding)

    @cached_property
    def past_a_string(self) -> set[int]:
        """The tokens that may end a string and then end, or narrow down, something else."""
        return {i for t, i in self._quoted if re.search(rb'(?s)".*(?:[\]}]|,\s*\S)', t)}

    @cached_property
    def outlines(self) -> tuple[NDArray[np.int16], NDArray[np.int32]]:
        """The first byte of each token, or -1, and its length."""
        firsts = np.array([token[0] if token else -1 for token in self._tokens], np.int16)
        return firsts, np.array(list(map(len, self._tokens)), np.int32)

    def near(self, distance: int) -> list[int]:
        return self._by_distance[distance]

    def repeating_a_key(self, position: Position, memory: Memory) -> Iterator[int]:
        """The tokens that may finish a key that an open object already has."""
        _, frame, phase, detail, pending = position
        seen = memory.seen
        if seen and phase == KEY and frame.remembers:
            begun = memory.key + (detail[1] or "")
            for key in seen.strings_starting(begun):
                rest = spell(key[len(begun) :])[1:].encode()
                if rest.startswith(pending):
                    yield from self._starting_with(rest[len(pending) :])
        while seen:
            yield from self._holding(seen.settled)
            yield from self._holding(seen.recent)
            seen = seen.outer

    def _starting_with(self, start: bytes) -> Iterator[int]:
        later = islice(self._quoted, bisect_left(self._quoted, (start,)), None)
        return (index for _, index in takewhile(lambda entry: entry[0].startswith(start), later))

    def _find_holding(self, keys: frozenset[Hashable]) -> list[int]:
        return [i for key in keys & self._whole_strings.keys() for i in self._whole_strings[key]]

    @cached_property
    def _whole_strings(self) -> dict[Hashable, list[int]]:
        """For each string that some tokens spell from quote to quote, those tokens."""
        found: dict[Hashable, list[int]] = {}
        for token, index in self._twice_quoted:
            for spelled in re.findall(rb'(?s)(?=("(?:[^"\\]|\\.)*"))', token):
                with suppress(ValueError):
                    found.setdefault(json.loads(spelled.decode()), []).append(index)
        return found

    @cached_property
    def _by_distance(self) -> list[list[int]]:
        whole_value = rb"[\[{].*[\]},]|\d[\s,\]}]"
        patterns = [whole_value, whole_value + rb"|[\]}]", whole_value + rb'|[\]}"]']
        groups, candidates = [], list(range(len(self._tokens)))
        for pattern in reversed(patterns):
            search = re.compile(pattern, re.DOTALL).search
            candidates = [index for index in candidates if search(self._tokens[index])]
            groups.append(candidates)
        return groups[::-1]


def distance(position: Position, memory: Memory | None) -> int:
    stack, frame, phase, _, _ = position
    if phase == TEXT:
        return AT
    if frame.distinct or (memory and memory.is_tight):
        return AT
    if phase in (BARE, BEFORE_VALUE):
        slot = frame
    else:
        slot = frame.next_item() if phase in (OPENED, AFTER_COMMA) and not frame.lexer else None
    if slot and any(checks for checks, _ in slot.choices.bare):
        return AT
    while stack:
        slot, stack = stack
        if slot.is_checked:
            return INSIDE
    return INSIDE if memory and memory.doubt else FAR
