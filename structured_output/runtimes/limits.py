"""How much of the machine a model may use."""

from typing import NamedTuple

#: Unless it is set, the cache may grow to so many tokens, or to a longer context.
_CACHE_TOKENS = 32_768


class Limits(NamedTuple):
    max_batch_size: int
    cache_tokens: int | None
    threads: int | None

    def cache(self, context: int | None) -> int:
        return self.cache_tokens or max(context or 0, _CACHE_TOKENS)

    def context(self, own: int | None) -> int:
        return min(own or self.cache(own), self.cache(own))

    def sequences(self, can_share: bool) -> int:
        """For running requests, kept ones and forks. Those are cheap only if they share tokens."""
        return 2 * self.max_batch_size + (96 if can_share else 4)
