"""Free text up to a marker, and only then the constraint."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..bitmask.cache import Mask
from ..bitmask.follower import Point
from ..bitmask.graph import Place
from ..closing.spelling import Speller
from ..cursor.script import control, to_bytes
from ..errors import ConstraintError
from ..overlap import overlap
from ..tokenizer.vocabulary import Vocabulary
from .walk import Layer

_MAX_SYMBOLS = 0x110000 - 256


class Marker:
    """Finds the end of thinking in tokens, however they split it.

    Tokens are read as strings of symbols: a character for each byte, and one for a control token.
    A state is how many symbols of the marker have come.
    """

    def __init__(
        self, text: str, stop_ids: tuple[int, ...], vocabulary: Vocabulary, speller: Speller
    ) -> None:
        self._vocabulary, self._speller, self._stops = vocabulary, speller, frozenset(stop_ids)
        self._symbols = symbols = self._read(text)
        #: For each state, tokens that finish the marker.
        self.endings = [self._tokens(symbols[state:]) for state in range(len(symbols))]
        if not self.endings[0] or not self._stops.isdisjoint(self.endings[0]):
            raise ConstraintError(
                f"the marker {text!r} cannot end the thinking: the tokenizer cannot spell it, or "
                "it holds a stop token; name another marker, or set stop_token_ids"
            )
        self.longest_ending = max(len(ending or ()) for ending in self.endings)
        last = symbols[-1].encode("latin-1", "ignore") or b"\xff"
        near = {i: self.symbols(i) for i, t in enumerate(vocabulary.tokens) if last in t[:-1]}
        #: For each state, the tokens that finish the marker and go on into the answer.
        self.overshoots = [
            [token for token, piece in near.items() if symbols in symbols[:state] + piece[:-1]]
            for state in range(len(symbols))
        ]
        free = Mask.allowing(np.arange(len(vocabulary.tokens)), vocabulary.words).without(stop_ids)
        self.places = [Place(state) for state in range(len(symbols))]
        for place in self.places:
            place.mask = free

    def symbols(self, token: int) -> str:
        tokens = self._vocabulary.tokens
        text = tokens[token].decode("latin-1") if 0 <= token < len(tokens) else ""
        return text or chr(256 + min(token % _MAX_SYMBOLS, len(tokens)))

    def after(self, state: int, token: int) -> int | list[int] | None:
        """The next state or, if the token finishes the marker, tokens for what it has left."""
        text = self._symbols[:state] + self.symbols(token)
        _, found, rest = text.partition(self._symbols)
        return self._tokens(rest) if found else overlap(text, self._symbols)

    def state_after_prompt(self, prompt: Sequence[int], opening: str | None) -> int | None:
        """`None` if the prompt has ended the thinking, and has not started more, or a new turn."""
        text = "".join(map(self.symbols, prompt))
        _, found, rest = text.rpartition(self._symbols)
        reopened = opening and self._read(opening) in rest
        if found and not reopened and max(rest, default="") <= "\xff":
            return None
        return overlap(text, self._symbols)

    def _read(self, text: str) -> str:
        return "".join(
            piece.encode().decode("latin-1") if isinstance(piece, str) else chr(256 + piece)
            for piece in self._vocabulary.split_controls(text)
        )

    def _tokens(self, symbols: str) -> list[int] | None:
        data = (
            to_bytes(control(ord(s) - 256)) if s > "\xff" else s.encode("latin-1") for s in symbols
        )
        return self._speller.tokens(b"".join(data), self._stops)


class Thinking(Layer):
    """The answer's points make a chain of their own, whose first holds the last point of thought.

    From `limit` tokens of thought on, the marker is forced.
    """

    def __init__(self, inner: Layer, answer: Place, marker: Marker, limit: int) -> None:
        super().__init__(inner)
        self._answer, self._marker, self._limit = answer, marker, limit

    def step(self, point: Point, token: int) -> Point | None:
        if not is_thought(point):
            return self.inner.step(point, token)
        forced = self._forced(point)
        if forced[:1] != [token] if forced else not point[0].mask.allows(token):
            return None
        after = self._marker.after(point[0].position, token)
        if isinstance(after, int):
            return self._marker.places[after], None, point[2] + 1, token, point, None
        if after is None:
            return None
        # What the token has left stands in the chain as tokens that take up no length.
        answer: Point | None = self._answer, None, point[2] + 1 - len(after), point, None, None
        for part in after:
            answer = answer and self.inner.step(answer, part)
        return answer

    def narrow(self, point: Point, shared: Mask) -> Mask:
        if not is_thought(point):
            return self.inner.narrow(point, shared)
        if forced := self._forced(point):
            return Mask.allowing(forced[:1], self.graph.vocabulary.words)
        overshoots: Iterable[int] = self._marker.overshoots[point[0].position]
        return shared.without(token for token in overshoots if not self.step(point, token))

    def back(self, point: Point) -> Point:
        first, steps = point, 0
        # Only the first few points of an answer can have come from the marker's own token.
        while first[4] and steps <= self.graph.index.reach and not is_thought(point):
            first, steps = first[4], steps + 1
        thought = first[3]
        is_boundary = isinstance(thought, tuple) and thought[2] + 1 == point[2]
        return thought if is_boundary else point[4]  # type: ignore[no-any-return]

    def forced(self, point: Point) -> list[int]:
        return list(self._forced(point)) if is_thought(point) else self.inner.forced(point)

    def _forced(self, point: Point) -> list[int]:
        return (point[2] >= self._limit and self._marker.endings[point[0].position]) or []


def is_thought(point: Point) -> bool:
    return type(point[0].position) is int


def answer_tokens(point: Point) -> list[int]:
    """Tokens that spell what has come after the marker."""
    tokens = []
    while point[4] and not is_thought(point):
        tokens.append(point[3])
        point = point[4]
    return tokens[::-1]
