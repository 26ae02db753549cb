"""Tell where a budget changed an answer, by more than its layout."""

import re
from codecs import getincrementaldecoder
from collections import deque
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from .._util.spans import pointer_to, tokens_of
from ..constraint import Constraint
from ..constraint.specs import Schema, Tag, Tools
from ..decoding.admission import Stops
from ..tools.partial import read_so_far


class Wish(NamedTuple):
    """Tokens that the model chose and did not get."""

    #: Where in the output they would have started.
    place: int
    tokens: list[int]


def overridden_fields(
    constraint: Constraint, answer: str, ids: Sequence[int], wishes: Sequence[Wish], stops: Stops
) -> tuple[str, ...]:
    """The pointers of the fields in which the budget changed more than the layout.

    `ids` spell the reasoning and then `answer`. The first wish is all that the model wrote from
    there on without a budget.
    """
    spell, decoder = stops.vocabulary.spell, getincrementaldecoder("utf-8")("replace")
    pieces = [decoder.decode(spell([token])) for token in ids]
    starts = list(accumulate(map(len, pieces), initial=0))
    output = _Output(constraint, "".join(pieces), starts[-1] - len(answer))

    def text_of(wish: Wish) -> str:
        # A token may start inside a character.
        decoder.reset()
        decoder.decode(spell(ids[max(wish.place - 3, 0) : wish.place]))
        return decoder.decode(spell(t for t in wish.tokens if t not in stops.ids), final=True)

    #: How far the output is known to be what the model wanted.
    wanted, change = output.follow(starts[wishes[0].place], text_of(wishes[0]))
    if change is None and wishes[0].tokens[-1] in stops.ids and not output.text[wanted:].strip():
        return ()
    changes: list[str | None] = []
    for place, group in groupby(wishes, lambda wish: wish.place):
        ends, found = zip(*(output.follow(starts[place], text_of(w)) for w in group), strict=True)
        changes += found
        # The token in place of a wish may say more than that did, as `{}` does for `{`.
        wanted = max(wanted, *ends)
        extra = output.text[wanted : starts[min(place + 1, len(ids))]]
        if extra.strip() and set(found) == {None}:
            changes.append(output.field_at(wanted, extra) or "")
    return tuple(dict.fromkeys(pointer for pointer in changes if pointer is not None))


class _Output(NamedTuple):
    constraint: Constraint
    text: str
    #: The reasoning comes before it.
    answer_start: int

    def follow(self, at: int, wish: str) -> tuple[int, str | None]:
        """How far from `at` the text is `wish`, layout apart, and the field where it is not."""
        index = 0
        while index < len(wish):
            if self.text.startswith(wish[index], at):
                at, index = at + 1, index + 1
            elif wish[index].isspace() and self.field_at(at, wish[index]) is None:
                index += 1
            elif self.text[at : at + 1].isspace() and self.field_at(at, self.text[at]) is None:
                at += 1
            else:
                return at, self.field_at(at, wish[index:]) or ""
        return at, None

    def field_at(self, at: int, coming: str) -> str | None:
        if at < self.answer_start:
            return None if coming[0].isspace() else ""
        before = self.text[self.answer_start : at]
        return _field_at(self.constraint, before, coming, not self.text[at:].strip())


def _field_at(constraint: Constraint, before: str, wish: str, is_at_the_end: bool) -> str | None:
    """The field that `wish` would have gone into. `None` if it is whitespace that means nothing."""
    if isinstance(constraint.spec, Schema):
        return _place_in_json(before, wish)
    if isinstance(constraint.spec, Tag):
        # No string of JSON goes on past the end of its line.
        is_quoted = re.sub(r"\\.", "", before.rpartition("\n")[2]).count('"') % 2
        return None if wish.isspace() and (is_at_the_end or not is_quoted) else ""
    if not isinstance(constraint.spec, Tools):
        # In a regex or a grammar, as in code, any other whitespace may matter.
        return None if wish.isspace() and is_at_the_end else ""
    output = read_so_far(constraint, before)
    if output.is_in_a_call:
        place = _place_in_json(output.arguments[-1], wish)
        return None if place is None else f"/{len(output.names) - 1}{place}"
    if not output.names and constraint.spec.otherwise:
        return _place_in_json(output.content, wish)
    return None if wish.isspace() else ""


def _place_in_json(before: str, wish: str) -> str | None:
    """The value that `wish` would have gone on with, or the container that it would have added to.

    `None` if it is only whitespace between values.
    """
    text = before + (wish.lstrip() or wish)[0]
    *_, last = [None, *deque(tokens_of(text), maxlen=1)]
    if last is None:
        return None if wish.isspace() else ""
    if last.end < len(text):
        return None
    is_new_item = last.start == len(before) and last.path and isinstance(last.path.step, int)
    is_addition = last.kind == "key" or (last.kind == "value" and is_new_item)
    return pointer_to(last.path.parent if last.path and is_addition else last.path)
