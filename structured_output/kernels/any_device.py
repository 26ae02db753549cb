"""Apply a bitmask with plain torch operations, on a device that has no kernel of ours."""

from typing import Any

import numpy as np
import torch


def apply(logits: torch.Tensor, bitmask: Any, rows: Any) -> None:
    device, width = logits.device, logits.shape[1]
    words = _on_device(bitmask, device)
    if rows is not None:
        rows = _on_device(rows, device)
        words = words[rows]
    bits = words[:, :, None] >> torch.arange(32, dtype=torch.int32, device=device) & 1
    bits = bits.flatten(1)
    banned = torch.nn.functional.pad(bits, (0, width - bits.shape[1])) == 0
    if rows is None:
        logits.masked_fill_(banned, -torch.inf)
    else:
        logits[rows] = logits[rows].masked_fill(banned, -torch.inf)


def _on_device(value: Any, device: torch.device) -> torch.Tensor:
    tensor = value if isinstance(value, torch.Tensor) else torch.from_numpy(np.array(value))
    return tensor.to(device)
