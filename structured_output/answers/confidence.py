"""How likely each scalar of a document was, among the values that its schema allowed there.

Each step that bears on a value splits the allowed tokens in three: those that go on with this
value, those that start or go on with another, and those that only differ in layout. The value's
probability is the product, over those steps, of the first group's share of the first two.
"""

import math
from collections.abc import Sequence

from .._util.spans import Scalar, pointer_to, scalars_of
from ..grammar import Grammar, forced_text
from .spelled import Spelled

#: The likeliest tokens of one step, each with its probability among those that the mask allowed.
Odds = dict[int, float]

_BLANKS = b" \t\r\n"
_IN_A_NUMBER = tuple(character.encode() for character in "0123456789.eE+-")
_VALUE_STARTS = tuple(character.encode() for character in '"[{tfn-0123456789')


def confidence_of_fields(answer: str, spelled: Spelled, odds: Sequence[Odds]) -> dict[str, float]:
    steps = _Steps(spelled, odds)
    scalars = map(spelled.in_bytes, scalars_of(answer))
    return {pointer_to(scalar.path): steps.probability_of(scalar) for scalar in scalars}


class _Steps:
    def __init__(self, output: Spelled, odds: Sequence[Odds]) -> None:
        self._output, self._odds = output, odds
        self._text, self._vocabulary = output.text, output.stops.vocabulary

    def probability_of(self, value: Scalar) -> float:
        # A number is not over until the next token has declined to lengthen it.
        last = value.end if self._is_a_number(value) else value.end - 1
        steps = range(self._output.step_at(value.lead), self._output.step_at(last) + 1)
        return math.prod(self._share(step, value) for step in steps)

    def _share(self, step: int, value: Scalar) -> float:
        """Of the tokens that decide on the value at this step, the share that agrees with it."""
        start, odds = self._output.starts[step], self._odds[step]
        lead, rest = (
            self._text[start : value.start],
            self._text[max(start, value.start) : value.end],
        )
        is_inside = start > value.start

        def body_of(token: int) -> bytes | None:
            return self._spelled(token) if is_inside else _past(self._spelled(token), lead)

        own = (body_of(self._output.ids[step]) or b"")[: len(rest)]
        agreeing = opposed = 0.0
        for token, share in odds.items():
            if (body := body_of(token)) is None:
                continue
            if not (is_inside or body):
                agrees = self._verdict_on_layout(step, token, lead) if own else True
            elif len(body) < len(own):
                # Another split of the same text counts only if it cannot lead to another value.
                agrees = own.startswith(body) and self._forces(step, token, own[len(body) :])
            else:
                goes_on = self._is_a_number(value) and body.startswith(_IN_A_NUMBER, len(rest))
                agrees = rest.startswith(body[: len(rest)]) and not goes_on
            agreeing += share * (agrees is True)
            opposed += share * (agrees is False)
        if not opposed:
            return 1.0
        # Inside a value, the many unlikely tokens that were not kept are other values too.
        unlisted = 0.0 if lead else max(1 - sum(odds.values()), 0.0)
        return agreeing / (agreeing + opposed + unlisted)

    def _verdict_on_layout(self, step: int, token: int, lead: bytes) -> bool | None:
        """For a token that stops short of the value, where the chosen one went into it.

        It decides nothing, unless it is how the tokenizer leads up to another kind of value. Most
        write ` null` as one token, but give the space before a number a token of its own.
        """
        if self._spelled(token) != lead or not (after := self._after(step, token)):
            return None
        for first in _VALUE_STARTS:
            tokens = self._vocabulary.tokens_for(first)
            if tokens and after.validate(tokens) and not self._vocabulary.has_token(lead + first):
                return False
        return None

    def _forces(self, step: int, token: int, text: bytes) -> bool:
        after = self._after(step, token)
        return after is not None and forced_text(after).startswith(text[:64])

    def _after(self, step: int, token: int) -> Grammar | None:
        """The grammar if `token` had been chosen at that step."""
        grammar = self._output.grammar_before(step)
        return grammar if grammar.accept([token]) else None

    def _spelled(self, token: int) -> bytes:
        return b"" if token in self._output.stops.ids else self._vocabulary.tokens[token]

    def _is_a_number(self, value: Scalar) -> bool:
        return self._text.startswith(_IN_A_NUMBER, value.start)


def _past(text: bytes, lead: bytes) -> bytes | None:
    """What `text` has after `lead`, whitespace apart. `None` if it does not lead to this value."""
    for byte in lead.translate(None, _BLANKS):
        if (text := text.lstrip(_BLANKS)) and text[0] != byte:
            return None
        text = text[1:]
    text = text.lstrip(_BLANKS)
    return None if text.startswith(b"]") else text
