"""Score the options of the choices in a batch, at the step where each answer starts."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ..constraint import source_of
from ..grammar import Grammar, answer_tokens, options_of
from ..tokenizer.vocabulary import Vocabulary
from .options import OptionSearch, OptionTree, option_tree
from .request import Request

if TYPE_CHECKING:
    from .batch import Batch

#: The tokens of one pass, for all its rows together. A search starts with narrow passes, so that
#: one that ends soon wastes little.
_FIRST_ROOM, _LARGEST_ROOM = 32, 512


class Choices:
    def __init__(self, stop_ids: Sequence[int]) -> None:
        self._stop_ids = stop_ids
        self._tree = lru_cache(maxsize=8)(_tree)

    def start(self, request: Request, logits: Any) -> OptionSearch:
        """`logits` are those after the request's output so far."""
        grammar = request.steering or request.grammar
        assert grammar and request.constraint
        vocabulary = options_of(grammar).stops.vocabulary
        written = vocabulary.spell(answer_tokens(grammar))
        search = OptionSearch(
            self._tree(source_of(request.constraint), written, vocabulary),
            self._stop_ids,
            lambda tokens: grammar.validate(tokens) == len(tokens),
            scores_all=request.logprobs is not None,
        )
        search.read((), logits)
        return search


def finish_searches(batch: "Batch", searches: dict[int, OptionSearch]) -> None:
    """`searches` are by their rows in `batch`, which is left as it is. They share their passes."""
    room = _FIRST_ROOM
    while searches:
        shares = max(room // len(searches), 8), batch.pass_cost // len(searches)
        wanted = {row: search.next_paths(*shares) for row, search in searches.items()}
        wanted = {row: paths for row, paths in wanted.items() if paths}
        searches = {row: searches[row] for row in wanted}
        for row, path, logits in batch.logits_after(wanted):
            searches[row].read(path, logits)
        room = min(2 * room, _LARGEST_ROOM)


def starts_the_answer(grammar: Grammar, token: int) -> bool:
    """Whether it is more than the blank line that may follow the thinking."""
    after = grammar.fork()
    return after.accept([token]) and answer_tokens(after) != answer_tokens(grammar)


def _tree(options: str, written: bytes, vocabulary: Vocabulary) -> OptionTree:
    return option_tree(json.loads(options), written, vocabulary)
