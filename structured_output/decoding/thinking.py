"""The markers around a model's thinking, and where a prompt stands between them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ..errors import ConstraintError
from ..matcher import native
from ..tokenizer.vocabulary import Vocabulary

_MAX_SYMBOLS = 0x110000 - 256


class Start(NamedTuple):
    """Where an output starts that thinks, or that may."""

    #: How far the prompt has gone into the marker.
    state: int = 0
    #: Set if the model has yet to open the thinking, and need not.
    opening: native.Opening | None = None


class Marker:
    """Any one of `ends`, or of `openers`, which are also the start of the answer.

    A list of openers, even an empty one, says that a server's parser reads the output.

    Tokens are read as strings of symbols: a character for each byte, and one for a control token.
    """

    def __init__(
        self,
        ends: tuple[str, ...],
        openers: tuple[str, ...] | None,
        stop_ids: tuple[int, ...],
        vocabulary: Vocabulary,
        context: native.Context,
    ) -> None:
        self._vocabulary, self._stop_ids = vocabulary, stop_ids
        self._opening = lru_cache(8)(self._new_opening)
        kept = list(map(self._read, openers or ()))
        if openers is None:
            self._ends = list(map(self._read, ends))
        else:
            # A parser looks for a marker's own token while streaming, and otherwise for its text.
            # So only the token is an end. Its text in other tokens is an opener, and thus banned.
            self._ends = [self._as_one_token(end) or self._read(end) for end in ends]
            texts = (end.encode().decode("latin-1") for end in ends)
            kept += [text for text in texts if text not in self._ends]
        self.native = native.Marker(context, list(map(_codes, self._ends + kept)), len(kept))
        endings = [self.native.ending(state) for state in range(self.native.size)]
        if not endings[0] or not set(stop_ids).isdisjoint(endings[0]):
            raise ConstraintError(
                f"the marker {ends[0]!r} cannot end the thinking: the tokenizer cannot spell it, "
                "or it holds a stop token; name another marker, or set stop_token_ids"
            )
        #: The tokens that it may take to finish the marker.
        self.longest_ending = max(map(len, endings))

    def start_after(self, prompt: Sequence[int], start: str | None, optional: bool) -> Start | None:
        """`None` if the prompt has ended the thinking, and has not started more, or a new turn."""
        text, opener = "".join(map(self._symbols_of, prompt)), self._read((start or "").strip())
        before, end, rest = min((text.rpartition(e) for e in self._ends), key=lambda p: len(p[2]))
        if optional and not _is_open(rest, opener):
            # The end may be the mark between any two messages, and then every prompt has it.
            earlier = min((before.rpartition(end)[2] for end in self._ends), key=len)
            is_closed = end and not rest.strip() and opener in earlier
            return None if is_closed else Start(opening=self._opening(start))
        if end and not (opener and opener in rest) and _is_text(rest):
            return None
        return Start(self.native.state_after(_codes(text[-max(map(len, self._ends)) :])))

    def _new_opening(self, start: str) -> native.Opening:
        """Each state is the rest of `start`, which may be written without its outer whitespace."""
        vocabulary = self._vocabulary
        wholes = {self._read(start.rstrip()), self._read(start.strip())}
        rests = sorted({whole[at:] for whole in wholes for at in range(len(whole))}, key=len)
        # For each rest that can be finished, its state and the fewest tokens that it takes.
        known: dict[str, tuple[int, int]] = {}
        states: list[list[tuple[int, int, int]]] = [[]]
        by_first = vocabulary.ids_starting_with(bytes({ord(r[0]) for r in rests if _is_text(r[0])}))
        controls = {ord(rest[0]) - 256 for rest in rests if not _is_text(rest[0])}
        usable = {*by_first, *controls} - {*self._stop_ids}
        every, ends = ((token, self._symbols_of(token)) for token in usable), tuple(rests)
        spelled = [(t, s) for t, s in every if s in rests[-1] or s.startswith(ends)]
        for rest in rests:
            edges = []
            for token, symbols in spelled:
                if symbols.startswith(rest):
                    edges.append((token, 0, self.native.state_after(_codes(symbols[len(rest) :]))))
                elif rest.startswith(symbols) and (after := known.get(rest[len(symbols) :])):
                    edges.append((token, after[1], after[0]))
            if edges:
                known[rest] = len(states), 1 + min(left for _, left, _ in edges)
                states.append(edges)
                states[0] += edges * (rest in wholes)
        return native.Opening(states)

    def _symbols_of(self, token: int) -> str:
        tokens = self._vocabulary.tokens
        text = tokens[token].decode("latin-1") if 0 <= token < len(tokens) else ""
        return text or chr(256 + min(token % _MAX_SYMBOLS, len(tokens)))

    def _as_one_token(self, text: str) -> str:
        tokens = self._vocabulary.encode(text)
        is_one = len(tokens) == 1 and self._vocabulary.tokens[tokens[0]] == text.encode()
        return chr(256 + tokens[0]) if is_one else ""

    def _read(self, text: str) -> str:
        return "".join(
            piece.encode().decode("latin-1") if isinstance(piece, str) else chr(256 + piece)
            for piece in self._vocabulary.split_controls(text)
        )


def _is_text(symbols: str) -> bool:
    return max(symbols, default="") <= "\xff"


def _is_open(symbols: str, opener: str) -> bool:
    """Whether they end inside a thought. One that a control token follows is an earlier turn's."""
    _, found, thought = symbols.rpartition(opener)
    return bool(found) and _is_text(thought)


def _codes(symbols: str) -> list[int]:
    return [code if code < 256 else native.CONTROL + code - 256 for code in map(ord, symbols)]
