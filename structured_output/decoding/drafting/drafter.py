"""Put a draft together: the structure that the matcher foresees, and guesses for its holes."""

from contextlib import suppress
from copy import copy
from typing import NamedTuple

from ..._util.overlap import overlap
from ...constraint import Constraint
from ...constraint.specs import Choice, Tag, Tools
from ...matcher import native
from ..admission import Options
from .copies import PROMPT_TOKENS, Copies

#: No more text than this for each token is looked for.
_BYTES_A_TOKEN = 6
_LONGEST_DRAFT = 256
#: As the matcher numbers them.
_STRING_HOLE, _TEXT_HOLE = 1, 3


class Draft(NamedTuple):
    tokens: list[int]
    #: For each token, the probability that the output goes on with all of the draft up to it.
    odds: list[float]


class Drafter:
    """For one request."""

    def __init__(self, request: native.Request, options: Options) -> None:
        self._request, self._options, self._habits = request, options, options.stops.habits
        # In any other text outside JSON, a run of choices could spell a value.
        learns_text = isinstance(options.constraint and options.constraint.spec, Choice | Tools)
        self._outlook = native.Outlook(request, self._habits.counts, learns_text)
        self._copies = Copies(self._outlook.text_of(options.prompt[-PROMPT_TOKENS:]))
        #: What opens a call among free text. It is looked up at the first such text.
        self._opener: bytes | None = None
        self._has_offered_a_call = False

    def forked(self) -> tuple[native.Request, "Drafter"]:
        """A fork of its request, with a drafter for that."""
        # A fork keeps alive only what came before it, and another thread may draft meanwhile.
        twin, outlook = copy(self), self._outlook.forked(self._request)
        twin._copies, twin._request = copy(self._copies), self._request.fork()
        twin._outlook = outlook.forked(twin._request)
        return twin._request, twin

    def finish(self) -> None:
        """An engine may roll the stop token back, so the ending is learnt at the next draft."""
        self._habits.endings.append(self._learn)

    def draft(self, limit: int) -> Draft:
        request, limit = self._request, min(limit, _LONGEST_DRAFT)
        self._habits.learn_the_endings()
        try:
            self._catch_up(limit)
            if not limit or request.is_finished:
                return Draft([], [])
            if request.is_thinking and (marker := request.forced_tokens([], 0, False)[:limit]):
                return Draft(marker, [1.0] * len(marker))
            text = self._text()
        except native.LimitError:
            return Draft([], [])
        tokens = self._habits.speller.tokens(text, limit)[:limit]
        odds = self._outlook.odds_of(tokens)
        count = request.validate(tokens[: len(odds)]) if odds else 0
        return Draft(tokens[:count], odds[:count])

    def _learn(self) -> None:
        with suppress(native.LimitError):
            self._catch_up(0)

    def _catch_up(self, limit: int) -> None:
        undone, text = self._outlook.catch_up((limit + 1) * _BYTES_A_TOKEN)
        self._copies.add(undone, text)
        if self._has_offered_a_call and self._opener and (start := text.lstrip()[:2]):
            self._habits.note_an_answer(self._opener.lstrip().startswith(start))
            self._has_offered_a_call = False

    def _text(self) -> bytes:
        go, copies = self._outlook.go, self._copies
        if self._request.is_thinking:
            return go(*copies.text(copies.output))[0]
        text, hole, typed, may_end = go(b"", 1.0, 0.0)
        guessed = 0
        while hole:
            written = copies.output + text
            if hole == _TEXT_HOLE:
                # A call or a document is seldom followed by text.
                if may_end and len(text) > guessed:
                    return self._outlook.stop(0.6)
                piece, share = self._opening(written)
                if not piece:
                    return go(*copies.text(written))[0]
                end = 0.0
            else:
                guess = copies.string if hole == _STRING_HOLE else copies.number
                piece, share, end = guess(written, written[len(written) - typed :])
                if not share:
                    break
            before, guessed = len(text), len(text) + len(piece)
            text, hole, typed, may_end = go(piece, share, end)
            if len(text) == before:
                break
        return text

    def _opening(self, written: bytes) -> tuple[bytes, float]:
        """The rest of a marker that opens a call, where text could go on as well."""
        if self._opener is None:
            vocabulary, marker = (
                self._options.stops.vocabulary,
                _opener_of(self._options.constraint),
            )
            self._opener = self._outlook.text_of(vocabulary.encode_with_controls(marker))
        if not written.strip():
            self._has_offered_a_call = True
            return self._opener, self._habits.share_of_calls
        known = overlap(written, self._opener) if self._opener else 0
        return self._opener[known:] * (known > 0), 0.9 if known > 1 else 0.5


def _opener_of(constraint: Constraint | None) -> str:
    """What its first call starts with, if it has calls among free text."""
    match constraint and constraint.spec:
        case Tools(format=form):
            return form.marker
        case Tag(tag):
            inner = tag.get("format", tag)
            triggers = inner.get("triggers") if isinstance(inner, dict) else None
            return str(triggers[0]) if isinstance(triggers, list) and triggers else ""
    return ""
