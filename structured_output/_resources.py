"""All that a manager's first constrained request brings into being."""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from ._util.cpus import usable_cpus
from ._util.pool import Pool
from .chat.study import check_the_fallback
from .compile.builder import Builder
from .compile.compiled import Compiled
from .compile.compiler import Compiler
from .config import ManagerConfig
from .decoding.admission import Stops
from .decoding.drafting.habits import Habits
from .matcher import native
from .matcher.programs import free_program
from .stats import Stats
from .tokenizer.stop_tokens import default_stop_ids
from .tokenizer.vocabulary import hold_vocabulary

_MAX_STOP_SETS = 64


class Resources:
    """If making one fails, nothing is left behind."""

    def __init__(self, config: ManagerConfig, tokenizer: Any) -> None:
        cpus = config.max_workers or min(usable_cpus(), 8)
        with ExitStack() as stack:
            vocabulary = stack.enter_context(hold_vocabulary(tokenizer, config.vocab_size))
            cache = native.MaskCache(min(config.mask_cache_bytes, 1 << 62))
            stack.callback(cache.close)
            check = partial(check_the_fallback, tokenizer)
            builder = Builder(vocabulary, config.backend, 1 if config.synchronous else cpus, check)
            # Two threads at least, so that one compile that stalls leaves room for the others.
            workers = None if config.synchronous else config.max_workers or max(cpus, 2)
            compiler = Compiler(
                builder,
                workers=workers,
                timeout=config.compile_timeout,
                max_cached=config.max_cached_constraints,
                activity=lambda: cache.served,
            )
            self.compiler = stack.enter_context(closing(compiler))
            self.mask_pool = stack.enter_context(closing(Pool(cpus))) if workers else None
            self.stop_ids = tuple(config.stop_token_ids or default_stop_ids(tokenizer))
            self._stack = stack.pop_all()
        self.vocabulary, self.cache = vocabulary, cache
        #: For a request with no constraint.
        self.free = Compiled(free_program())
        habits = Habits(vocabulary)
        self._stack.callback(habits.endings.clear)

        @lru_cache(_MAX_STOP_SETS)
        def stops(ids: tuple[int, ...]) -> Stops:
            context = native.Context(builder.native_vocabulary, cache, vocabulary.stop_ids(ids))
            return Stops(ids, vocabulary, context, habits)

        self.stops = stops

    def stats(self) -> Stats:
        return replace(
            self.compiler.stats,
            masks_served=self.cache.served,
            masks_computed=self.cache.computed,
            cache_bytes=self.cache.bytes,
            cache_evictions=self.cache.evictions,
            decode_failures=self.cache.failures,
            undecided_masks=self.cache.undecided,
        )

    def close(self) -> None:
        self._stack.close()
