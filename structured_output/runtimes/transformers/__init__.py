"""A causal model of transformers."""

import os
from typing import Any

from ...errors import UsageError
from ...loop.model import Model
from ..limits import Limits
from . import weights
from .onednn import reorder_weights
from .packed import packed_model
from .separate import SeparateModel, cache_argument

__all__ = ["load_model"]


def load_model(source: Any, device: str | None, dtype: Any, limits: Limits) -> Model:
    """`source` is a name, or a loaded model, which is moved only if `device` or `dtype` is set."""
    dtype = weights.dtype_named(dtype)
    is_named = isinstance(source, str | os.PathLike)
    module = weights.load(os.fspath(source), device, dtype) if is_named else source
    is_causal = hasattr(module, "generation_config") and not module.config.is_encoder_decoder
    if not is_causal or cache_argument(module) is None:
        raise UsageError(f"{type(module).__name__} is not a causal model with a KV cache")
    if (device or dtype) and not is_named:
        module.to(device=device, dtype=dtype)
    module.eval()
    if is_named:  # A caller's own model stays as it is.
        reorder_weights(module)
    return packed_model(module, limits) or SeparateModel(module, limits)
