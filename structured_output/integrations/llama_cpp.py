"""Constraints for llama-cpp-python. Nothing here imports torch."""

import numpy as np
from numpy.typing import NDArray

from .processor import Processor

__all__ = ["ConstraintLogitsProcessor"]


class ConstraintLogitsProcessor(Processor):
    """Pass it as `logits_processor=LogitsProcessorList([processor])`, to one call at a time.

    Give the manager the model's own GGUF file as its tokenizer.
    """

    def __call__(
        self, input_ids: NDArray[np.intc], scores: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        penalties = np.zeros((1, len(scores)), np.float32)
        self._add_penalties([input_ids.tolist()], penalties)
        masked: NDArray[np.float32] = scores + penalties[0]
        # Where a logit bias has banned all that the constraint allows, the constraint wins.
        return penalties[0] if np.isneginf(masked.max()) else masked
