"""One request's grammar, and a step's masks, in the forms that SGLang's scheduler calls."""

import time
from functools import cached_property
from typing import Any

import torch
from sglang.srt.constrained.base_grammar_backend import BaseGrammarObject

from ...decoding.batch import MaskBatch, wait_for
from ...grammar import Grammar, accepted_count
from ...kernels import apply_bitmask
from ..serving.service import Service


class StepMask:
    """What SGLang holds as a step's bitmask.

    An ordinary step only passes it back to us, so its masks are applied straight from the cache.
    Drafts are verified on slices of a real tensor, which is made when one is first asked for.
    """

    def __init__(self, rows: int, vocab_size: int) -> None:
        self.rows, self._words = rows, (vocab_size + 31) // 32
        self.masks: MaskBatch | None = None

    @cached_property
    def _tensor(self) -> torch.Tensor:
        is_pinned = torch.cuda.is_available()
        shape = self.rows, self._words
        tensor = torch.full(shape, -1, dtype=torch.int32, device="cpu", pin_memory=is_pinned)
        if self.masks:
            tensor.numpy()[:] = self.masks.bitmask()
        return tensor

    def __getitem__(self, index: Any) -> torch.Tensor:
        return self._tensor[index]

    def to(self, *arguments: Any, **options: Any) -> Any:
        return self._tensor.to(*arguments, **options)

    def apply(self, logits: torch.Tensor) -> None:
        if self.masks and "_tensor" not in vars(self):
            self.masks.apply(logits)
        else:
            apply_bitmask(logits, self._tensor)


class GrammarObject(BaseGrammarObject):  # type: ignore[misc]
    def __init__(self, service: Service, grammar: Grammar) -> None:
        super().__init__()
        self._service, self._grammar = service, grammar
        self._has_stopped = self._has_failed = self._finished = False
        #: The output's length at its latest draft, until that has been verified.
        self._drafted_at: int | None = None

    def accept_token(self, token: int) -> None:
        """The `ValueError` makes SGLang end the request with an error."""
        if self._has_stopped:
            return
        grammar, self.current_token = self._grammar, token
        self._has_failed = not grammar.accept([token])
        if self._has_failed:
            raise ValueError(grammar.error or f"the constraint does not allow token {token}")
        self._has_stopped = grammar.is_finished and not grammar.error

    def rollback(self, k: int) -> None:
        self._grammar.rollback(k)
        self._has_stopped = self._has_stopped and k == 0

    def draft(self, limit: int) -> list[int]:
        self._count_the_accepted()
        draft, self._drafted_at = self._grammar.draft(limit), accepted_count(self._grammar)
        self._service.count_draft(len(draft))
        return draft

    def _count_the_accepted(self) -> None:
        if self._drafted_at is not None:
            written, self._drafted_at = accepted_count(self._grammar) - self._drafted_at, None
            self._service.meter.count("accepted_draft_tokens", max(written - 1, 0))

    def is_terminated(self) -> bool:
        return self._has_stopped

    @property
    def finished(self) -> bool:
        """Whether the request is over. SGLang sets it after each step, but not for a draft."""
        return self._finished

    @finished.setter
    def finished(self, finished: bool) -> None:
        if finished and not self._finished:
            self._count_the_accepted()
            self._service.count_ending(self._grammar, self._has_failed)
        self._finished = finished

    def allocate_vocab_mask(self, vocab_size: int, batch_size: int, device: Any) -> StepMask:
        return StepMask(batch_size, vocab_size)

    def fill_vocab_mask_batched(self, entries: list[Any], vocab_mask: StepMask) -> None:
        began = time.perf_counter()
        grammars: list[Grammar | None] = [None] * vocab_mask.rows
        for row, each in entries:
            grammars[row] = each._grammar
        vocab_mask.masks = self._service.manager.masks(grammars)
        wait_for(vocab_mask.masks)
        self._service.meter.time("mask", began)

    def fill_vocab_mask(self, vocab_mask: StepMask | torch.Tensor, idx: int) -> None:
        began = time.perf_counter()
        vocab_mask[idx].numpy()[:] = self._service.manager.grammar_bitmask([self._grammar])[0]
        self._service.meter.time("mask", began)

    @staticmethod
    def move_vocab_mask(vocab_mask: StepMask, device: Any) -> StepMask:
        return vocab_mask

    @staticmethod
    def apply_vocab_mask(logits: torch.Tensor, vocab_mask: StepMask | torch.Tensor) -> None:
        if isinstance(vocab_mask, StepMask):
            vocab_mask.apply(logits)
        else:
            apply_bitmask(logits, vocab_mask)


class OpenedGrammarObject(GrammarObject):
    """Its first token must be the one that `opening` allows, and `grammar` follows that."""

    def __init__(self, service: Service, grammar: Grammar, opening: Grammar) -> None:
        super().__init__(service, opening)
        self._opening, self._rest, self._length = opening, grammar, 0

    def accept_token(self, token: int) -> None:
        was_stopped = self._has_stopped
        if self._length:
            super().accept_token(token)
        elif self._opening.validate([token]):  # Other requests share it, so it never advances.
            self._grammar, self.current_token = self._rest, token
        else:
            self._has_failed = True
            raise ValueError(f"token {token} does not open the thinking")
        self._length += not was_stopped

    def rollback(self, k: int) -> None:
        if k:
            super().rollback(min(k, self._length - 1))
            self._length -= k
            self._grammar = self._rest if self._length else self._opening
