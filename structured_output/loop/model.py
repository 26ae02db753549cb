"""What the loop needs of a model: logits, and a cache of sequences that it can fork."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]


class Feed(NamedTuple):
    """Tokens to append to some sequences, which all hold the same tokens so far."""

    sequences: Sequence[int]
    tokens: Sequence[int]
    #: For how many of the last tokens the logits are wanted.
    logits: int


class CacheFullError(Exception):
    """A pass needs more room than the cache has. Nothing was changed."""


class Model(Protocol):
    """The loop numbers the sequences, from 0 up to `max_sequences`. At first all are empty."""

    vocab_size: int
    #: The longest sequence, if there is a limit.
    context_length: int | None
    #: Those that the model names, beside the tokenizer's.
    stop_ids: Sequence[int]
    max_sequences: int
    #: About how many tokens one pass should be given at most.
    pass_tokens: int
    #: The fixed cost of a pass, as the number of tokens that would take the same time.
    pass_cost: int
    #: Whether it keeps each token apart. A recurrent model does not: it can only fork a whole
    #: sequence, cannot truncate one, and takes feeds of one sequence each.
    can_truncate: bool

    def forward(self, feeds: Sequence[Feed]) -> Logits:
        """The rows that the feeds want, in order. They hold until the next call.

        After an error other than `CacheFullError`, the sequences that were fed can only be freed.
        """

    def can_return_to(self, sequence: int, length: int) -> bool:
        """Whether it can fork or truncate the sequence there, before its end.

        A model with a sliding window may have dropped the tokens that it would need.
        """

    def fork(self, source: int, target: int, length: int) -> None:
        """Give the empty sequence `target` the first `length` tokens of `source`."""

    def truncate(self, sequence: int, length: int) -> None: ...

    def free(self, sequence: int) -> None:
        """Make it empty."""

    def close(self) -> None: ...
