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
        self._rows = rows
        self._table: torch.Tensor | None = None
        #: The row of each mask, least recently used first. The keys are serial numbers, so that a
        #: mask that the cache has evicted is not kept alive here.
        self._slots: OrderedDict[int, int] = OrderedDict()
        self._free: list[int] = []

    def apply(self, logits: torch.Tensor, masks: Sequence[Mask | None]) -> None:
        """If it raises, as when the device is out of memory, it may be called again."""
        device, wanted = logits.device, {mask.serial: mask for mask in masks if mask}
        table = self._table_for(len(wanted), device)
        for serial in wanted.keys() & self._slots.keys():
            self._slots.move_to_end(serial)
        if fresh := [mask for serial, mask in wanted.items() if serial not in self._slots]:
            self._upload(table, fresh)
        pairs = [(row, self._slots[mask.serial]) for row, mask in enumerate(masks) if mask]
        targets, sources = self._staging.upload(device, np.array(pairs).T)
        launch(logits, table, targets, sources)

    def _table_for(self, count: int, device: torch.device) -> torch.Tensor:
        if self._table is None or count > len(self._table):
            rows = max(self._rows, count)
            with torch.inference_mode(False):
                self._table = torch.empty((rows, self._words), dtype=torch.int32, device=device)
            self._slots, self._free = OrderedDict(), list(range(rows))
        return self._table

    def _upload(self, table: torch.Tensor, masks: list[Mask]) -> None:
        # A row names no mask while it is written, so a failed upload leaves no wrong entry.
        while len(self._free) < len(masks):
            self._free.append(self._slots.popitem(last=False)[1])
        places = self._staging.upload(table.device, np.array(self._free[: -len(masks) - 1 : -1]))
        words = np.frombuffer(b"".join(mask.data for mask in masks), np.int32)
        rows = self._staging.upload(table.device, words.reshape(-1, self._words))
        table.index_copy_(0, places.long(), rows)
        self._slots.update((mask.serial, self._free.pop()) for mask in masks)
