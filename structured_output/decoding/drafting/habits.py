"""How likely each kind of structure is, and what a manager learns of it from its outputs.

The matcher does the counting. It sees keys, punctuation, enum values and whitespace, and never a
string or a number that a model made up.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress

from ...matcher import native
from ...tokenizer.vocabulary import Vocabulary
from .spelling import Speller

#: Before any output has been seen, an option's weight is that of its role. In the matcher's order.
_WEIGHTS = {
    "a required key": 12.0,
    "the usual whitespace": 6.0,
    "a comma before a later key": 1.6,
    "a plain option": 1.0,
    "a later optional key": 3.0,
    "another item": 1.0,
    "a key that was skipped, or false": 0.4,
    "null, or an empty array": 0.04,
}
#: Each key has this share of the weight of the one before it in the schema.
_KEY_DECAY = 0.2
#: The weights together count as so many earlier outputs.
_PRIOR = 1.5
#: A model may split even forced text into other tokens than its tokenizer would.
_EACH_TOKEN = 0.98
#: A draft ends before the token whose probability, with those before it, is less.
_LEAST_ODDS = 0.125
_MOST_ENDINGS = 16


class Habits:
    def __init__(self, vocabulary: Vocabulary) -> None:
        weights = list(_WEIGHTS.values())
        self.counts = native.Habits(weights, _KEY_DECAY, _PRIOR, _EACH_TOKEN, _LEAST_ODDS)
        self.speller = Speller(vocabulary)
        #: Of the recent answers that could be a call or a text.
        self.share_of_calls = 0.5
        #: Each reads the last tokens of an output that has ended.
        self.endings: deque[Callable[[], None]] = deque(maxlen=_MOST_ENDINGS)

    def learn_the_endings(self) -> None:
        while self.endings:
            with suppress(IndexError):  # Another thread has taken the last.
                self.endings.popleft()()

    def note_an_answer(self, is_a_call: bool) -> None:
        self.share_of_calls += (is_a_call - self.share_of_calls) / 4
