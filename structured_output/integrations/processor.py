"""What the logits processors of different libraries share."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from ..grammar import Grammar
from ..manager import StructuredOutputManager
from ..reasoning import Reasoning
from .rows import Constraints, Rows

# It is finite so that sampling still works, and low so that beam search drops the row.
_HOPELESS = -1e4


class Processor:
    def __init__(
        self,
        manager: StructuredOutputManager,
        constraint: Constraints,
        *,
        max_tokens: int | None = None,
        stop_token_ids: Sequence[int] | None = None,
        reasoning: Reasoning | None = None,
        bad_words: Iterable[str | Sequence[int]] | None = None,
    ) -> None:
        """The options are those of `grammar_init`. Raises `ConstraintError`."""
        options = {
            "max_tokens": max_tokens,
            "stop_token_ids": stop_token_ids,
            "reasoning": reasoning,
            "bad_words": bad_words,
        }
        self._rows = Rows(manager, constraint, options)

    def reset(self) -> None:
        """Take the next tokens for a new prompt, even if they continue an unfinished output."""
        self._rows.reset()

    def _add_penalties(self, sequences: list[list[int]], zeros: Any) -> None:
        """Write minus infinity over the banned tokens of each row."""
        grammars, legal = self._rows.step(sequences)
        self._rows.manager.masks(
            [g if ok else None for g, ok in zip(grammars, legal, strict=True)]
        ).apply(zeros)
        for row, grammar in enumerate(grammars):
            if grammar and (grammar.error or not legal[row]):
                _end_row(zeros[row], grammar)


def _end_row(penalties: Any, grammar: Grammar) -> None:
    """A beam or a draft with an illegal token is thrown away anyway. A failure is not."""
    penalties[:] = float("-inf")
    penalties[list(grammar._graph.stop_ids)] = _HOPELESS
    if grammar.error:
        message = f"a sequence was ended without satisfying its constraint: {grammar.error}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
