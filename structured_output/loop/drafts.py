"""Decide how many draft tokens each request adds to a pass."""

import time
from collections.abc import Mapping

import numpy as np

from ..decoding.drafting.drafter import Draft
from ..grammar import draft_of
from .costs import PassCosts
from .request import Request

_LONGEST = 16
#: If making drafts has lately cost this share of a pass more than they saved, it rests for a while.
_BEARABLE_LOSS, _REST_PASSES = 0.01, 32
_GRADES = 8
#: The drafter's own odds count as so many tokens, and the counts are halved past the second number.
_PRIOR, _MOST_COUNTED = 4.0, 200.0


class Drafts:
    """A draft token is fed only if the time that it will probably save is more than it costs.

    Unless `is_timed`, the costs stay those of the model's estimate, and no clock affects a pass.
    """

    def __init__(self, fixed_cost: int, is_timed: bool) -> None:
        self._costs, self._is_timed, self._odds = PassCosts(fixed_cost), is_timed, _Calibration()
        self._profit, self._rest = 0.0, 0

    def choose(self, limits: Mapping[Request, int], room: int) -> dict[Request, list[int]]:
        """`limits` has every request that samples in this pass. It has `room` more tokens."""
        if self._rest or not limits:
            self._rest = max(self._rest - 1, 0)
            return {}
        began = time.perf_counter()
        drafts = {r: self._draft(r, min(n, room, _LONGEST)) for r, n in limits.items()}
        offers = [(odds, request) for request, draft in drafts.items() for odds in draft.odds]
        offers = sorted(offers, key=lambda offer: -offer[0])[: max(room, 0)]
        expected = np.cumsum([len(limits), *(odds for odds, _ in offers)])
        costs = self._costs.of(len(limits) + np.arange(len(expected)))
        rates = expected / costs
        count = int(rates.argmax())
        if self._is_timed:
            spent = (time.perf_counter() - began) / costs[0]
            self._profit += (rates[count] / rates[0] - 1 - spent - self._profit) / 16
            if self._profit < -_BEARABLE_LOSS:
                self.rest()
        chosen: dict[Request, list[int]] = {}
        for _, request in offers[:count]:
            tokens = chosen.setdefault(request, [])
            tokens.append(drafts[request].tokens[len(tokens)])
        return chosen

    def rest(self) -> None:
        self._profit, self._rest = -_BEARABLE_LOSS, _REST_PASSES

    def note_pass(self, size: int, seconds: float) -> None:
        """For one that gave logits for all its tokens."""
        if self._is_timed:
            self._costs.note(size, seconds)

    def review(self, request: Request) -> None:
        """Hold its drafts, whether or not they were fed, against what it has written since."""
        output, drafted = request.output, request.drafted
        while drafted and (request.result or drafted[0][0] + _LONGEST <= len(output)):
            start, draft = drafted.popleft()
            self._odds.note(draft, output[start : start + _LONGEST])

    def _draft(self, request: Request, limit: int) -> Draft:
        if limit <= 0 or not request.grammar or request.ahead is not None or request.awaits_scores:
            return Draft([], [])
        draft = draft_of(request.grammar, limit)
        request.drafted.append((len(request.output), draft))
        return Draft(draft.tokens, self._odds.corrected(draft.odds))


class _Calibration:
    """Corrects the drafter's odds by how often this model has borne out odds of the same grade."""

    def __init__(self) -> None:
        self._right, self._expected = [_PRIOR] * (_GRADES + 1), [_PRIOR] * (_GRADES + 1)

    def corrected(self, odds: list[float]) -> list[float]:
        found, least = [], 1.0
        for each in odds:
            grade = int(each * _GRADES)
            found.append(least := min(least, each * self._right[grade] / self._expected[grade]))
        return found

    def note(self, draft: Draft, written: list[int]) -> None:
        for count, each in enumerate(draft.odds, 1):
            grade = int(each * _GRADES)
            self._right[grade] += draft.tokens[:count] == written[:count]
            self._expected[grade] += each
            if self._expected[grade] > _MOST_COUNTED:
                self._right[grade] /= 2
                self._expected[grade] /= 2
