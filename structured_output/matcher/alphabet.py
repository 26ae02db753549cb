"""The characters that a vocabulary can spell.

An output must not start a text that it cannot finish. So programs leave out what needs any other
character, and a constraint that cannot do without one is refused.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..errors import UNSATISFIABLE, ConstraintError
from ..language import charset
from . import native

#: The bytes that occur in UTF-8.
_TEXT_BYTES = frozenset((*range(0xC0), *range(0xC2, 0xF5)))
#: A JSON string spells these with escapes.
_CONTROLS = (0, 0x20)


class Alphabet:
    """All characters but those of `gaps`."""

    def __init__(self, gaps: charset.CharSet = ()) -> None:
        each = {False: gaps, True: charset.difference(gaps, _CONTROLS)}
        #: For plain text and for text with JSON's escapes, by whether it has those.
        self.native = {is_escaped: native.Alphabet(own) for is_escaped, own in each.items()}
        self._patterns = {is_escaped: _pattern(own) for is_escaped, own in each.items() if own}

    def lacking(self, text: str, is_escaped: bool = False) -> int | None:
        """The code point of the first character of `text` that cannot be spelled."""
        pattern = self._patterns.get(is_escaped)
        return ord(found[0]) if pattern and (found := pattern.search(text)) else None

    def require(self, text: str) -> None:
        if (code := self.lacking(text)) is not None:
            raise unspellable(code)


# Vocabularies with the same gaps get the same object, and so share the automata of patterns.
_alphabet = lru_cache(maxsize=16)(Alphabet)


def alphabet_of(tokens: Sequence[bytes]) -> Alphabet:
    """A character can be spelled if a token holds it whole, or if its bytes come in pieces."""
    pieces = {token[0] for token in tokens if len(token) == 1}
    if pieces >= _TEXT_BYTES:
        return _alphabet(())
    whole = set(b"\xff".join(tokens).decode(errors="surrogateescape"))
    pieces.update(
        ord(character) - 0xDC00 for character in whole if "\udc80" <= character <= "\udcff"
    )
    codes = np.concatenate([np.arange(0xD800), np.arange(0xE000, 0x110000)]).astype("<u4")
    spelled = np.frombuffer(codes.tobytes().decode("utf-32-le").encode(), np.uint8)
    starts = np.flatnonzero(spelled >> 6 != 2)
    is_missing = ~np.isin(np.arange(256), list(pieces))
    # Shifted by one, with a character that is not lacking at each end.
    is_lacking = np.zeros(0x110002, bool)
    is_lacking[codes + 1] = np.logical_or.reduceat(is_missing[spelled], starts)
    is_lacking[[ord(character) + 1 for character in whole]] = False
    return _alphabet(tuple(np.flatnonzero(np.diff(is_lacking)).tolist()))


def no_text(lacking: int | None) -> ConstraintError:
    """For a language with no text, perhaps because it needs the character `lacking`."""
    return ConstraintError(UNSATISFIABLE) if lacking is None else unspellable(lacking)


def unspellable(code: int) -> ConstraintError:
    return ConstraintError(
        f"the constraint needs the character {chr(code)!r} (U+{code:04X}), which no token of this "
        "vocabulary spells; take it out, or use another model"
    )


def _pattern(members: charset.CharSet) -> re.Pattern[str]:
    ranges = (f"\\U{first:08x}-\\U{last:08x}" for first, last in charset.ranges(members))
    return re.compile(f"[{''.join(ranges)}]")
