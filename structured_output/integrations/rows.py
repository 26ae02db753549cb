"""Grammars for the rows of a `generate` call, of which a logits processor sees only the tokens."""

from collections.abc import Sequence

from ..grammar import Grammar


class Row:
    """One grammar, moved to whatever tokens its row holds now."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self._taken: list[int] = []

    def move_to(self, tokens: list[int]) -> bool:
        """Whether they are legal. Whatever pads a row after its stop token is passed over."""
        common = len(self._taken)
        if tokens[:common] != self._taken:
            pairs = enumerate(zip(tokens, self._taken, strict=False))
            common = next((at for at, (new, old) in pairs if new != old), len(tokens))
            self.grammar.rollback(len(self._taken) - common)
        legal = tokens[common : common + self.grammar.validate(tokens[common:])]
        self.grammar.accept(legal)
        self._taken[common:] = legal
        return len(self._taken) == len(tokens) or self.grammar.is_finished


class Rows:
    """The rows of one call. Beams reorder them and drafts rewind them, so it goes by tokens."""

    def __init__(self, prompts: list[list[int]], grammars: Sequence[Grammar | None]) -> None:
        self.prompt_length = len(prompts[0])
        self.grammars = grammars
        #: For each row, whether its tokens are legal.
        self.legal = [True] * len(prompts)
        self._rows = [Row(grammar) if grammar else None for grammar in grammars]
        self._latest = prompts

    def move_to(self, sequences: list[list[int]]) -> None:
        pairs = zip(self._rows, sequences, strict=True)
        self.legal = [not row or row.move_to(ids[self.prompt_length :]) for row, ids in pairs]
        self._latest = sequences

    def take_as_next_step(self, sequences: list[list[int]]) -> bool:
        """Move to them if they can be one: each adds a token to a row, and some row goes on."""
        if len(sequences) != len(self._latest) or any(
            s[:-1] not in self._latest for s in sequences
        ):
            return False
        self.move_to(sequences)
        pairs = zip(self.grammars, self.legal, strict=True)
        return any(is_legal and not (g and g.is_finished) for g, is_legal in pairs)
