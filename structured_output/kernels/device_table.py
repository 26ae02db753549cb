"""Masks that stay on a CUDA device, so that a step uploads row numbers and not rows."""

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np
import torch

from .rows import Mask
from .staging import Staging
from .triton_kernel import launch

DEFAULT_ROWS = 2048


class DeviceTable:
    """For one thread and one stream. The stream's order is what makes it safe to reuse a slot."""

    def __init__(self, staging: Staging, words: int, rows: int = DEFAULT_ROWS) -> None:
        self._staging = staging
        self._words = words
        self._capacity = rows
        self._table: torch.Tensor | None = None
        self._slots: OrderedDict[Mask, int] = OrderedDict()

    def apply(self, logits: torch.Tensor, masks: Sequence[Mask | None]) -> None:
        device, wanted = logits.device, dict.fromkeys(filter(None, masks))
        if self._table is None or len(wanted) > self._capacity:
            self._capacity, self._slots = max(self._capacity, len(wanted)), OrderedDict()
            with torch.inference_mode(False):
                shape = self._capacity, self._words
                self._table = torch.empty(shape, dtype=torch.int32, device=device)
        slots = self._slots
        for mask in wanted.keys() & slots.keys():
            slots.move_to_end(mask)
        if fresh := [mask for mask in wanted if mask not in slots]:
            for mask in fresh:
                slots[mask] = len(slots) if len(slots) < self._capacity else slots.popitem(False)[1]
            rows = np.frombuffer(b"".join(mask.data for mask in fresh), np.int32)
            places = self._staging.upload(device, np.array([slots[mask] for mask in fresh]))
            uploaded = self._staging.upload(device, rows.reshape(-1, self._words))
            self._table.index_copy_(0, places.long(), uploaded)
        pairs = np.array([(row, slots[mask]) for row, mask in enumerate(masks) if mask])
        targets, sources = self._staging.upload(device, pairs.T)
        launch(logits, self._table, targets, sources)
