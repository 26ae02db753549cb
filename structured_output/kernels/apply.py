"""Check the arguments of `apply_bitmask`, and choose the kernel for the device."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..errors import UsageError
from . import cpu
from .buffers import Buffers
from .rows import Rows

_FLOATS = ("float32", "float16", "bfloat16", "float64")


def apply_bitmask(logits: Any, bitmask: Any, *, indices: Sequence[int] | Any = None) -> None:
    """Set the logits of the tokens that `bitmask` bans to minus infinity, in place.

    Args:
        logits: `[rows, vocab]` or `[vocab]`: a torch tensor on any device, or a NumPy array.
            Columns past the end of the bitmask are padding, and are banned.
        bitmask: `int32`, as `grammar_bitmask` gives it, or a tensor of the same layout.
        indices: The rows to mask, each with the bitmask row of the same number. By default, all.

    On the CPU it releases the GIL. On CUDA it does not wait for the device, and the bitmask may be
    overwritten as soon as it returns.
    """
    logits = _matrix("logits", logits, _FLOATS)
    bitmask = _matrix("bitmask", bitmask, ("int32",))
    rows = _rows(indices, len(logits), len(bitmask))
    if getattr(logits, "requires_grad", False):
        logits = logits.detach()
    if 0 in logits.shape or (rows is not None and len(rows) == 0):
        return
    if isinstance(logits, np.ndarray) or logits.is_cpu:
        cpu.apply(logits, _on_host(bitmask), None if rows is None else _on_host(rows))
    elif logits.is_cuda and _has_triton():
        from . import cuda

        cuda.apply(logits, bitmask, rows)
    else:
        from . import any_device

        any_device.apply(logits, bitmask, rows)


def apply_masks(logits: Any, batch: Rows, words: int, buffers: Buffers) -> None:
    """As `apply_bitmask`, from the cache's own masks. A free row is left alone."""
    logits = _matrix("logits", logits, _FLOATS)
    _rows(None, len(logits), batch.rows)
    if getattr(logits, "requires_grad", False):
        logits = logits.detach()
    addresses = batch.addresses()
    if not any(addresses):
        return
    is_on_cpu = isinstance(logits, np.ndarray) or logits.is_cpu
    if is_on_cpu and logits.itemsize != 8:
        cpu.apply_rows(logits, addresses, words)
    elif not is_on_cpu and logits.is_cuda and _has_triton():
        from . import cuda

        cuda.apply_masks(logits, batch.masks(), words, buffers.device_tables)
    else:
        bitmask = np.empty((batch.rows, words), np.int32)
        batch.write(bitmask)
        apply_bitmask(logits, bitmask, indices=np.flatnonzero(addresses))


@cache
def _has_triton() -> bool:
    if find_spec("triton") is None:
        return False
    from . import cuda

    return cuda.is_usable()


def _matrix(name: str, value: Any, dtypes: tuple[str, ...]) -> Any:
    if not isinstance(value, np.ndarray) and not hasattr(value, "is_cuda"):
        raise UsageError(f"{name} must be a tensor or an array, not {type(value).__name__}")
    if _dtype_name(value.dtype) not in dtypes:
        raise UsageError(f"{name} must be {' or '.join(dtypes)}, not {value.dtype}")
    if value.ndim not in (1, 2):
        raise UsageError(f"{name} must have one or two dimensions, not {value.ndim}")
    return value[None] if value.ndim == 1 else value


@cache
def _dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _on_host(value: Any) -> Any:
    return value if isinstance(value, np.ndarray) else value.cpu().numpy()


def _rows(indices: Any, logit_rows: int, mask_rows: int) -> Any:
    if indices is None:
        if logit_rows != mask_rows:
            raise UsageError(f"there are {logit_rows} rows of logits and {mask_rows} of bitmask")
        return None
    if hasattr(indices, "is_cuda"):
        # Reading indices back from a GPU would stall it, so there the kernel checks their range.
        if indices.is_cuda and indices.ndim == 1 and "int" in _dtype_name(indices.dtype):
            return indices.long()
        indices = indices.cpu().numpy()
    rows = np.asarray(indices)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise UsageError("indices must be a flat list of integers")
    if rows.size and not 0 <= rows.min() <= rows.max() < min(logit_rows, mask_rows):
        raise UsageError(
            f"indices must name rows of both the logits ({logit_rows}) and the bitmask "
            f"({mask_rows}), but they run from {rows.min()} to {rows.max()}"
        )
    return np.ascontiguousarray(rows, np.int64)
