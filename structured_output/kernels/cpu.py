"""Apply masks on the CPU: in C, or with NumPy for float64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import UsageError
from . import _cpu

_BFLOAT16_MINUS_INFINITY = 0xFF80
_MINUS_INFINITY = {2: 0xFC00, 4: 0xFF800000, 8: 0xFFF0000000000000}


def apply(
    logits: Any,
    bitmask: NDArray[np.int32],
    rows: NDArray[np.int64] | None,
    *,
    portable: bool = False,
) -> None:
    """`portable` passes over the AVX2 kernel, as a processor without it does."""
    values, fill = _raw_bits(logits)
    if rows is not None and rows.max() >= min(len(values), len(bitmask)):
        raise UsageError(f"indices name row {rows.max()}, which does not exist")
    if bitmask.strides[1] != 4:
        bitmask = np.ascontiguousarray(bitmask)
    if values.itemsize == 8:
        for row in range(len(values)) if rows is None else rows:
            _apply_row(values[row], bitmask[row], fill)
        return
    indices, count = (0, len(values)) if rows is None else (rows.ctypes.data, len(rows))
    address, stride = bitmask.ctypes.data, bitmask.strides[0]
    _cpu.apply(_layout(values, fill, portable), address, stride, bitmask.shape[1], indices, count)


def apply_rows(logits: Any, addresses: list[int], words: int) -> None:
    """Each row has `words` of mask at an address of its own, or at 0 none. Not for float64."""
    values, fill = _raw_bits(logits)
    table = np.array(addresses, np.uintp)
    _cpu.apply_rows(_layout(values, fill, False), table.ctypes.data, words, len(table))


def _layout(values: NDArray[Any], fill: int, portable: bool) -> tuple[int, ...]:
    return values.ctypes.data, *values.strides, values.shape[1], values.itemsize, fill, portable


def _raw_bits(logits: Any) -> tuple[NDArray[Any], int]:
    """A NumPy view of the logits' memory, and the bits of minus infinity in their type."""
    fill = _MINUS_INFINITY[logits.itemsize]
    if not isinstance(logits, np.ndarray):
        import torch

        if logits.dtype is torch.bfloat16:
            logits, fill = logits.view(torch.int16), _BFLOAT16_MINUS_INFINITY
        logits = logits.numpy()
    elif logits.dtype.kind != "f":
        fill = _BFLOAT16_MINUS_INFINITY  # NumPy knows bfloat16 only as an extension type.
    if not logits.flags.writeable or (logits.strides[0] == 0 and len(logits) > 1):
        raise UsageError("logits are read-only, or their rows share memory; copy them first")
    return logits, fill


def _apply_row(values: NDArray[Any], words: NDArray[np.int32], fill: int) -> None:
    bits = values.view(f"u{values.itemsize}")
    allowed = np.unpackbits(words.astype("<i4").view(np.uint8), bitorder="little")[: len(bits)]
    np.putmask(bits[: len(allowed)], allowed == 0, fill)
    bits[len(allowed) :] = fill
