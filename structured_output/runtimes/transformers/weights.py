"""Load a model's weights by its name."""

import os
from contextlib import ExitStack
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from ..._util.progress import no_lasting_progress_bars
from ...errors import UsageError
from ...tokenizer.gguf.location import locate
from ...tokenizer.gguf.weights import whole_file


def dtype_named(name: Any) -> torch.dtype | None:
    dtype = getattr(torch, name, name) if isinstance(name, str) else name
    if dtype not in (None, torch.float16, torch.bfloat16, torch.float32, torch.float64):
        raise UsageError(f"dtype is {name!r}; choose from float32, bfloat16 and float16")
    return dtype  # type: ignore[no-any-return]


def weights_dtype(device: Any, is_gguf: bool) -> Any:
    if device.type == "cpu":
        return torch.float32  # Most CPUs have no fast half-precision arithmetic.
    if not is_gguf:
        return "auto"
    # A GGUF file names no type for its unpacked weights, so "auto" would mean float32.
    has_bfloat16 = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return torch.bfloat16 if has_bfloat16 else torch.float16


def load(name: str, device: str | None, dtype: Any) -> Any:
    target = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    location = locate(name)
    dtype = dtype or weights_dtype(target, is_gguf=location is not None)
    with no_lasting_progress_bars(), ExitStack() as stack:
        source, options = os.path.expanduser(name), {}
        if location:
            path = stack.enter_context(whole_file(location))
            source, options = str(path.parent), {"gguf_file": str(path)}
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            source, dtype=dtype, trust_remote_code=False, output_loading_info=True, **options
        )
    # transformers fills missing weights with random numbers, and only logs it.
    if missing := sorted(loaded[1]["missing_keys"]):
        raise ValueError(f"it lacks {len(missing)} weights, such as {missing[0]}")
    return loaded[0].to(target)
