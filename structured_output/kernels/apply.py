"""Check the arguments of `apply_bitmask`, and choose the kernel for the device."""

import sys
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ..errors import UsageError, summarise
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
    overwritten as soon as it returns. While a CUDA graph is captured, the bitmask and the indices
    must already be on the device.
    """
    logits = _matrix("logits", logits, _FLOATS)
    bitmask = _matrix("bitmask", bitmask, ("int32",))
    rows = _rows(indices, len(logits), len(bitmask))
    if getattr(logits, "requires_grad", False):
        logits = logits.detach()
    if 0 in logits.shape or (rows is not None and len(rows) == 0):
        return
    if not all(getattr(value, "is_cuda", value is None) for value in (bitmask, rows)):
        _refuse_capture(logits)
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
    _refuse_capture(logits)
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


def warm_up_kernel(width: int) -> None:
    """Compile the CUDA kernel if this process uses CUDA. It neither imports torch nor starts it."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized() and _has_triton():
        from . import cuda

        cuda.compile_kernels(width, torch.device("cuda"))


def _refuse_capture(logits: Any) -> None:
    """A graph would record the copy from the host, and replay it from memory that was reused."""
    if getattr(logits, "is_cuda", False):
        import torch

        if torch.cuda.is_current_stream_capturing():
            raise UsageError(
                "masks on the host cannot be applied while a CUDA graph is captured; capture "
                "apply_bitmask with a bitmask and indices on the device, or mask after the replay"
            )


@cache
def _has_triton() -> bool:
    """Triton builds its launcher with a C compiler, which a slim image may not have."""
    try:
        import triton

        triton.runtime.driver.active.get_current_target()
    except Exception as error:
        warnings.warn(
            f"Triton cannot run ({summarise(error)}), so masks are applied with plain torch "
            "operations, which are slower; install triton and a C compiler",
            RuntimeWarning,
            stacklevel=1,
        )
        return False
    return True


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
