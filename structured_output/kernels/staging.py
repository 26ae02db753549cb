"""Upload arrays through pinned memory without waiting for the device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

_MAX_IDLE = 4


class Event(Protocol):
    def query(self) -> bool: ...


@dataclass(eq=False)
class _Slot:
    memory: torch.Tensor
    copied: Event


def _pinned(size: int) -> torch.Tensor:
    # A buffer made in inference mode could not be written outside it.
    with torch.inference_mode(False):
        return torch.empty(size, dtype=torch.int32, device="cpu", pin_memory=True)


def _send(source: torch.Tensor, device: torch.device) -> tuple[torch.Tensor, Event]:
    uploaded = source.to(device, non_blocking=True)
    return uploaded, torch.cuda.current_stream(device).record_event()


class Staging:
    """One thread's pinned buffers. A buffer is reused only once its last copy has ended; while
    all are in flight another is made, since waiting would stall the host."""

    def __init__(
        self,
        allocate: Callable[[int], torch.Tensor] = _pinned,
        send: Callable[[torch.Tensor, torch.device], tuple[torch.Tensor, Event]] = _send,
    ) -> None:
        self._allocate = allocate
        self._send = send
        self._slots: list[_Slot] = []

    def upload(
        self, device: torch.device, source: NDArray[Any], rows: NDArray[np.int64] | None = None
    ) -> torch.Tensor:
        """`source`, or only `source[rows]`, as an `int32` tensor on `device`."""
        shape = source.shape if rows is None else (len(rows), *source.shape[1:])
        size = int(np.prod(shape))
        memory = self._take(size)
        staged = memory.numpy()[:size].reshape(shape)
        if rows is None:
            staged[...] = source
        else:
            np.take(source, rows, axis=0, out=staged, mode="clip")
        uploaded, copied = self._send(memory[:size], device)
        self._slots.append(_Slot(memory, copied))
        return uploaded.view(shape)

    def _take(self, size: int) -> torch.Tensor:
        idle = sorted((s for s in self._slots if s.copied.query()), key=lambda s: len(s.memory))
        fitting = next((slot for slot in idle if len(slot.memory) >= size), None)
        dropped = idle[:-_MAX_IDLE]
        self._slots = [s for s in self._slots if s is not fitting and s not in dropped]
        return fitting.memory if fitting else self._allocate(1 << (size - 1).bit_length())
