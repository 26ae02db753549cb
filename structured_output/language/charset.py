"""Sets of code points.

A set is a sorted tuple of boundaries: it holds `[s[0], s[1])`, `[s[2], s[3])` and so on. No set
holds a surrogate, since UTF-8 cannot spell one.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

CharSet = tuple[int, ...]

ALL: CharSet = (0, 0xD800, 0xE000, 0x110000)


def from_ranges(pairs: Iterable[tuple[int, int]]) -> CharSet:
    """The set that covers these inclusive ranges."""
    pieces = sorted(
        piece
        for first, last in pairs
        for piece in ((first, min(last + 1, 0xD800)), (max(first, 0xE000), min(last + 1, 0x110000)))
        if piece[0] < piece[1]
    )
    bounds: list[int] = []
    for start, end in pieces:
        if bounds and start <= bounds[-1]:
            bounds[-1] = max(bounds[-1], end)
        else:
            bounds += (start, end)
    return tuple(bounds)


def of(characters: Iterable[str]) -> CharSet:
    return from_ranges((ord(c), ord(c)) for c in characters)


def ranges(members: CharSet) -> Iterator[tuple[int, int]]:
    """The set's inclusive ranges."""
    return ((members[i], members[i + 1] - 1) for i in range(0, len(members), 2))


def size(members: CharSet) -> int:
    return sum(members[1::2]) - sum(members[::2])


def is_single(members: CharSet) -> bool:
    return len(members) == 2 and members[1] - members[0] == 1


def contains(members: CharSet, code: int) -> bool:
    return bisect_right(members, code) & 1 == 1


def union(*sets: CharSet) -> CharSet:
    if len(filled := [members for members in sets if members]) == 1:
        return filled[0]
    return from_ranges(pair for members in filled for pair in ranges(members))


def complement(members: CharSet) -> CharSet:
    return from_ranges(ranges((0, *members, 0x110000)))


@lru_cache(maxsize=4096)
def intersection(a: CharSet, b: CharSet) -> CharSet:
    return complement(union(complement(a), complement(b)))


@lru_cache(maxsize=4096)
def difference(a: CharSet, b: CharSet) -> CharSet:
    return complement(union(complement(a), b))


@lru_cache(maxsize=1024)
def partition(sets: frozenset[CharSet]) -> tuple[CharSet, ...]:
    """Split all code points into the fewest parts that none of `sets` cuts through."""
    flips: dict[int, int] = {}
    for index, members in enumerate((ALL, *sets)):
        for bound in members:
            flips[bound] = flips.get(bound, 0) ^ 1 << index
    bounds = sorted(flips)
    parts: dict[int, list[int]] = {}
    inside = 0
    for start, end in pairwise(bounds):
        inside ^= flips[start]
        if inside:
            parts.setdefault(inside, []).extend((start, end))
    return tuple(tuple(part) for part in parts.values())
