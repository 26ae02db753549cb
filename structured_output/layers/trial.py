"""Decide which tokens of one mask leave enough room to close the output."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..bitmask.cache import Mask
from ..bitmask.follower import Point
from ..closing.ceiling import BASE_MARGIN
from ..closing.costs import Costs, Group
from ..cursor.foresight import may_repeat_a_container
from .bad_words import BadWords
from .walk import Layer

#: What one token of a group may add to a closing, over another of that group.
_SPREAD = 2
#: With this much to spare, a token is allowed even if no way past the guard was found after it.
_BENEFIT_OF_DOUBT = 96
_RESPELLINGS = 16


class Verdict(NamedTuple):
    mask: Mask
    #: If the mask was narrowed for lack of room: the tokens of a closing that fits.
    closing: list[int] | None = None


class Trial:
    """`room` is how many tokens may come between the next one and the stop token.

    A group's cost ignores the guard and bad words. Where it is within `margin` of the room, a few
    of the group's tokens are played through them.
    """

    def __init__(
        self,
        layer: Layer,
        costs: Costs,
        bad_words: BadWords | None,
        point: Point,
        room: int,
        margin: int,
    ) -> None:
        self._layer, self._costs, self._bad_words = layer, costs, bad_words
        self._point, self._room, self._margin = point, room, margin
        self._effort = costs.effort()
        self._fears_a_repeat = may_repeat_a_container(point[0].position, point[1])
        self._is_short = False

    def run(self, shared: Mask, mask: Mask) -> Verdict:
        """`shared` is the place's mask, and `mask` what the guard leaves of it."""
        place, graph = self._point[0], self._layer.graph
        groups = self._costs.groups(graph, place, shared)
        place.ceiling = min(place.ceiling, groups[-1].cost if groups else 0)
        pairs = [(group, self._kept(group, mask)) for group in groups]
        if all(kept is None for _, kept in pairs):
            return Verdict(mask)
        closing = self._own_closing
        if closing is None or len(closing) > self._room + 1:
            return Verdict(mask)  # Nothing is known to fit. The model may yet find a way.
        allowed = np.full(len(mask.data) * 8, all(k is None for g, k in pairs if g.tokens is None))
        for group, kept in pairs:
            if group.tokens is not None:
                allowed[group.tokens] = kept is None
        allowed[[*graph.stop_ids, *(token for _, kept in pairs for token in kept or ())]] = True
        is_carried = not allowed[closing[:1]].all()
        allowed[closing[:1]] = True
        narrowed = Mask.of(mask.bits() & np.packbits(allowed, bitorder="little"))
        binds = is_carried or (self._is_short and narrowed.data != mask.data)
        return Verdict(narrowed, closing if binds else None)

    def closing(self, point: Point) -> list[int] | None:
        """Tokens that get past the guard and the bad words."""
        position, memory, avoid = point[0].position, point[1], frozenset[int]()
        closing, texts = None, self._layer.graph.vocabulary.tokens
        for _ in range(_RESPELLINGS):
            closing = self._costs.closing(position, memory, self._effort, avoid)
            if not (
                closing and self._bad_words and (hit := self._bad_words.first_in(point, closing))
            ):
                break
            avoid |= {max(hit, key=lambda token: len(texts[token]))}
        return closing

    @cached_property
    def _own_closing(self) -> list[int] | None:
        self._effort = self._costs.effort()
        fresh, carried = self.closing(self._point), self._point[5]
        return list(carried) if carried and (fresh is None or len(carried) < len(fresh)) else fresh

    @cached_property
    def _cost_here(self) -> int:
        return self._costs.cost(self._point[0].position)

    def _kept(self, group: Group, mask: Mask) -> list[int] | None:
        """The tokens of a group that fit, or `None` for all of them."""
        if not self._fits(group.cost):
            return []
        is_own = self._costs.is_guarded or group.meets_keys or self._bad_words
        if not self._fears_a_repeat and (not is_own or group.cost + self._margin <= self._room):
            return None
        if self._costs.is_laborious and group.cost <= self._cost_here + _SPREAD:
            # It adds no duty, so the guard will want about as much after it as before.
            surcharge = max(len(self._own_closing or ()) - self._cost_here, 0)
            return None if self._fits(group.cost + surcharge + BASE_MARGIN) else []
        return self._try_samples(group, mask)

    def _try_samples(self, group: Group, mask: Mask) -> list[int] | None:
        kept: list[int] = []
        for tried, token in enumerate(filter(mask.allows, group.samples)):
            after = self._layer.step(self._point, token)
            closing = after and self.closing(after)
            if closing is None:
                is_dead_end = self._fears_a_repeat and next(self._effort, None) is not None
                if not is_dead_end and self._fits(group.cost + _BENEFIT_OF_DOUBT):
                    return None
            elif not (tried or group.is_uneven) and self._fits(len(closing) + _SPREAD):
                return None
            elif self._fits(len(closing)):
                kept.append(token)
        return kept

    def _fits(self, cost: int) -> bool:
        self._is_short |= cost > self._room
        return cost <= self._room
