"""A limit on the tokens of an output, within which it is made to close."""

import numpy as np

from ..backend import MatcherError
from ..bitmask.cache import Mask
from ..bitmask.follower import Point
from ..closing.ceiling import BASE_MARGIN
from ..closing.costs import Costs, Group
from ..closing.repair import Effort
from ..closing.spelling import UNSPELLABLE
from ..errors import ConstraintError
from .bad_words import BadWords
from .walk import Layer

#: What one token of a group may add to a closing, over another of that group.
_SPREAD = 2
_BAD_WORDS_MARGIN = 32
#: With this much to spare, a token is allowed even if no way past the guard was found after it.
_BENEFIT_OF_DOUBT = 96
_RESPELLINGS = 16

#: A mask, and, if the budget narrowed it, the tokens of a closing that fits.
_Verdict = tuple[Mask, list[int] | None]


class Budget(Layer):
    """Allows only the tokens after which a closing is known to fit.

    One closing is carried from point to point, so that a token is always left to allow.
    """

    def __init__(
        self, inner: Layer, max_tokens: int, costs: Costs | None, bad_words: BadWords | None
    ) -> None:
        super().__init__(inner)
        self._costs, self._bad_words = costs, bad_words
        self._margin = (costs.margin if costs else 0) + (_BAD_WORDS_MARGIN if bad_words else 0)
        self._latest: tuple[Point, _Verdict] | None = None
        #: The length at which only a stop token fits.
        self._last = max_tokens - 1
        self.plain_until = self._last - self._margin

    def spare(self, start: Point, reserved: int) -> int:
        """What the shortest output and `reserved` tokens leave. Raises `ConstraintError`."""
        closing = self._costs.whole if self._costs else None
        if self._costs and self._bad_words:
            closing = self._closing(start, self._costs.effort())
        least = len(closing or ())
        if self._costs and closing is None:
            least = self._costs.cost(start[0].position) % UNSPELLABLE
        needed = least + 1 + reserved
        if needed > self._last + 1:
            raise ConstraintError(
                f"max_tokens={self._last + 1} is too small: the shortest output needs {needed} "
                f"tokens, with its stop token{' and the end of thinking' * bool(reserved)}; "
                f"raise it to {needed} or more"
            )
        return self._last + 1 - needed

    def step(self, point: Point, token: int) -> Point | None:
        after = self.inner.step(point, token)
        if after is None or self._is_ample(point):
            return after
        mask, closing = self._verdict(point, self.shared_mask(point))
        if not mask.allows(token):
            return None
        if closing is None:
            return after
        return (*after[:5], tuple(closing[1:]) if closing[:1] == [token] else ())

    def narrow(self, point: Point, shared: Mask) -> Mask:
        if self._is_ample(point):
            return self.inner.narrow(point, shared)
        mask = self._verdict(point, shared)[0]
        if mask.is_empty and point[2] >= self._last:
            raise MatcherError(f"the output is not complete after max_tokens={self._last + 1}")
        return mask

    def _is_ample(self, point: Point) -> bool:
        place = point[0]
        if place.ceiling == place.UNKNOWN:
            place.ceiling = self._costs.ceiling(place.position) if self._costs else 0
        return bool(point[2] + place.ceiling < self.plain_until)

    def _verdict(self, point: Point, shared: Mask) -> _Verdict:
        latest = self._latest
        if latest is None or latest[0] is not point:
            latest = self._latest = point, self._judge(point, shared)
        return latest[1]

    def _judge(self, point: Point, shared: Mask) -> _Verdict:
        mask, stop_mask = self.inner.narrow(point, shared), self.graph.stop_mask
        room = self._last - point[2] - 1
        if room < 0:
            narrowed = Mask.of(mask.bits() & stop_mask.bits())
            return narrowed, None if narrowed.data == mask.data else []
        if self._costs is None:
            return mask, None
        place = point[0]
        groups = self._costs.groups(self.graph, place, shared)
        place.ceiling = min(place.ceiling, groups[0].cost if groups else 0)
        effort, closing, estimate = self._costs.effort(), None, None
        if self._costs.is_laborious and groups and groups[0].cost + self._margin > room:
            closing, here = self._closing(point, effort), self._costs.cost(place.position)
            estimate = here + _SPREAD, max(len(closing or ()) - here, 0) + BASE_MARGIN
        kept = [self._kept(point, mask, group, room, effort, estimate) for group in groups[::-1]][
            ::-1
        ]
        if all(tokens is None for tokens in kept):
            return mask, None
        closing = closing or self._closing(point, self._costs.effort())
        if closing is None or len(closing) > room + 1:
            return mask, None  # Nothing is known to fit. The model may yet find a way.
        pairs = list(zip(groups, kept, strict=True))
        allowed = np.full(len(mask.data) * 8, all(k is None for g, k in pairs if g.tokens is None))
        for group, tokens in pairs:
            if group.tokens is not None:
                allowed[group.tokens] = tokens is None
        allowed[[*closing[:1], *self.graph.stop_ids, *(t for k in kept for t in k or ())]] = True
        narrowed = Mask.of(mask.bits() & np.packbits(allowed, bitorder="little"))
        if narrowed.data == mask.data and not self._leans_on(closing, pairs):
            return mask, None
        return narrowed, closing

    def _leans_on(self, closing: list[int], pairs: list[tuple[Group, list[int] | None]]) -> bool:
        """Whether a token is allowed only for the closing that is carried."""
        return bool(closing) and any(
            kept is not None and closing[0] in group.samples and closing[0] not in kept
            for group, kept in pairs
        )

    def _kept(
        self,
        point: Point,
        mask: Mask,
        group: Group,
        room: int,
        effort: Effort,
        estimate: tuple[int, int] | None,
    ) -> list[int] | None:
        """The tokens of a group that fit, or `None` for all of them.

        With an `estimate`, a group that costs no more than its first number adds no duty, so the
        guard is taken to add its second.
        """
        assert self._costs
        if group.cost > room:
            return []
        is_own = self._costs.is_guarded or group.meets_keys or self._bad_words
        if not is_own or group.cost + self._margin <= room:
            return None
        if estimate and group.cost <= estimate[0]:
            return None if group.cost + estimate[1] <= room else []
        kept: list[int] = []
        for token in filter(mask.allows, group.samples):
            after = self.inner.step(point, token)
            closing = after and self._closing(after, effort)
            if closing is None and group.cost + _BENEFIT_OF_DOUBT <= room:
                return None
            if closing is not None and len(closing) <= room:
                if len(closing) + _SPREAD <= room and not (kept or group.is_uneven):
                    return None
                kept.append(token)
        return kept

    def _closing(self, point: Point, effort: Effort) -> list[int] | None:
        assert self._costs
        position, memory, avoid = point[0].position, point[1], frozenset[int]()
        closing = self._costs.closing(position, memory, effort)
        for _ in range(_RESPELLINGS if self._bad_words else 0):
            assert self._bad_words
            if not (closing and (hit := self._bad_words.first_in(point, closing))):
                break
            lengths = self.graph.vocabulary.tokens
            avoid |= {max(hit, key=lambda token: len(lengths[token]))}
            closing = self._costs.closing(position, memory, effort, avoid)
        carried = point[5]
        return (
            list(carried)
            if carried and (closing is None or len(carried) < len(closing))
            else closing
        )
