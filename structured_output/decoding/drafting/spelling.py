"""A draft's text, and its tokens.

The text is bytes. A control token stands in it as `CONTROL`, which UTF-8 never has, and then its id
in three bytes of seven bits.
"""

import re
from codecs import utf_8_decode
from functools import lru_cache

from ...tokenizer.vocabulary import Vocabulary

CONTROL = b"\xff"

#: Tokenizers split a text about here: at a control token, at a word with the one character that may
#: stand before it, and at a run of punctuation, which leaves its last space to a word.
_PIECES = re.compile(
    rb"(\xff...)|([^A-Za-z0-9\x80-\xff\n]?[A-Za-z\x80-\xfe]+| ?[0-9]+)"
    rb"|((?:[^A-Za-z0-9\x80-\xff ]| (?![A-Za-z0-9\x80-\xfe]))+)"
)


class Speller:
    """It keeps the tokens of punctuation alone. Most words are one token, and need no tokenizer."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._punctuation = lru_cache(1024)(self._encode)

    def tokens(self, text: bytes, limit: int) -> list[int]:
        """Those that the tokenizer would most likely give. It stops soon after `limit`."""
        tokens: list[int] = []
        whole = self._vocabulary.ids_by_text
        for control, word, punctuation in _PIECES.findall(text):
            if punctuation:
                tokens += self._punctuation(punctuation)
            elif control:
                high, middle, low = (part & 0x7F for part in control[1:])
                tokens.append(high << 14 | middle << 7 | low)
            elif (token := whole.get(word)) is not None:
                tokens.append(token)
            else:
                tokens += self._encode(word)
            if len(tokens) >= limit:
                break
        return tokens

    def _encode(self, text: bytes) -> list[int]:
        try:
            return self._vocabulary.encode(utf_8_decode(text, "strict", False)[0])
        except UnicodeDecodeError:  # It starts in the middle of a character.
            return self._vocabulary.tokens_for(text) or []
