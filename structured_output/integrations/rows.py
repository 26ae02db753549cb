"""Grammars for the rows of a `generate` call, of which a logits processor sees only the tokens."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..grammar import Grammar

#: Every step compares whole sequences, which would take long as lists.
Tokens = NDArray[np.integer]


class Row:
    """One grammar, moved to whatever tokens its row holds now."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self._taken: Tokens = np.zeros(0, int)

    def move_to(self, tokens: Tokens) -> bool:
        """Whether they are legal. Whatever pads a row after its stop token is passed over."""
        common = min(len(tokens), len(self._taken))
        if (differs := tokens[:common] != self._taken[:common]).any():
            common = int(differs.argmax())
        if common < len(self._taken):
            self.grammar.rollback(len(self._taken) - common)
        new = tokens[common:].tolist()
        legal = self.grammar.validate(new)
        self.grammar.accept(new[:legal])
        self._taken = tokens[: common + legal]
        return len(self._taken) == len(tokens) or self.grammar.is_finished


class Rows:
    """The rows of one call. Beams reorder them and drafts rewind them, so it goes by tokens.

    It keeps the arrays that it is given, so they must not change.
    """

    def __init__(self, prompts: Sequence[Tokens], grammars: Sequence[Grammar | None]) -> None:
        self.prompt_length = len(prompts[0])
        self.grammars = grammars
        #: For each row, whether its tokens are legal.
        self.legal = [True] * len(prompts)
        self._rows = [Row(grammar) if grammar else None for grammar in grammars]
        #: The sequences that it has last moved to.
        self.latest = prompts

    def move_to(self, sequences: Sequence[Tokens]) -> None:
        pairs = zip(self._rows, sequences, strict=True)
        self.legal = [not row or row.move_to(ids[self.prompt_length :]) for row, ids in pairs]
        self.latest = sequences

    def take_as_next_step(self, sequences: Sequence[Tokens]) -> bool:
        """Move to them if they can be one: each adds a token to a row, and some row goes on."""
        latest = self.latest
        if len(sequences) != len(latest) or not all(
            any(np.array_equal(ids[:-1], old) for old in (own, *latest))
            for ids, own in zip(sequences, latest, strict=True)
        ):
            return False
        self.move_to(sequences)
        pairs = zip(self.grammars, self.legal, strict=True)
        return any(is_legal and not (g and g.is_finished) for g, is_legal in pairs)
