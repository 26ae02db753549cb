"""Constraints for transformers' `generate` and `pipeline`."""

from typing import Any

import torch
from transformers import LogitsProcessor

from ..grammar import Grammar
from .processor import Processor

__all__ = ["ConstraintLogitsProcessor"]


class ConstraintLogitsProcessor(Processor, LogitsProcessor):
    """Pass it as `logits_processor=[processor]`, to one `generate` call at a time.

    `constraint` is one for all rows, or a list with one, or `None`, for each prompt.
    """

    supports_continuous_batching = False

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> Any:
        penalties = torch.zeros_like(scores)
        self._add_penalties(input_ids.tolist(), penalties)
        masked = scores + penalties
        # Where other processors have banned all that the constraint allows, the constraint wins.
        return torch.where(masked.amax(dim=-1, keepdim=True).isneginf(), penalties, masked)

    def replay(self, sequences: torch.Tensor) -> list[Grammar | None]:
        """A grammar at the end of each sequence that the latest `generate` returned.

        A sequence satisfies its constraint if its grammar `is_finished` and has no `error`.
        """
        return self._rows.replay(sequences.tolist())
