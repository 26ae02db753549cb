"""A limit on the tokens of an output, within which it is made to close."""

from ..backend import MatcherError
from ..bitmask.cache import Mask
from ..bitmask.follower import Point
from ..closing.costs import Costs
from ..closing.spelling import UNSPELLABLE
from ..cursor.foresight import may_repeat_a_container
from ..errors import ConstraintError
from .bad_words import BadWords
from .trial import Trial, Verdict
from .walk import Layer

_BAD_WORDS_MARGIN = 32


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
        self._latest: tuple[Point, Verdict] | None = None
        #: The length at which only a stop token fits.
        self._last = max_tokens - 1
        self.plain_until = self._last - self._margin

    def spare(self, start: Point, reserved: int) -> int:
        """What the shortest output and `reserved` tokens leave. Raises `ConstraintError`."""
        needed = 1 + reserved
        if costs := self._costs:
            closing = self._trial(costs, start).closing(start) if self._bad_words else costs.whole
            needed += (
                costs.cost(start[0].position) % UNSPELLABLE if closing is None else len(closing)
            )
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
        mask = self._verdict(point, shared).mask
        if mask.is_empty and point[2] >= self._last:
            raise MatcherError(f"the output is not complete after max_tokens={self._last + 1}")
        return mask

    def _is_ample(self, point: Point) -> bool:
        place = point[0]
        if place.ceiling == place.UNKNOWN:
            place.ceiling = self._costs.ceiling(place.position) if self._costs else 0
        has_room = point[2] + place.ceiling < self.plain_until
        return has_room and not may_repeat_a_container(place.position, point[1])

    def _verdict(self, point: Point, shared: Mask) -> Verdict:
        latest = self._latest
        if latest is None or latest[0] is not point:
            latest = self._latest = point, self._judge(point, shared)
        return latest[1]

    def _judge(self, point: Point, shared: Mask) -> Verdict:
        mask = self.inner.narrow(point, shared)
        if point[2] >= self._last:
            narrowed = Mask.of(mask.bits() & self.graph.stop_mask.bits())
            return Verdict(narrowed, None if narrowed.data == mask.data else [])
        return self._trial(self._costs, point).run(shared, mask) if self._costs else Verdict(mask)

    def _trial(self, costs: Costs, point: Point) -> Trial:
        room = self._last - point[2] - 1
        return Trial(self.inner, costs, self._bad_words, point, room, self._margin)
