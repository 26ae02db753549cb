"""Take out of a shared mask the tokens that one request's guard forbids."""

from collections.abc import Iterable

from ..backend import MatcherError
from ..cursor import foresight, guard
from ..cursor.cursor import BARE, STRING, VALUE_END
from ..cursor.guard import Memory, Violation
from .cache import Mask
from .graph import Graph, Place

_FEW_TOKENS = 3_000


def guarded_step(
    graph: Graph, place: Place, mask: Mask, memory: Memory | None, token: int
) -> tuple[Place, Memory | None]:
    """Follow a token that `mask` allows. Raises `Violation`."""
    assert graph.cursor
    if token in graph.stop_ids:
        guard.remember(memory, graph.cursor.at_end(place.position)[1])
        return graph.end, None
    target, events = graph.follow(place, token)
    try:
        after = guard.remember(memory, events) if events else memory
    except RecursionError:
        raise MatcherError("the document is nested too deeply for the guard to check") from None
    if after and (graph.cursor.watched or (memory and memory.is_tight)):
        # Only a token that the mask was searched for may be refused for where it leads.
        can_run_out = after.seen or foresight.checked_steps(target.position)
        if can_run_out and token in (risky := _risky(graph, place, mask, memory)):
            few = risky[token]
            if (few and foresight.is_exhausted(target.position, few, after)) or (
                foresight.misses_every_multiple(target.position, after)
            ):
                raise Violation
    return target, after


def guarded_mask(graph: Graph, place: Place, mask: Mask, memory: Memory | None) -> Mask:
    if graph.cursor is None:
        return mask
    candidates = set(graph.two_keys)
    if memory:
        candidates.update(graph.index.repeating_a_key(place.position, memory))
    if graph.cursor.watched or (memory and memory.is_tight):
        candidates.update(_worth_trying(graph, place, mask, memory), graph.stop_ids)
    if graph.cursor.quote is not None and (memory or graph.cursor.watched):
        candidates.update(() if place.position[2] == STRING else graph.index.with_a_colon)
    if not candidates:
        return mask
    tried = filter(mask.allows, candidates)
    return mask.without(t for t in tried if _is_refused(graph, place, mask, memory, t))


def _is_refused(graph: Graph, place: Place, mask: Mask, memory: Memory | None, token: int) -> bool:
    try:
        guarded_step(graph, place, mask, memory, token)
    except Violation:
        return True
    return False


def _worth_trying(graph: Graph, place: Place, mask: Mask, memory: Memory | None) -> Iterable[int]:
    risky = _risky(graph, place, mask, memory)
    _, frame, phase, _, _ = place.position
    if phase == STRING and frame.distinct and memory and memory.seen:
        # A string that has left all the earlier ones behind cannot become one of them.
        begun = memory.begun[1:]
        if "\\" not in begun and next(memory.seen.strings_starting(begun), None) is None:
            return risky.keys() & graph.index.past_a_string
    return risky


def _risky(
    graph: Graph, place: Place, mask: Mask, memory: Memory | None
) -> dict[int, list[str] | None]:
    """The tokens that end a watched value, and those after which it has few possible endings."""
    distance = foresight.distance(place.position, memory)
    known = place.risky or {}
    if distance not in known:
        candidates: Iterable[int] = filter(mask.allows, graph.index.near(distance))
        if distance == foresight.AT:
            allowed = mask.tokens()
            if len(allowed) <= _FEW_TOKENS or place.position[2] == BARE:
                candidates = allowed.tolist()
        if graph.cursor and (quote := graph.cursor.quote) is not None and mask.allows(quote):
            candidates = [*candidates, quote]
        found = {}
        for token in candidates:
            if token not in graph.stop_ids:
                position, events = graph.peek(place, token)
                rests = foresight.endings(position)
                ends_a_value = any(event[0] == VALUE_END for event in events)
                if rests or ends_a_value or foresight.checked_steps(position):
                    found[token] = rests
        known = known | {distance: found}
        graph.keep_risky(place, known)
    return known[distance]
