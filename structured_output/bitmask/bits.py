"""Single tokens in a bitmask row."""

import numpy as np
from numpy.typing import NDArray


def get_bit(row: NDArray[np.int32], token: int) -> bool:
    return bool(row.item(token >> 5) >> (token & 31) & 1)


def set_bit(row: NDArray[np.int32], token: int, allowed: bool) -> None:
    if get_bit(row, token) != allowed:
        bit = token & 31
        row[token >> 5] = row.item(token >> 5) ^ (-(1 << 31) if bit == 31 else 1 << bit)
