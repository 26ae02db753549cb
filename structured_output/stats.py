"""What a manager has done so far."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Stats:
    """Counts since the manager's first constraint. Racing threads may lose a few.

    Attributes:
        masks_served: Constrained rows that were asked for.
        masks_computed: Masks that were not cached, for those rows or for `accept`.
        cache_bytes: What the cached masks take, with their keys.
        cache_evictions: Entries that were dropped from that cache to make room.
        compiles: Constraints that were compiled, or refused while compiling.
        compile_failures: Those that were refused.
        compile_seconds: The time that all the compiles took, each until its grammars were ready.
        max_compile_seconds: The time that the slowest took.
        decode_failures: Grammars that set their `error`.
        undecided_masks: Masks that may have banned a valid token, since the matcher reached a limit
            on its work before it could tell.
    """

    masks_served: int = 0
    masks_computed: int = 0
    cache_bytes: int = 0
    cache_evictions: int = 0
    compiles: int = 0
    compile_failures: int = 0
    compile_seconds: float = 0.0
    max_compile_seconds: float = 0.0
    decode_failures: int = 0
    undecided_masks: int = 0

    @property
    def hit_rate(self) -> float:
        """The share of rows whose masks were cached."""
        return max(1 - self.masks_computed / self.masks_served, 0.0) if self.masks_served else 0.0
