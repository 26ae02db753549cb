"""What it costs, in tokens, to close the outputs of one constraint."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..bitmask.cache import Mask
from ..bitmask.graph import Graph, Place
from ..cursor.cursor import AFTER_COMMA, KEY, Position
from ..cursor.foresight import checked_steps
from ..cursor.guard import Memory
from ..cursor.script import to_bytes
from ..cursor.token_index import TokenIndex
from ..tokenizer.vocabulary import Vocabulary
from .ceiling import BASE_MARGIN, Ceilings
from .closer import Closer, missing_bytes
from .groups import TokenBytes, Tokens, coarse, group_tokens
from .repair import Effort, Repair
from .spelling import UNSPELLABLE, Speller

_SAMPLES = 12
_GROUP_BYTES = 400
_FEW_DISTINCT = 6
_TOKEN_EFFORT, _EFFORT, _GREAT_EFFORT = 200, 2_000, 8_000


class Group(NamedTuple):
    """Tokens after which closing costs the same."""

    cost: int
    #: `None` for the largest group: all the tokens of the mask that no other group has.
    tokens: Tokens | None
    samples: list[int]
    #: They lead into a key, or up to one, of an object whose keys the guard remembers.
    meets_keys: bool
    #: They lead into a number that must become a multiple, which may take each a different way.
    is_uneven: bool


class Toolkit:
    """What closings need of a vocabulary. It is made when the first budget asks for it."""

    def __init__(self, vocabulary: Vocabulary, index: TokenIndex) -> None:
        self._vocabulary, self._index = vocabulary, index

    @cached_property
    def speller(self) -> Speller:
        return Speller(self._index.by_text)

    @cached_property
    def token_bytes(self) -> TokenBytes:
        return TokenBytes(self._vocabulary.tokens, self._index)


class Costs:
    """For one graph. Its tables are kept in the graph, and are evicted with it."""

    def __init__(self, graph: Graph, toolkit: Toolkit) -> None:
        assert graph.cursor
        self._cursor, self._toolkit, self._speller = graph.cursor, toolkit, toolkit.speller
        self._stops = frozenset(graph.stop_ids)
        self._closer = Closer(graph.cursor, self._speller)
        self._ceilings = Ceilings(self._closer, self._speller, graph.index.brackets)
        extra, distinct = self._ceilings.guard_margin()
        #: Whether the guard can object to a closing anywhere, and not only in a key.
        self.is_guarded = extra > 0
        #: Whether it takes so long to satisfy the guard that this cannot be done for each group.
        self.is_laborious = distinct > _FEW_DISTINCT
        self._effort = _GREAT_EFFORT if self.is_laborious else _EFFORT
        #: The closing of an empty output, which is `None` if none was found.
        self.whole = self.closing(graph.cursor.start, None, self.effort())
        if self.whole is None:
            self._effort = _TOKEN_EFFORT  # Or the same vain search would stall every step.
        surcharge = len(self.whole or ()) - self.cost(graph.cursor.start)
        #: The most that the guard is taken to add to a group's cost.
        self.margin = BASE_MARGIN + graph.cursor.inflation * extra + max(surcharge, 0)

    def ceiling(self, position: Position) -> int:
        return self._cursor.inflation * self._ceilings.of(position)

    def effort(self) -> Effort:
        """What may be spent on the guard's objections for one mask."""
        return iter(range(self._effort))

    def closing(
        self,
        position: Position,
        memory: Memory | None,
        effort: Effort,
        avoid: frozenset[int] = frozenset(),
    ) -> list[int] | None:
        """Tokens that the guard lets through, up to the stop token and without it."""
        is_own = memory or self.is_guarded
        text = (
            Repair(self._closer, effort).closing(position, memory)
            if is_own
            else self._closer.closing(position)
        )
        tokens = self._spell(position, text, avoid)
        if tokens is None and text is not None:
            spellable = partial(self._speller.reach, avoid=avoid | self._stops)
            text = Repair(self._closer, effort, spellable).closing(position, memory)
            tokens = self._spell(position, text, avoid)
        return tokens

    def groups(self, graph: Graph, place: Place, mask: Mask) -> list[Group]:
        """Of the tokens of a place's mask, other than stop tokens. The cheapest is first."""
        start = coarse(self._cursor, place.position)
        groups: list[Group] | None = graph.groups.get((start, mask))
        if groups is None:
            groups = self._find_groups(graph, start, mask)
            if graph.shares:
                graph.groups[start, mask] = groups
                arrays = (group.tokens.nbytes for group in groups if group.tokens is not None)
                graph.charge(sum(arrays) + _GROUP_BYTES * len(groups))
        return groups

    def _find_groups(self, graph: Graph, start: Position, mask: Mask) -> list[Group]:
        table, tokens = self._toolkit.token_bytes, mask.tokens()
        for stop in filter(mask.allows, self._stops):
            tokens = tokens[tokens != stop]
        is_control = table.lengths[tokens] == 0
        found = [
            (self._cursor.after_control(start, token)[0], np.array([token]))
            for token in tokens[is_control].tolist()
        ]
        if len(found) < len(tokens):
            found += group_tokens(self._cursor, start, tokens[~is_control], table)
        largest = max((part for _, part in found), key=len, default=None)
        groups = [
            Group(
                self.cost(position),
                None if part is largest else part.astype(np.int32),
                part[:_SAMPLES].tolist(),
                position[2] in (KEY, AFTER_COMMA) and position[1].remembers,
                bool(checked_steps(position)),
            )
            for position, part in found
        ]
        return sorted(groups, key=lambda group: group.cost)

    def cost(self, position: Position) -> int:
        """Of a closing that ignores the guard."""
        # A coarse position stands for many unfinished characters, so each byte counts as a token.
        missing = missing_bytes(position[4])
        tokens = self._spell(position, self._closer.closing(position), frozenset(), missing)
        return UNSPELLABLE if tokens is None else missing + len(tokens)

    def _spell(
        self, position: Position, text: str | None, avoid: frozenset[int], skip: int = 0
    ) -> list[int] | None:
        if text is None:
            return None
        data = to_bytes(self._cursor.from_json(position, text))[len(position[4]) + skip :]
        tokens = self._speller.tokens(data, avoid | self._stops)
        # A structural tag may name the stop token as its own last marker.
        return tokens[:-1] if tokens and tokens[-1] in self._stops else tokens
