"""Choose the next token of each row."""

import random
from collections.abc import Sequence

import torch

from ..decoding.batch import MaskBatch
from ..manager import StructuredOutputManager
from .request import Request


def choose(
    logits: torch.Tensor,
    requests: Sequence[Request],
    masks: MaskBatch,
    manager: StructuredOutputManager,
) -> list[int]:
    """The model's own choice under `masks` or, where a budget refuses that, its next best."""
    scored = [row for row, request in enumerate(requests) if request.logprobs is not None]
    logprobs = logits[scored].float().log_softmax(dim=-1)
    unmasked = {row: logits[row].clone() for row, r in enumerate(requests) if r.steering}
    masks.apply(logits)
    tokens = sample(logits, requests)
    for row, request in enumerate(requests):
        if request.ahead:
            tokens[row] = request.ahead.pop(0)
        if request.budget and request.budget.overrides(tokens[row]):
            own = unmasked[row][None]
            manager.masks([request.steering]).apply(own)
            tokens[row], request.ahead = sample(own, [request])[0], []
    for row, own in zip(scored, logprobs, strict=True):
        requests[row].logprobs.append(own[tokens[row]].item())  # type: ignore[union-attr]
    return tokens


def sample(logits: torch.Tensor, requests: Sequence[Request]) -> list[int]:
    """A token for each request, or -1 where the model gave no usable logits."""
    best, tokens = logits.max(dim=-1)
    rows = [row for row, r in enumerate(requests) if r.sampling.temperature > 0 and not r.ahead]
    if rows:
        tokens[rows] = _draw(logits[rows] - best[rows, None], [requests[row] for row in rows])
    return torch.where(best.isfinite(), tokens, -1).tolist()


def _draw(logits: torch.Tensor, requests: Sequence[Request]) -> torch.Tensor:
    # Each request draws from a generator of its own, so its neighbours cannot change its output.
    for request in requests:
        request.random = request.random or random.Random(request.sampling.seed)
    settings = [
        (min(max(r.sampling.temperature, 1e-6), 1e6), r.sampling.top_p, r.random.random())
        for r in requests
    ]
    temperature, top_p, draw = torch.tensor(settings, device=logits.device).T[:, :, None]
    weights = (logits.float() / temperature).softmax(dim=-1).nan_to_num(0.0)
    if cut := [row for row, request in enumerate(requests) if request.sampling.top_p < 1]:
        ordered, order = weights[cut].sort(dim=-1, descending=True)
        outside = ordered.cumsum(dim=-1) - ordered >= top_p[cut]
        outside[:, 0] = False
        weights[cut] = ordered.scatter(-1, order, ordered.masked_fill(outside, 0))
    totals = weights.cumsum(dim=-1)
    reached = (totals >= draw * totals[:, -1:]) & (weights > 0)
    # Rounding can leave no token at the very top of the range, and a banned one must never win.
    return torch.where(reached.any(dim=-1), reached.byte().argmax(dim=-1), weights.argmax(dim=-1))
