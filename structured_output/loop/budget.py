"""Keep an output within `max_tokens`, and change none that would have fitted anyway."""

from ..answers.cuts import Wish
from ..grammar import Grammar

_LONGEST_OVERRUN = 32


class Budget:
    """The model first writes as if it had no budget.

    Only if that output runs out of tokens does the engine go back to the first token that `grammar`
    rejects, and steer from there. Steering from the start could change an answer that would have
    fitted, because the ending that `grammar` knows is not always the one with the fewest tokens.
    """

    def __init__(self, grammar: Grammar) -> None:
        #: The grammar that enforces the budget. It has accepted the output's first `settled`
        #: tokens, which will never be taken back.
        self.grammar = grammar
        self.settled = 0
        self.is_steering = False
        self.wishes: list[Wish] = []

    def follow(self, index: int, token: int) -> bool:
        """Offer the output's token at `index` to the grammar, and tell whether it is settled."""
        if index == self.settled and self.grammar.accept([token]):
            self.settled += 1
        return index < self.settled

    def overrun(self, max_tokens: int) -> int:
        """How many tokens past the budget the model goes on for, before the engine goes back.

        Those show whether it had more to say, or only needed room for its layout.
        """
        return 0 if self.is_steering else min(2 * (max_tokens - self.settled) + 4, _LONGEST_OVERRUN)

    def overrides(self, token: int) -> bool:
        """Whether the budget bans the model's chosen token. If so, records it in `wishes`."""
        if not self.is_steering or self.grammar.validate([token]):
            return False
        self.wishes.append(Wish(self.settled, [token]))
        return True
