"""The positions that requests have reached, their masks, and the tokens that lead between them.

It is a deterministic automaton over token ids, built only where requests go.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ..compiled import Compiled
from ..cursor.cursor import STRING, TEXT, Event, Position
from ..cursor.signature import Signatures
from ..language.expr import ANY_TEXT
from .bits import set_bit
from .cache import Mask, MaskCache, MaskTable
from .follower import Follower, untrack

# What CPython spends on each, with its entry in a dictionary.
_PLACE_BYTES, _FRAME_BYTES, _EDGE_BYTES, _EVENT_BYTES = 700, 900, 70, 150
_MAX_STOP_SETS = 16
_FREE_TEXT = 0, None, (ANY_TEXT,)


class Place:
    """A position. `ready` is its mask where that needs no second look."""

    __slots__ = ("by_length", "ceiling", "edges", "forced", "mask", "position", "ready", "risky")

    #: Like `Walk`'s limit, it is below 2³⁰, where CPython's arithmetic is fastest.
    UNKNOWN = 1 << 28

    def __init__(self, position: Any) -> None:
        self.position: Position = position
        self.mask: Mask | None = None
        self.ready: Mask | None = None
        #: For each legal token, the next place, with the guard's events if there are any.
        self.edges: dict[int, Place | tuple[Place, list[Event]]] = {}
        #: In a string whose text does not matter, the edge of a plain token is minus its length.
        self.by_length = False
        #: No token leads from here to where closing the output costs more tokens than this.
        self.ceiling = self.UNKNOWN
        self.forced: list[int] | None = None
        self.risky: dict[int, dict[int, list[str] | None]] | None = None


def graph_of(compiled: Compiled, stop_ids: tuple[int, ...], cache: MaskCache) -> "Graph":
    graph: Graph | None = compiled.graphs.get(stop_ids)
    if graph is None:
        if len(compiled.graphs) >= _MAX_STOP_SETS:
            compiled.graphs.clear()
        graph = compiled.graphs.setdefault(stop_ids, Graph(compiled, stop_ids, cache))
    return graph


class Graph(MaskTable):
    """For one constraint and one set of stop tokens."""

    def __init__(self, compiled: Compiled, stop_ids: tuple[int, ...], cache: MaskCache) -> None:
        super().__init__(cache)
        self._places: dict[Position, Place] = {}
        self.backend, self.matcher, self.vocabulary = (
            compiled.backend,
            compiled.start,
            compiled.vocabulary,
        )
        self.cursor, self.index = compiled.cursor, compiled.index
        self.stop_ids = stop_ids
        is_bare = self.cursor and self.cursor.quote is not None
        #: The tokens that can repeat a key all by themselves.
        self.two_keys = self.index.two_keys + (self.index.two_bare_keys if is_bare else [])
        self.plain_length = self.index.plain_length
        if any(self.plain_length[stop] for stop in stop_ids if stop < len(self.plain_length)):
            self.plain_length = [0 if i in stop_ids else n for i, n in enumerate(self.plain_length)]
        self.shares = bool(self.cursor and cache.limit)
        # Signatures know only what tokens can see of JSON.
        self._signatures = (
            Signatures(self.index, self.cursor.frames) if self.cursor and not is_bare else None
        )
        self._frame_count = self._requests = 0
        #: For budgets: what closing costs, and the tokens of each mask sorted by it.
        self.costs: Any = None
        self.groups: dict[Hashable, Any] = {}
        row = np.zeros(self.vocabulary.words, np.int32)
        for stop in stop_ids:
            set_bit(row, stop, True)
        self.stop_mask = cache.intern(row)
        #: Where a request is after its stop token.
        self.end = Place(None)
        self.end.mask = self.end.ready = self.stop_mask

    def clear(self) -> None:
        """A request at one of these places goes on: it finds no edges, and makes them anew."""
        places, self._places = self._places, {}
        for place in list(places.values()):
            place.mask = place.ready = place.risky = place.forced = None
            place.edges = {}
        if self.cursor:
            self.cursor.frames.forget()
        self._frame_count, self.groups = 0, {}
        super().clear()

    def start(self) -> Place:
        self._requests += 1
        self.cache.touch(self)
        self.cache.touch(self.cache.common)
        return self.place(self.cursor.start if self.cursor else None)

    def place(self, position: Any) -> Place:
        if not (self.shares and self._keeps(position)):
            return Place(position)
        place = self._places.get(position)
        if place is None:
            assert self.cursor
            place = self._places.setdefault(position, Place(position))
            untrack(position)
            _, frame, phase, detail, pending = position
            if phase == STRING and not pending and not self.cursor.watched:
                place.by_length = frame.lexer.only_length_matters(detail)
            frames, self._frame_count = self._frame_count, len(self.cursor.frames)
            self.charge(_PLACE_BYTES + max(self._frame_count - frames, 0) * _FRAME_BYTES)
        return place

    def mask_key(self, place: Place) -> tuple[MaskTable, Hashable]:
        """Where the mask is kept for all the places that are sure to have this one's."""
        if not self.shares:
            return self, place
        if not self._signatures:
            return self, place.position
        key, portable = self._signatures.of(place.position)
        return (self.cache.common, (key, self.stop_ids)) if portable else (self, key)

    def assign(self, place: Place, mask: Mask) -> None:
        if self.shares and self._keeps(place.position) and not self._holds(place):
            place = self.place(place.position)
        place.mask = mask
        watched, two_keys = self.cursor and self.cursor.watched, self.two_keys
        if not (watched or mask.is_empty or (two_keys and any(map(mask.allows, two_keys)))):
            place.ready = mask

    def follow(self, place: Place, token: int) -> tuple[Place, list[Event] | None]:
        """Where a token leads that the place's mask allows, and that is not a stop token."""
        length = self.plain_length[token] if place.by_length else 0
        key = -length if length else token
        edge = place.edges.get(key)
        if edge is None:
            position, events = self.peek(place, token)
            edge = (self.place(position), events) if events else self.place(position)
            if self._keeps(position) and self._holds(place):
                place.edges[key] = edge
                self.charge(_EDGE_BYTES + len(events) * _EVENT_BYTES)
        return edge if isinstance(edge, tuple) else (edge, None)

    def peek(self, place: Place, token: int) -> tuple[Position, list[Event]]:
        """As `follow`, but nothing is kept."""
        assert self.cursor
        if data := self.vocabulary.tokens[token]:
            return self.cursor.after_bytes(place.position, data)
        return self.cursor.after_control(place.position, token)

    def keep_risky(self, place: Place, risky: dict[int, dict[int, list[str] | None]]) -> None:
        if not self.shares or not self._keeps(place.position) or self._holds(place):
            place.risky = risky
        if self.shares:
            self.charge(sum(map(len, risky.values())) * _EDGE_BYTES)

    def take_follower(self, idle: list[Follower]) -> Follower:
        """Taking it out of the list is what keeps other threads off it."""
        try:
            return idle.pop()
        except IndexError:
            return Follower(self.matcher.get().fork())

    def _keeps(self, position: Position) -> bool:
        """Many constraints have one request ever, which comes back to little but free text."""
        return self._requests > 1 or position[2] == TEXT or position[3] == _FREE_TEXT

    def _holds(self, place: Place) -> bool:
        return self._places.get(place.position) is place
