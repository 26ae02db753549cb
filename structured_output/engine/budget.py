"""Keep an output within `max_tokens`, and change none that would have fitted anyway."""

from ..grammar import Grammar


class Budget:
    """The model first writes as if it had no budget.

    Only if that output runs out of tokens does the engine go back to the first token that `grammar`
    refuses, and steer from there. `grammar` alone would sometimes steer for no reason, since it
    knows a short way to end an output, but not always the one with the fewest tokens.
    """

    def __init__(self, grammar: Grammar) -> None:
        #: With the budget. It has accepted the first `settled` tokens, which are there to stay.
        self.grammar = grammar
        self.settled = 0
        self.is_steering = False
        #: The tokens that the model chose and did not get, by their places in the output.
        self.overridden: dict[int, int] = {}

    def follow(self, index: int, token: int) -> bool:
        """Whether the output's token at `index` is settled."""
        if index == self.settled and self.grammar.accept([token]):
            self.settled += 1
        return index < self.settled

    def overrides(self, token: int) -> bool:
        """Whether another token must take the place of the model's choice. If so, that is noted."""
        if not self.is_steering or self.grammar.validate([token]):
            return False
        self.overridden[self.settled] = token
        return True
