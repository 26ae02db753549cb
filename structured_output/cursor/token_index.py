"""What the tokens of a vocabulary can do to JSON, so that few of them have to be tried."""

import json
import re
from bisect import bisect_left
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice, takewhile

import numpy as np
from numpy.typing import NDArray

from ..schema.strings import spell
from .cursor import KEY, Position
from .guard import Memory

_SPECIAL = re.compile(rb'["\\\x00-\x1f]')


class Sight:
    """The parts of a string's text that one token can spell, from some place."""

    def __init__(self, pieces: Collection[bytes]) -> None:
        self._pieces = pieces
        self._longest = max(map(len, pieces), default=0)
        quotes = ((p, found) for p in pieces if b'"' in p for found in re.finditer(b'"', p))
        self.up_to_a_quote = {piece[: found.end()] for piece, found in quotes}
        self.starts_of = lru_cache(8192)(self._find_starts)

    def _find_starts(self, text: bytes) -> tuple[bytes, ...]:
        starts = (text[:end] for end in range(min(len(text), self._longest) + 1))
        return tuple([start for start in starts if start in self._pieces])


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
        keys = [key for t, _ in self._quoted for key in re.findall(rb'(?s)(?=[,{]\s*"(.+))', t)]
        #: The bytes with which a token can start a key after a comma or a brace, and whether one
        #: gets as far as that key's value.
        self.key_starts = frozenset(key[0] for key in keys)
        self.sees_values = any(re.search(rb'(?s)".*:\s*\S', key) for key in keys)
        #: The most that one token holds.
        self.commas = max(token.count(b",") for token in tokens)
        self.brackets = max(token.count(b"[") + token.count(b"{") for token in tokens)
        #: A token for each text.
        self.by_text = {token: index for index, token in enumerate(tokens)}
        self.in_a_string = Sight(self.by_text.keys())
        opening = (t.lstrip(b" \t\n\r") for t, _ in self._quoted)
        self.before_a_string = Sight({t[1:] for t in opening if t.startswith(b'"')})
        self._holding = lru_cache(256)(self._find_holding)

    @cached_property
    def past_a_string(self) -> set[int]:
        """The tokens that may end a string and then end, or narrow down, something else."""
        return {i for t, i in self._quoted if re.search(rb'(?s)".*(?:[\]}]|,\s*\S)', t)}

    @cached_property
    def with_a_colon(self) -> list[int]:
        return [index for index, token in enumerate(self._tokens) if b":" in token]

    @cached_property
    def two_bare_keys(self) -> list[int]:
        return [i for i in self.with_a_colon if re.search(rb"(?s):.*,.+:", self._tokens[i])]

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
