"""Sequences of tokens that an output must not hold."""

from collections.abc import Iterable, Sequence
from typing import Any

from .._util import checks
from ..errors import UsageError
from ..matcher import native
from ..tokenizer.vocabulary import Vocabulary

MAX_BAD_WORDS = 10_000
MAX_WORD_TOKENS = 256


def read_bad_words(
    words: Iterable[str | Sequence[int]], vocabulary: Vocabulary
) -> native.BadWords | None:
    """A text stands for the tokenizer's own tokens for it, with and without a space before it."""
    if isinstance(words, str | bytes) or not isinstance(words, Iterable):
        raise UsageError("bad_words is a list of texts, or of lists of token ids")
    sequences = []
    for index, word in enumerate(words):
        if index == MAX_BAD_WORDS:
            raise UsageError(f"there are more than {MAX_BAD_WORDS:,} bad words; give fewer")
        sequences += _sequences(f"bad_words[{index}]", word, vocabulary)
    return native.BadWords(sequences) if sequences else None


def _sequences(name: str, word: Any, vocabulary: Vocabulary) -> list[list[int]]:
    if isinstance(word, str):
        texts = dict.fromkeys([word, f" {word}"] if word[:1].strip() else [word])
        found = [vocabulary.encode_with_controls(text) for text in texts]
        if word in vocabulary.control_ids:
            found = found[:1]
    elif isinstance(word, Iterable) and not isinstance(word, bytes):
        found = [[checks.integer(f"each token of {name}", token, 0) for token in word]]
    else:
        raise UsageError(f"{name} should be a text or a list of token ids, not {word!r}")
    found = [tokens for tokens in found if tokens]
    if not found:
        raise UsageError(f"{name} is empty, or the tokenizer cannot spell it; remove it")
    if max(map(len, found)) > MAX_WORD_TOKENS:
        raise UsageError(f"{name} has more than {MAX_WORD_TOKENS} tokens; shorten it")
    if max(map(max, found)) >= vocabulary.size:
        raise UsageError(f"{name} has a token outside the vocabulary of {vocabulary.size}")
    return found
