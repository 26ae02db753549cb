"""The masks of one batch, which can be started early and collected in either of two forms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..kernels.apply import apply_masks
from ..kernels.buffers import Buffers
from ..matcher import native


class MaskBatch:
    """The masks of some grammars as they stood when `StructuredOutputManager.masks` was called."""

    def __init__(self, batch: native.Batch, buffers: Buffers, words: int) -> None:
        self._batch, self._buffers, self._words = batch, buffers, words

    def bitmask(self) -> NDArray[np.int32]:
        """Wait for the masks, and give them as `grammar_bitmask` does."""
        return self._buffers.write(self._batch, self._words)

    def apply(self, logits: Any) -> None:
        """Wait for the masks, and apply them to `logits` in place, without copying any row.

        On CUDA they are kept on the device, and only row numbers and new masks are uploaded.
        """
        apply_masks(logits, self._batch, self._words, self._buffers)


def wait_for(masks: MaskBatch) -> None:
    """Return once every mask is computed. This is for the library's own integrations."""
    masks._batch.compute()
