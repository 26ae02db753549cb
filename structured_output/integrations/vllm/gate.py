"""One vLLM request: its grammar, held back until vLLM's parser finds the end of thinking."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from vllm.v1.token_buffer import TokenIdsView

from ...grammar import Grammar, options_of, restarted, thinking_room
from ...manager import StructuredOutputManager


class Gate:
    """`parser` is `None` once the grammar is in force."""

    def __init__(self, grammar: Grammar, parser: Any) -> None:
        self.grammar, self.parser = grammar, parser
        self._thought = 0
        #: With a budget: the tokens that end the thinking, and from which length they are forced.
        self._marker: list[int] = []
        self._limit = sys.maxsize
        if parser is None:
            return
        # Such a token would end the thinking and be the answer's first.
        banned = [t for t in parser.implicit_reasoning_end_token_ids if not grammar.validate([t])]
        options = options_of(grammar)
        vocabulary = options.stops.vocabulary
        if options.max_tokens is not None:
            banned += options.stops.ids
            self._marker = vocabulary.encode_with_controls(parser.reasoning_end_str or "")
            self._limit = thinking_room(grammar, len(self._marker))
        self._free = ~_row_of(banned, vocabulary.words)

    def accept(self, history: Sequence[int], tokens: list[int]) -> bool:
        """`history` already ends with `tokens`."""
        if self.parser:
            start = self._answer_start(history, len(history) - len(tokens), tokens)[0]
            if start > len(tokens):
                self._thought += len(tokens)
                return True
            self.grammar, self.parser, tokens = self._after_thinking(start), None, tokens[start:]
        grammar = self.grammar
        # With ignore_eos, or in a draft, tokens may follow the stop token.
        return grammar.accept(tokens) or (
            grammar.accept(tokens[: grammar.validate(tokens)])
            and grammar.is_finished
            and not grammar.error
        )

    def usable(self, history: Sequence[int], draft: list[int]) -> int:
        """How many tokens of a draft are worth a forward pass."""
        start, grammar = 0, self.grammar
        if self.parser:
            start = self._answer_start(history, len(history), draft)[0]
            grammar = self._after_thinking(start)
        # The first illegal token stays, since rejection sampling has to see it to be unbiased.
        return start + (0 if grammar.is_finished else grammar.validate(draft[start:]) + 1)

    def rows(
        self, manager: StructuredOutputManager, history: Sequence[int], draft: list[int]
    ) -> list[NDArray[np.int32]]:
        """While it thinks: a row for each token of the draft, and one more."""
        start, masked = self._answer_start(history, len(history), draft)
        thinking = range(self._thought, self._thought + min(masked, len(draft) + 1))
        rows = [self._row_after(length) for length in thinking]
        if masked <= len(draft):
            answer = manager.grammar_bitmask([self._after_thinking(start)], [draft[start:]])
            rows += list(answer[masked - start :].copy())
        return rows

    def _row_after(self, length: int) -> NDArray[np.int32]:
        forced = self._marker[length - self._limit :][:1] if length >= self._limit else []
        return _row_of(forced, len(self._free)) if forced else self._free

    def _after_thinking(self, more: int) -> Grammar:
        """The grammar at its start, with the thinking counted against its budget."""
        return restarted(self.grammar, self._thought + more)

    def _answer_start(
        self, history: Sequence[int], known: int, tokens: list[int]
    ) -> tuple[int, int]:
        """Of `tokens`, which follow `known` tokens of `history`, the first that the grammar takes
        and the first that it masks. They are past the end if the thinking goes on."""
        if tokens and (end := self.parser.find_reasoning_end(tokens)) is not None:
            return end.offset + (not end.implicit), end.offset + 1
        for count in range(1, len(tokens) + 1):
            view = TokenIdsView(history, tokens[len(history) - known :])
            for _ in range(len(tokens) - count):
                view.pop()
            if self.parser.is_reasoning_end_streaming(view, tokens[count - 1 : count]):
                return count, count
        return len(tokens) + 1, len(tokens) + 1


def _row_of(tokens: list[int], words: int) -> NDArray[np.int32]:
    row = np.zeros(words, np.uint32)
    for token in tokens:
        row[token >> 5] |= 1 << (token & 31)
    return row.view(np.int32)
