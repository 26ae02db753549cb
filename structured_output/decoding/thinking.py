"""The marker that ends a model's thinking, and whether a prompt already holds it."""

from collections.abc import Sequence

from ..errors import ConstraintError
from ..matcher import native
from ..tokenizer.vocabulary import Vocabulary

_MAX_SYMBOLS = 0x110000 - 256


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
        self._vocabulary = vocabulary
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

    def state_after_prompt(self, prompt: Sequence[int], opening: str | None) -> int | None:
        """`None` if the prompt has ended the thinking, and has not started more, or a new turn."""
        text = "".join(map(self._symbols_of, prompt))
        rest = min((text.rpartition(end)[2] for end in self._ends), key=len)
        reopened = opening and self._read(opening) in rest
        if len(rest) < len(text) and not reopened and max(rest, default="") <= "\xff":
            return None
        return self.native.state_after(_codes(text[-max(map(len, self._ends)) :]))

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


def _codes(symbols: str) -> list[int]:
    return [code if code < 256 else native.CONTROL + code - 256 for code in map(ord, symbols)]
