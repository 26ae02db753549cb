"""A tokenizer's vocabulary as bytes, which is all that a backend needs to know of it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from ..errors import TokenizerError, UsageError
from ..formats.named import FUNCTIONGEMMA_MARKERS

# Byte-level BPE spells printable bytes as themselves, and the others from U+0100 up.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_SHIFTED = {0x100 + n: byte for n, byte in enumerate(b for b in range(256) if b not in _PRINTABLE)}
_BYTE_LEVEL = _SHIFTED | dict.fromkeys(_SHIFTED.values(), 0xFFFD)
_BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
WORDPIECE_REFUSAL = (
    "a WordPiece vocabulary cannot be constrained, since its tokens do not keep spaces; "
    "use a byte-level BPE or SentencePiece tokenizer"
)
_LONGEST_TRIED = 32
_PROBE = 'Say "héllo", world.\n{"a":  [1, 2]} unbelievably 好'


class Vocabulary:
    """`tokens[i]` is the text of token `i`. It is empty for a control token or an unused id.

    `size` is the width of the logits, which may be larger than `len(tokens)`.
    """

    def __init__(
        self,
        tokens: Sequence[bytes],
        control_ids: Mapping[str, int],
        size: int,
        adds_leading_space: bool,
        encoder: Callable[[str], list[int]] = lambda _: [],
        is_a_models: bool = True,
    ) -> None:
        self.tokens = tokens
        self.control_ids = control_ids
        self.size = size
        self.words = (size + 31) // 32
        self.adds_leading_space = adds_leading_space
        #: `False` for single bytes that stand in for a model's tokens, whose ids mean nothing.
        self.is_a_models = is_a_models
        self._encoder = encoder
        self._by_first: dict[bytes, list[int]] = {}
        self._control_names = {i: name for name, i in control_ids.items()}

    def is_control(self, token: int) -> bool:
        return token in self._control_names

    def stop_ids(self, ids: tuple[int, ...]) -> tuple[int, ...]:
        """`ids`, once they are known to be usable as stop tokens."""
        if not ids:
            raise TokenizerError("the tokenizer has no end-of-text token; set stop_token_ids")
        if max(ids) >= self.size:
            raise UsageError(f"stop token {max(ids)} is outside the vocabulary of {self.size}")
        return ids

    def split_controls(self, marker: str) -> list[str | int]:
        """`marker` as pieces of text and the ids of the control tokens that it names."""
        names = sorted((name for name in self.control_ids if name in marker), key=len, reverse=True)
        pieces = re.split(f"({'|'.join(map(re.escape, names))})", marker) if names else [marker]
        return [self.control_ids.get(piece, piece) for piece in pieces if piece]

    def encode(self, text: str) -> list[int]:
        """The tokenizer's own tokens for `text` in mid-output, as far as they spell it exactly."""
        # A line break goes first to take the space that SentencePiece would add.
        lead = "\n" if self.adds_leading_space else ""
        ids = self._encoder(lead + text)[len(self._encoder(lead)) if lead else 0 :] if text else []
        wanted, at = text.encode(), 0
        for count, token in enumerate(ids):
            piece = self.tokens[token] if token < len(self.tokens) else b""
            if not piece or not wanted.startswith(piece, at):
                return ids[:count]
            at += len(piece)
        return ids

    def tokens_for(self, text: bytes) -> list[int] | None:
        """Tokens that spell exactly `text`: the tokenizer's own, or else the longest that fit."""
        ids = self.encode(text.decode(errors="replace"))
        if not text.startswith(spelled := self.spell(ids)):
            ids, spelled = [], b""
        rest = text[len(spelled) :]
        while rest:
            ends = range(min(len(rest), _LONGEST_TRIED), 0, -1)
            if (end := next((end for end in ends if rest[:end] in self.ids_by_text), None)) is None:
                return None
            ids.append(self.ids_by_text[rest[:end]])
            rest = rest[end:]
        return ids

    @cached_property
    def blank_ids(self) -> list[int]:
        """The tokens that are only whitespace."""
        return [token for token, text in enumerate(self.tokens) if text.isspace()]

    def ids_starting_with(self, firsts: bytes) -> list[int]:
        """The tokens whose first byte is one of these."""
        if firsts not in self._by_first:
            found = [token for token, text in enumerate(self.tokens) if text and text[0] in firsts]
            self._by_first[firsts] = found
        return self._by_first[firsts]

    @cached_property
    def ids_before_a_quote(self) -> dict[bytes, list[int]]:
        """The tokens that have a `"`, by the text that they have before it."""
        found: dict[bytes, list[int]] = {}
        for token, text in enumerate(self.tokens):
            at = -1
            while (at := text.find(b'"', at + 1)) >= 0:
                found.setdefault(text[:at], []).append(token)
        return found

    @cached_property
    def ids_by_text(self) -> dict[bytes, int]:
        return {text: token for token, text in enumerate(self.tokens)}

    def has_token(self, text: bytes) -> bool:
        return text in self.ids_by_text

    def encode_with_controls(self, text: str) -> list[int]:
        """The names of control tokens stand for them. Empty if it cannot be spelled exactly."""
        if any("\ud800" <= character <= "\udfff" for character in text):
            return []
        parts = (self.encode(p) if isinstance(p, str) else [p] for p in self.split_controls(text))
        ids = [token for part in parts for token in part]
        return ids if self.decode(ids) == text else []

    def spell(self, ids: Iterable[int]) -> bytes:
        """Exactly the bytes that a grammar saw, with control tokens spelled by name."""
        return b"".join(self.tokens[i] or self._control_names.get(i, "").encode() for i in ids)

    def decode(self, ids: Iterable[int]) -> str:
        return self.spell(ids).decode(errors="replace")


