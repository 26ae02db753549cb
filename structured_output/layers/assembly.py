"""Wrap a constraint in the layers that one request asks for."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ..bitmask.follower import Point
from ..bitmask.graph import Graph
from ..closing.costs import Costs, Toolkit
from ..cursor.token_index import TokenIndex
from ..reasoning import Reasoning
from ..tokenizer.vocabulary import Vocabulary
from .bad_words import BadWords, Censor
from .budget import Budget
from .thinking import Marker, Thinking
from .walk import Layer, Walk


class Options(NamedTuple):
    max_tokens: int | None
    reasoning: Reasoning | None
    prompt: Sequence[int]
    bad_words: BadWords | None


class Assembler:
    """For one vocabulary."""

    def __init__(self, vocabulary: Vocabulary, index: TokenIndex) -> None:
        self._vocabulary = vocabulary
        self._toolkit = Toolkit(vocabulary, index)
        self._marker = lru_cache(32)(self._find_marker)

    def assemble(self, graph: Graph, options: Options) -> tuple[Layer, Point]:
        """The outermost layer and its first point. Raises `ConstraintError`."""
        max_tokens, reasoning, prompt, bad_words = options
        layer: Layer = Walk(graph)
        start = graph.start(), None, 0, -1, None, None
        marker = reasoning and self._marker(reasoning.end, graph.stop_ids)
        state = marker.state_after_prompt(prompt, reasoning.start) if marker and reasoning else None
        spare = sys.maxsize
        if max_tokens is not None:
            layer = budget = Budget(layer, max_tokens, self.costs(graph), bad_words)
            spare = budget.spare(
                start, marker.longest_ending if marker and state is not None else 0
            )
        if marker and reasoning and state is not None:
            limit = spare if reasoning.max_tokens is None else min(spare, reasoning.max_tokens)
            layer = Thinking(layer, start[0], marker, limit)
            start = marker.places[state], None, 0, -1, None, None
        return Censor(layer, bad_words) if bad_words else layer, start

    def costs(self, graph: Graph) -> Costs | None:
        if graph.cursor and graph.costs is None:
            graph.costs = Costs(graph, self._toolkit)
        costs: Costs | None = graph.costs
        return costs

    def _find_marker(self, text: str, stop_ids: tuple[int, ...]) -> Marker:
        return Marker(text, stop_ids, self._vocabulary, self._toolkit.speller)
