"""Lay out a model's weights for oneDNN, which multiplies a few tokens nearly as fast as one."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import nn

#: The number of tokens that the layout is chosen for.
_USUAL_TOKENS = 8


class _ReorderedLinear(nn.Module):
    def __init__(self, plain: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(plain.weight.detach(), _USUAL_TOKENS)
        self.bias = plain.bias

    def forward(self, states: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(states, self.weight, self.bias, "none", [], "")

    def plain(self) -> nn.Linear:
        outputs, inputs = self.weight.shape
        layer = nn.Linear(inputs, outputs, device="meta")
        layer.weight, layer.bias = nn.Parameter(self.weight.to_dense(), False), self.bias
        return layer


def reorder_weights(module: Any) -> None:
    """Changes `module`, unless it then fails, as a model does that reads a weight itself."""
    is_usual = module.device.type == "cpu" and module.dtype == torch.float32
    if not (is_usual and torch.backends.mkldnn.is_available()):
        return
    before, is_sound = _probe(module), False
    with suppress(Exception):
        _replace(module, nn.Linear, _ReorderedLinear)
        is_sound = (_probe(module) - before).abs().mean() <= 1e-4 * before.abs().mean()
    if not is_sound:
        _replace(module, _ReorderedLinear, _ReorderedLinear.plain)
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # Otherwise glibc keeps the memory of the old weights.


def _probe(module: Any) -> Any:
    with torch.inference_mode():
        return module(input_ids=torch.tensor([[1, 0]]), use_cache=False).logits


def _replace(module: nn.Module, kind: type, make: Callable[[Any], nn.Module]) -> None:
    """One layer at a time, so that memory never holds the model twice."""
    for name in [name for name, layer in module.named_modules() if type(layer) is kind]:
        module.set_submodule(name, make(module.get_submodule(name)))
