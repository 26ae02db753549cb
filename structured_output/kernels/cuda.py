"""Apply a bitmask on a CUDA device, without ever making the host wait for it."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .device_table import DeviceTable
from .rows import Mask
from .staging import Staging
from .triton_kernel import launch

_local = threading.local()


def apply(logits: torch.Tensor, bitmask: Any, rows: Any) -> None:
    if not hasattr(_local, "staging"):
        _local.staging = Staging()
    with torch.cuda.device(logits.device):
        apply_staged(_local.staging, logits, bitmask, rows)


def apply_masks(
    logits: torch.Tensor, masks: Sequence[Mask | None], words: int, tables: dict[Any, DeviceTable]
) -> None:
    with torch.cuda.device(logits.device):
        stream = torch.cuda.current_stream()
        if stream not in tables:
            tables[stream] = DeviceTable(Staging(), words)
        tables[stream].apply(logits, masks)


def apply_staged(staging: Staging, logits: torch.Tensor, bitmask: Any, rows: Any) -> None:
    """Upload whatever is still on the host, and launch the kernel."""
    device = logits.device
    if isinstance(bitmask, torch.Tensor) and not bitmask.is_cuda:
        bitmask = bitmask.numpy()
    host_rows = rows if isinstance(rows, np.ndarray) else None
    targets = rows if host_rows is None else staging.upload(device, host_rows)
    targets = None if targets is None else targets.to(device).contiguous()
    if isinstance(bitmask, np.ndarray):
        # The upload costs more than the kernel, so send only the rows that are used.
        words = staging.upload(device, bitmask, host_rows)
        launch(logits, words, targets, targets if host_rows is None else None)
    else:
        launch(logits, bitmask.to(device).contiguous(), targets, targets)


def compile_kernels(width: int, device: torch.device) -> None:
    """Launch every variant that logits of this width need, so that Triton compiles it now."""
    bitmask = torch.zeros((1, -(-width // 32)), dtype=torch.int32, device=device)
    short, long = (torch.zeros(1, dtype=t, device=device) for t in (torch.int32, torch.int64))
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        logits = torch.empty((1, width), dtype=dtype, device=device)
        for targets, sources in ((None, None), (short, None), (short, short), (long, long)):
            launch(logits, bitmask, targets, sources)
