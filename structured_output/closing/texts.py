"""The shortest texts of regular languages."""

import string
from functools import lru_cache

from ..language import charset
from ..language.automaton import SHARED
from ..language.charset import CharSet
from ..language.expr import ANY_CHAR, Alt, Chars, Expr, Repeat, Seq, Text, both, repeat
from ..schema.shapes import within

#: No longer text is looked for.
MAX_TEXT = 4_000_000

_MAX_STATES = 30_000
_LONG_RUN = 9
# Runs of the first of these take the fewest tokens in most vocabularies.
PREFERRED = string.ascii_letters + string.digits + " _-.+!#$%&'()*,/:;<=>?@[]^`{|}~"


@lru_cache(maxsize=4096)
def pick(members: CharSet) -> str:
    """The character of a set that is likely to be cheapest."""
    plain = next((c for c in PREFERRED if charset.contains(members, ord(c))), None)
    return plain or chr((charset.difference(members, (0, 0x20)) or members)[0])


def repeated(text: str | None, count: int) -> str | None:
    if count <= 0:
        return ""
    return None if text is None or len(text) * count > MAX_TEXT else text * count


def joined(*texts: str | None) -> str | None:
    found = [text for text in texts if text is not None]
    return "".join(found) if len(found) == len(texts) and sum(map(len, found)) <= MAX_TEXT else None


@lru_cache(maxsize=16_384)
def shortest_text(language: Expr) -> str | None:
    """By characters. `None` if it has no text, or if the search gives up."""
    if language.nullable:
        return ""
    match language:
        case Chars(members):
            return pick(members) if members else None
        case Text(value):
            return value
        case Seq(items):
            return joined(*map(shortest_text, items))
        case Alt(items):
            found = (text for text in map(shortest_text, items) if text is not None)
            return min(found, key=lambda text: (len(text), len(text.encode()), text), default=None)
        case Repeat(Chars(members), low, _) if low >= _LONG_RUN and charset.contains(members, 32):
            return repeated(" ", low)  # Vocabularies have long runs of spaces.
        case Repeat(item, low, _):
            return repeated(shortest_text(item), low)
    return _search(language)


def shortest_within(language: Expr, least: int, most: int | None) -> str | None:
    text = shortest_text(language)
    if text is not None and len(text) < least:
        text = shortest_text(both(language, repeat(ANY_CHAR, least)))
    return text if text is not None and within(len(text), 0, most) else None


def _search(start: Expr) -> str | None:
    came_from: dict[Expr, tuple[Expr, str]] = {start: (start, "")}
    queue = [start]
    for state in queue:
        if state.nullable:
            characters = []
            while state is not start:
                state, character = came_from[state]
                characters.append(character)
            return "".join(reversed(characters))
        if len(queue) > _MAX_STATES:
            break
        moves = [(pick(members), target) for target, members in SHARED.edges(state).items()]
        for character, target in sorted(moves, key=lambda move: _rank(move[0])):
            if target not in came_from:
                came_from[target] = state, character
                queue.append(target)
    return None


def _rank(character: str) -> int:
    return PREFERRED.index(character) if character in PREFERRED else len(PREFERRED) + ord(character)
