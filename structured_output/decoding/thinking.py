"""The marker that ends a model's thinking, and whether a prompt already holds it."""

from collections.abc import Sequence

from .._util.overlap import overlap
from ..errors import ConstraintError
from ..matcher import native
from ..tokenizer.vocabulary import Vocabulary

_MAX_SYMBOLS = 0x110000 - 256


class Marker:
    """Tokens are read as strings of symbols: a character for each byte, and one for a control
    token. A state is how many symbols of the marker have come."""

    def __init__(
        self, text: str, stop_ids: tuple[int, ...], vocabulary: Vocabulary, context: native.Context
    ) -> None:
        self._vocabulary = vocabulary
        self._symbols = self._read(text)
        codes = [c if c < 256 else native.CONTROL + c - 256 for c in map(ord, self._symbols)]
        self.native = native.Marker(context, codes)
        endings = [self.native.ending(state) for state in range(len(codes))]
        if not endings[0] or not set(stop_ids).isdisjoint(endings[0]):
            raise ConstraintError(
                f"the marker {text!r} cannot end the thinking: the tokenizer cannot spell it, or "
                "it holds a stop token; name another marker, or set stop_token_ids"
            )
        #: The tokens that it may take to finish the marker.
        self.longest_ending = max(map(len, endings))

    def state_after_prompt(self, prompt: Sequence[int], opening: str | None) -> int | None:
        """`None` if the prompt has ended the thinking, and has not started more, or a new turn."""
        text = "".join(map(self._symbols_of, prompt))
        _, found, rest = text.rpartition(self._symbols)
        reopened = opening and self._read(opening) in rest
        if found and not reopened and max(rest, default="") <= "\xff":
            return None
        return overlap(text, self._symbols)

    def _symbols_of(self, token: int) -> str:
        tokens = self._vocabulary.tokens
        text = tokens[token].decode("latin-1") if 0 <= token < len(tokens) else ""
        return text or chr(256 + min(token % _MAX_SYMBOLS, len(tokens)))

    def _read(self, text: str) -> str:
        return "".join(
            piece.encode().decode("latin-1") if isinstance(piece, str) else chr(256 + piece)
            for piece in self._vocabulary.split_controls(text)
        )
