"""What both ways to run a transformers model have in common."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from ...tokenizer.stop_tokens import merge_stop_ids
from ..limits import Limits


class TorchModel:
    can_truncate: bool

    def __init__(self, module: Any, limits: Limits) -> None:
        config = module.config.get_text_config(decoder=True)
        trained = getattr(config, "max_position_embeddings", None)
        self.vocab_size: int = config.vocab_size
        self.context_length: int | None = limits.context(trained)
        self.stop_ids: Sequence[int] = merge_stop_ids(module.generation_config.eos_token_id)
        self.max_sequences = limits.sequences(self.can_truncate)
        self.pass_cost = 24 if module.device.type == "cpu" else 256
        self._module, self._threads = module, limits.threads
        self._max_cache = limits.cache(trained)
        self._accepted = inspect.signature(module.forward).parameters

    def can_return_to(self, sequence: int, length: int) -> bool:
        return self.can_truncate

    @contextmanager
    def _running(self) -> Iterator[None]:
        # The number of threads is a setting of the whole process, so it is put back.
        before = torch.get_num_threads()
        try:
            if self._threads:
                torch.set_num_threads(self._threads)
            with torch.inference_mode():
                yield
        finally:
            if self._threads:
                torch.set_num_threads(before)
