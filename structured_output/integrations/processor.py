"""What the logits processors of different libraries share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..answers.task import as_constraint
from ..constraint import Constraint
from ..decoding.reasoning import Reasoning
from ..errors import StructuredOutputError, UsageError
from ..grammar import Grammar, options_of
from ..manager import StructuredOutputManager
from .rows import Rows, Tokens

# It is finite so that sampling still works, and low so that beam search drops the row.
_HOPELESS = -1e4


class Processor:
    def __init__(
        self,
        manager: StructuredOutputManager,
        constraint: Any,
        *,
        max_tokens: int | None = None,
        stop_token_ids: Sequence[int] | None = None,
        reasoning: Reasoning | None = None,
        bad_words: Iterable[str | Sequence[int]] | None = None,
    ) -> None:
        """A Python type stands for its constraint, and the options are those of `grammar_init`.

        Raises `ConstraintError`.
        """
        if not isinstance(manager, StructuredOutputManager):
            raise UsageError(f"expected a StructuredOutputManager, not {type(manager).__name__}")
        self._manager, self._max_tokens, self._stop_ids = manager, max_tokens, stop_token_ids
        self._reasoning = reasoning
        self._bad_words = list(bad_words) if isinstance(bad_words, Iterator) else bad_words
        is_list = isinstance(constraint, list | tuple)
        self._constraints: list[Any] = list(
            map(as_constraint, constraint if is_list else [constraint])
        )
        self._rows: Rows | None = None
        if not self._constraints:
            raise UsageError("the list of constraints is empty; give one for each prompt")
        grammars = [self._grammar(each, [], None) for each in self._constraints]
        self._stops = next((options_of(each).stops.ids for each in grammars if each), ())
        self._prepare()

    def reset(self) -> None:
        """Take the next tokens for a new prompt, even if they continue an unfinished output."""
        self._rows = None

    def _replay(self, sequences: Sequence[Tokens]) -> list[Grammar | None]:
        if self._rows is None:
            raise UsageError("nothing has been generated with this processor yet")
        rows = self._start([ids[: self._rows.prompt_length] for ids in sequences])
        rows.move_to(sequences)
        return list(rows.grammars)

    def _prepare(self) -> None:
        """What a subclass has to do once the arguments are known to be good."""

    def _add_penalties(
        self, given: Iterable[ArrayLike], zeros: Any, in_same_call: bool = False
    ) -> None:
        """Write minus infinity over the banned tokens of each row. Raises if a grammar fails."""
        rows, sequences = self._rows, [np.array(ids) for ids in given]
        if rows and in_same_call:
            rows.move_to(sequences)
        elif not (rows and rows.take_as_next_step(sequences)):
            rows = self._rows = self._start(sequences)
        pairs = list(zip(rows.grammars, rows.legal, strict=True))
        self._manager.masks([grammar if is_legal else None for grammar, is_legal in pairs]).apply(
            zeros
        )
        for penalties, (grammar, is_legal) in zip(zeros, pairs, strict=True):
            if grammar and grammar.error:
                self.reset()
                raise StructuredOutputError(
                    f"a sequence cannot satisfy its constraint: {grammar.error}"
                )
            # A beam or a draft with an illegal token is thrown away anyway.
            if grammar and not is_legal:
                penalties[:] = float("-inf")
                penalties[list(options_of(grammar).stops.ids)] = _HOPELESS

    def _start(self, prompts: Sequence[Tokens]) -> Rows:
        copies, left_over = divmod(len(prompts), len(self._constraints))
        if left_over:
            raise UsageError(
                f"there are {len(self._constraints)} constraints for {len(prompts)} rows; "
                "give one, or one for each prompt"
            )
        constraints = (self._constraints[row // copies] for row in range(len(prompts)))
        pairs = zip(constraints, prompts, strict=True)
        return Rows(
            prompts, [self._grammar(c, prompt.tolist(), self._reasoning) for c, prompt in pairs]
        )

    def _grammar(
        self, constraint: Constraint | None, prompt: list[int], reasoning: Reasoning | None
    ) -> Grammar | None:
        if constraint is None and reasoning is None and self._bad_words is None:
            return None
        return self._manager.grammar_init(
            constraint,
            max_tokens=self._max_tokens if constraint else None,
            stop_token_ids=self._stop_ids,
            reasoning=reasoning,
            prompt_token_ids=prompt,
            bad_words=self._bad_words,
        ).result()
