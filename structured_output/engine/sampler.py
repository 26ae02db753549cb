"""Choose the next token of each row."""

from collections.abc import Sequence

import torch

from ..decoding.batch import MaskBatch
from ..grammar import options_of
from ..manager import StructuredOutputManager
from .budget import Wish
from .confidence import Odds
from .request import Request

#: So many of the likeliest allowed tokens are kept from each step, for `confidence`.
_KEPT_TOKENS = 128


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
        if request.budget and tokens[row] >= 0 and request.budget.overrides(tokens[row]):
            _look_past_whitespace(request, tokens[row], logits[row])
            own = unmasked[row][None]
            manager.masks([request.steering]).apply(own)
            tokens[row], request.ahead = sample(own, [request])[0], []
    for row, own in zip(scored, logprobs, strict=True):
        requests[row].logprobs.append(own[tokens[row]].item())  # type: ignore[union-attr]
        if requests[row].kind == "json_schema":
            requests[row].odds.append(_odds(logits[row], tokens[row]))
    return tokens


def _look_past_whitespace(request: Request, wish: int, logits: torch.Tensor) -> None:
    """Refused whitespace does not show whether the model had more to say. Its next choice does."""
    assert request.budget
    vocabulary = options_of(request.budget.grammar).stops.vocabulary
    if vocabulary.spell([wish]).isspace():
        others = logits.clone()
        others[vocabulary.blank_ids] = -torch.inf
        if others.max().isfinite():
            request.budget.wishes.append(Wish(request.budget.settled, [int(others.argmax())]))


def _odds(masked: torch.Tensor, chosen: int) -> Odds:
    shares = masked.float().softmax(dim=-1)
    top = shares.topk(min(_KEPT_TOKENS, len(shares)))
    pairs = zip(top.indices.tolist(), top.values.tolist(), strict=True)
    return {token: share for token, share in pairs if share > 0} | {chosen: shares[chosen].item()}


def sample(logits: torch.Tensor, requests: Sequence[Request]) -> list[int]:
    """A token for each request, or -1 where the model gave no usable logits."""
    best, tokens = logits.max(dim=-1)
    rows = [row for row, r in enumerate(requests) if r.sampling.temperature > 0 and not r.ahead]
    if rows:
        tokens[rows] = _draw(logits[rows] - best[rows, None], [requests[row] for row in rows])
    return torch.where(best.isfinite(), tokens, -1).tolist()


def _draw(logits: torch.Tensor, requests: Sequence[Request]) -> torch.Tensor:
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