@contextmanager
def hold_vocabulary(tokenizer: Any, size: int | None) -> Iterator[Vocabulary]:
    """The vocabulary of a thread-safe tokenizer, which takes no new tokens until the block ends."""
    from .thread_safe import fixed_vocabulary

    with fixed_vocabulary(tokenizer):
        yield read_vocabulary(tokenizer, size)


def read_vocabulary(tokenizer: Any, size: int | None = None) -> Vocabulary:
    """Raises `TokenizerError` where tokens do not stand for fixed bytes, as in WordPiece."""
    pieces: dict[str, int] = tokenizer.get_vocab()
    added = getattr(tokenizer, "added_tokens_decoder", None)
    added = added if isinstance(added, dict) else {}
    control = {*tokenizer.all_special_ids, *(i for i, token in added.items() if token.special)}
    # FunctionGemma's markers are syntax, whether or not its tokenizer calls them special.
    if all(name in pieces for name in FUNCTIONGEMMA_MARKERS):
        control.update(pieces[name] for name in FUNCTIONGEMMA_MARKERS)
    count = max(pieces.values(), default=-1) + 1
    size = size or count
    if any(i >= size and i not in control and i not in added for i in pieces.values()):
        raise TokenizerError(
            f"vocab_size={size} is smaller than the tokenizer's {count} tokens; "
            "check that the tokenizer belongs to the model"
        )
    to_bytes = _spelling(tokenizer, pieces)
    tokens = [b""] * count
    for piece, index in pieces.items():
        if index not in control:
            tokens[index] = to_bytes(piece)
    for index in getattr(tokenizer, "_unused_ids", ()):
        tokens[index] = b""
    for index in added.keys() - control if to_bytes is byte_level_bytes else ():
        # Whether an added "é" is that letter or the byte 0xE9 is up to the decoder.
        spelled = tokenizer.decode([index], clean_up_tokenization_spaces=False)
        tokens[index] = tokens[index] if "\ufffd" in spelled else spelled.encode()
    leading_space = _check_spelling(tokenizer, tokens)
    names = {piece: i for piece, i in pieces.items() if i in control and i < size and piece}
    return Vocabulary(tokens[:size], names, size, leading_space, partial(_encode, tokenizer))


def byte_level_bytes(piece: str) -> bytes:
    try:
        return piece.translate(_BYTE_LEVEL).encode("latin-1")
    except UnicodeEncodeError:
        return piece.encode()  # An added token, which is stored as plain text.


def byte_level_piece(text: str) -> str:
    return text.encode().decode("latin-1").translate({b: c for c, b in _SHIFTED.items()})


def _sentencepiece_bytes(piece: str) -> bytes:
    return piece.replace("▁", " ").encode()


def _byte_fallback_bytes(piece: str) -> bytes:
    byte = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else _sentencepiece_bytes(piece)


def _spelling(tokenizer: Any, pieces: Mapping[str, int]) -> Callable[[str], bytes]:
    decoder = getattr(getattr(tokenizer, "backend_tokenizer", None), "decoder", None)
    if decoder is None:
        if "Ġ" in pieces and "▁" not in pieces:
            return byte_level_bytes
        return _byte_fallback_bytes if "▁" in pieces else str.encode
    description = json.loads(decoder.__getstate__())
    steps = {step["type"] for step in description.get("decoders", [description])}
    if "WordPiece" in steps:
        raise TokenizerError(WORDPIECE_REFUSAL)
    if "ByteLevel" in steps:
        return byte_level_bytes
    if "ByteFallback" in steps:
        return _byte_fallback_bytes
    return _sentencepiece_bytes if steps & {"Metaspace", "Replace"} else str.encode


def _encode(tokenizer: Any, text: str) -> list[int]:
    # The Rust tokenizer's own `encode` is the only one that starts no pool of threads.
    encoder = getattr(tokenizer, "backend_tokenizer", tokenizer)
    encoded = encoder.encode(text, add_special_tokens=False)
    return list(getattr(encoded, "ids", encoded))


def _check_spelling(tokenizer: Any, tokens: Sequence[bytes]) -> bool:
    """Compare our bytes with the tokenizer's own decoding. Tell if encoding adds a first space."""
    ids = [i for i in _encode(tokenizer, _PROBE) if tokens[i]]
    ours = b"".join(tokens[i] for i in ids).decode(errors="replace")
    theirs = tokenizer.decode(ids, clean_up_tokenization_spaces=False)
    if ours.lstrip(" ") != theirs.lstrip(" "):
        raise TokenizerError(
            f"{type(tokenizer).__name__} cannot be constrained: its tokens do not stand for fixed "
            "bytes; use a byte-level BPE or SentencePiece tokenizer"
        )
    return ours.startswith(" ")
