"""Constraints for transformers' `generate` and `pipeline`."""

import inspect
import weakref
from typing import Any

import torch
from transformers import GenerationMixin, LogitsProcessor

from ..grammar import Grammar
from .processor import Processor

__all__ = ["ConstraintLogitsProcessor"]

_GENERATE = inspect.unwrap(GenerationMixin.generate).__code__


class ConstraintLogitsProcessor(Processor, LogitsProcessor):
    """Pass it as `logits_processor=[processor]`, to one `generate` call at a time.

    `constraint` is one for all rows, or a list with one, or `None`, for each prompt. If a
    constraint fails while decoding, `generate` raises.
    """

    supports_continuous_batching = False
    _call: weakref.ref[Any] | None = None

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> Any:
        penalties = torch.zeros_like(scores)
        call = _call_under_way()
        in_same_call = call is not None and self._call is not None and self._call() is call
        if call is not None and not in_same_call:
            self._call, self._rows = weakref.ref(call), None
        self._add_penalties(input_ids.cpu().numpy(), penalties, in_same_call)
        masked = scores + penalties
        # Where other processors have banned all that the constraint allows, the constraint wins.
        return torch.where(masked.amax(dim=-1, keepdim=True).isneginf(), penalties, masked)

    def replay(self, sequences: torch.Tensor) -> list[Grammar | None]:
        """A grammar at the end of each sequence that the latest `generate` returned.

        A sequence satisfies its constraint if its grammar `is_finished` and has no `error`.
        """
        return self._replay(list(sequences.cpu().numpy()))


def _call_under_way() -> Any:
    """The settings of the outermost `generate` on the stack, which makes them anew for each call.

    transformers does not tell a processor when a call begins, and tokens cannot: a draft that was
    rewound looks just like a new prompt that is one token longer than the last.
    """
    frame, outermost = inspect.currentframe(), None
    while frame:
        outermost = frame if frame.f_code is _GENERATE else outermost
        frame = frame.f_back
    return outermost and outermost.f_locals.get("generation_config")
