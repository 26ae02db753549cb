"""Choose the next token of a request."""

import numpy as np

from ..answers.confidence import Odds
from ..answers.cuts import Wish
from ..constraint.specs import Schema
from ..grammar import options_of
from ..manager import StructuredOutputManager
from .model import Logits
from .options import log_softmax
from .request import Request

#: So many of the likeliest allowed tokens are kept from each step, for `confidence`.
_KEPT_TOKENS = 128


def choose(request: Request, masked: Logits, raw: Logits, manager: StructuredOutputManager) -> int:
    """The model's own choice or, where a budget refuses that, its next best. -1 if there is none.

    `raw` are the logits before any mask.
    """
    token = _sample(masked, request) if request.ahead is None else request.ahead
    request.ahead = None
    if token >= 0 and request.budget and request.budget.overrides(token):
        _look_past_whitespace(request, token, masked)
        steered = raw[None].copy()
        manager.masks([request.steering]).apply(steered)
        token = _sample(steered[0], request)
    if token >= 0 and request.task.options.logprobs:
        request.logprobs.append(float(log_softmax(raw)[token]))
        if isinstance(request.spec, Schema):
            request.odds.append(_odds(masked, token))
    return token


def sample(logits: Logits, temperature: float, top_p: float, draw: float) -> int:
    """`draw` is a random number from 0 to 1. Gives -1 if the logits are of no use."""
    best = int(logits.argmax())
    if not np.isfinite(logits[best]):
        return -1
    if temperature == 0:
        return best
    weights = np.exp((logits - logits[best]) / np.float32(min(max(temperature, 1e-6), 1e6)))
    tokens = np.flatnonzero(weights)
    if top_p < 1:
        # The tokens below this share are together less than what `top_p` leaves out.
        whole = weights.sum(dtype=np.float64)
        tokens = np.flatnonzero(weights > (1 - top_p) * whole / len(weights))
        tokens = tokens[np.argsort(-weights[tokens])]
        count = np.searchsorted(weights[tokens].cumsum(dtype=np.float64), top_p * whole) + 1
        tokens = np.sort(tokens[:count])
    totals = weights[tokens].cumsum(dtype=np.float64)
    return int(tokens[np.searchsorted(totals, draw * totals[-1])]) if len(tokens) else best


def _sample(logits: Logits, request: Request) -> int:
    options = request.task.options
    return sample(logits, options.temperature, options.top_p, request.random.random())


def _look_past_whitespace(request: Request, wish: int, masked: Logits) -> None:
    """Refused whitespace does not show whether the model had more to say. Its next choice does."""
    assert request.budget
    vocabulary = options_of(request.budget.grammar).stops.vocabulary
    if vocabulary.spell([wish]).isspace():
        others = masked.copy()
        others[vocabulary.blank_ids] = -np.inf
        if np.isfinite(others.max()):
            request.budget.wishes.append(Wish(request.budget.settled, [int(others.argmax())]))


def _odds(masked: Logits, chosen: int) -> Odds:
    shares = np.exp(log_softmax(masked))
    tokens = np.flatnonzero(shares)
    if len(tokens) > _KEPT_TOKENS:
        tokens = tokens[np.argpartition(shares[tokens], -_KEPT_TOKENS)[-_KEPT_TOKENS:]]
    return {token: float(shares[token]) for token in (*tokens.tolist(), chosen)}
