"""The vocabulary as both libraries are given it.

xgrammar and llguidance each require an end token, and treat it differently. Both are given a
made-up one, one past the last id, so that real stop tokens never reach them.
"""

import numpy as np
from numpy.typing import NDArray

from structured_output.tokenizer.vocabulary import Vocabulary


class TokenTable:
    def __init__(self, vocabulary: Vocabulary) -> None:
        # UTF-8 never holds 0xFF, so no text can match a token that starts with it.
        self.tokens = [
            token if token and b"\xff" not in token else b"\xff<[%d]>" % index
            for index, token in enumerate([*vocabulary.tokens, b""])
        ]
        self.end = len(vocabulary.tokens)
        self._words = vocabulary.words

    def new_rows(self, count: int) -> NDArray[np.int32]:
        """Room for a library to write `count` masks."""
        return np.empty((count, self.end // 32 + 1), np.int32)

    def trim(self, rows: NDArray[np.int32]) -> NDArray[np.int32]:
        """A library's masks without the end token, and with the padding after it banned."""
        rows[:, -1] &= (1 << self.end % 32) - 1
        if rows.shape[1] >= self._words:
            return rows[:, : self._words]
        return np.hstack([rows, np.zeros((len(rows), self._words - rows.shape[1]), np.int32)])
