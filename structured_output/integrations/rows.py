"""Grammars for the rows of a `generate` call, of which a logits processor sees only the tokens."""

from collections.abc import Sequence
from typing import Any

from ..constraint import Constraint
from ..errors import UsageError
from ..grammar import Grammar
from ..manager import StructuredOutputManager

Constraints = Constraint | Sequence[Constraint | None] | None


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


class Call:
    """The rows of one call. Beams reorder them and drafts rewind them, so it goes by tokens."""

    def __init__(self, prompts: list[list[int]], rows: list[Row | None]) -> None:
        self.prompts, self.rows = prompts, rows
        self.grammars = [row.grammar if row else None for row in rows]
        self._seen = {hash(())}

    def outputs(self, sequences: list[list[int]]) -> list[list[int]] | None:
        """What follows the prompts, if each row is at most one token past something seen."""
        width = len(self.prompts[0])
        if [sequence[:width] for sequence in sequences] != self.prompts:
            return None
        outputs = [sequence[width:] for sequence in sequences]
        if any(hash(tuple(output[:-1])) not in self._seen for output in outputs):
            return None
        self._seen.update(hash(tuple(output)) for output in outputs)
        return outputs

    def move_to(self, outputs: list[list[int]]) -> list[bool]:
        return [not row or row.move_to(out) for row, out in zip(self.rows, outputs, strict=True)]


class Rows:
    """Tells a new call from the next step of the last one."""

    def __init__(
        self, manager: StructuredOutputManager, constraints: Constraints, options: dict[str, Any]
    ) -> None:
        if not isinstance(manager, StructuredOutputManager):
            raise UsageError(f"expected a StructuredOutputManager, not {type(manager).__name__}")
        self.manager = manager
        self._constraints: list[Any] = (
            list(constraints) if isinstance(constraints, list | tuple) else [constraints]
        )
        words = options["bad_words"]
        self._options: dict[str, Any] = options | {
            "bad_words": words if isinstance(words, str | None) else list(words)
        }
        self._calls: list[Call] = []
        if not self._constraints:
            raise UsageError("the list of constraints is empty; give one for each prompt")
        without_prompt: dict[str, Any] = self._options | {"reasoning": None}
        for constraint in dict.fromkeys(c for c in self._constraints if c is not None):
            manager.grammar_init(constraint, **without_prompt).result()

    def reset(self) -> None:
        self._calls = []

    def step(self, sequences: list[list[int]]) -> tuple[list[Grammar | None], list[bool]]:
        """The grammar of each row, and whether the row's tokens are legal."""
        for call in self._calls:
            if (outputs := call.outputs(sequences)) is not None:
                legal = call.move_to(outputs)
                # Generation does not go on once every row has stopped.
                if not all(
                    row and row.grammar.is_finished and not row.grammar.error for row in call.rows
                ):
                    self._calls = [call]
                    return call.grammars, legal
        call = self._new_call(sequences)
        # A draft may have run past a stop token, and the call before will then come back.
        self._calls = [*self._calls[:1], call]
        return call.grammars, [True] * len(sequences)

    def replay(self, sequences: list[list[int]]) -> list[Grammar | None]:
        """Fresh grammars after the legal part of the latest call's outputs."""
        if not self._calls:
            raise UsageError("nothing has been generated with this processor yet")
        width = len(self._calls[0].prompts[0])
        call = self._new_call([sequence[:width] for sequence in sequences])
        call.move_to([sequence[width:] for sequence in sequences])
        return call.grammars

    def _new_call(self, prompts: list[list[int]]) -> Call:
        copies, left_over = divmod(len(prompts), len(self._constraints))
        if left_over:
            raise UsageError(
                f"there are {len(self._constraints)} constraints for {len(prompts)} rows; "
                "give one, or one for each prompt"
            )
        rows = [
            self._row(self._constraints[i // copies], prompt) for i, prompt in enumerate(prompts)
        ]
        return Call(prompts, rows)

    def _row(self, constraint: Constraint | None, prompt: list[int]) -> Row | None:
        options: dict[str, Any] = self._options | ({} if constraint else {"max_tokens": None})
        if constraint is None and options["reasoning"] is None and options["bad_words"] is None:
            return None
        return Row(
            self.manager.grammar_init(constraint, prompt_token_ids=prompt, **options).result()
        )
