"""Run each sequence by itself, on the model's own cache. Any causal model allows that."""

import copy
import inspect
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch

from ...loop.model import CacheFullError, Feed, Logits
from ..limits import Limits
from .base import TorchModel


def cache_argument(module: Any) -> str | None:
    """The name under which the model takes its cache, which depends on transformers' version."""
    accepted = inspect.signature(module.forward).parameters
    return next((name for name in ("cache", "past_key_values") if name in accepted), None)


class SeparateModel(TorchModel):
    can_truncate = False
    # Some rotary embeddings depend on the length, so a prompt is read in one piece.
    pass_tokens = 1 << 30

    def __init__(self, module: Any, limits: Limits) -> None:
        super().__init__(module, limits)
        self.pass_cost = 1
        self._cache_name = str(cache_argument(module))
        self._caches: dict[int, Any] = {}
        self._lengths = Counter[int]()

    def forward(self, feeds: Sequence[Feed]) -> Logits:
        if self._lengths.total() + sum(len(feed.tokens) for feed in feeds) > self._max_cache:
            raise CacheFullError(f"its cache of {self._max_cache:,} tokens is full")
        rows = []
        with self._running():
            for (sequence,), tokens, wanted in feeds:
                # Recurrent layers go on from their state by only one token at a time.
                width = 1 if sequence in self._caches else len(tokens)
                starts = range(0, len(tokens), width)
                found = [self._feed(sequence, tokens[at : at + width], wanted) for at in starts]
                own = torch.cat(found)
                rows.append(own[len(own) - wanted :])
            return torch.cat(rows).float().cpu().numpy()

    def fork(self, source: int, target: int, length: int) -> None:
        with self._running():
            self._caches[target], self._lengths[target] = (
                copy.deepcopy(self._caches[source]),
                length,
            )

    def truncate(self, sequence: int, length: int) -> None:
        raise NotImplementedError

    def free(self, sequence: int) -> None:
        self._caches.pop(sequence, None)
        del self._lengths[sequence]

    def close(self) -> None:
        self._caches.clear()

    def _feed(self, sequence: int, tokens: Sequence[int], wanted: int) -> torch.Tensor:
        start, device = self._lengths[sequence], self._module.device
        positions = torch.arange(start, start + len(tokens), device=device)[None]
        optional = {"position_ids": positions, "logits_to_keep": max(min(wanted, len(tokens)), 1)}
        output = self._module(
            input_ids=torch.tensor([tokens], device=device),
            use_cache=True,
            **{self._cache_name: self._caches.get(sequence)},
            **{name: value for name, value in optional.items() if name in self._accepted},
        )
        self._caches[sequence] = output[self._cache_name]
        self._lengths[sequence] += len(tokens)
        logits: torch.Tensor = output.logits[0]
        return logits
