"""Follow a marker through text that comes a piece at a time."""

from typing import AnyStr


def overlap(text: AnyStr, marker: AnyStr) -> int:
    """How much of the end of `text` could be the start of `marker`."""
    lengths = range(min(len(text), len(marker) - 1), -1, -1)
    return next(n for n in lengths if text.endswith(marker[:n]))
