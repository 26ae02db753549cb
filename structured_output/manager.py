"""The manager: a lazy tokenizer, shared compiles, and the bitmask of a batch."""

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ._resources import Resources
from ._util import checks
from .compile.compiled import Compiled
from .config import ManagerConfig
from .constraint import Constraint
from .decoding.admission import Options, may_search
from .decoding.bad_words import read_bad_words
from .decoding.batch import MaskBatch
from .decoding.reasoning import Reasoning
from .errors import ConstraintError, TokenizerError, UsageError
from .grammar import Drafts, Grammar, batch_of, grammar_for
from .kernels.apply import warm_up_kernel
from .kernels.buffers import Buffers
from .stats import Stats
from .tokenizer import load_tokenizer


class StructuredOutputManager:
    """Turns constraints into grammars, and grammars into bitmasks. Any thread may call it.

    It costs nothing until the first `grammar_init` or `warm_up`.
    """

    def __init__(self, config: ManagerConfig) -> None:
        if not isinstance(config, ManagerConfig):
            raise UsageError(f"expected a ManagerConfig, not {type(config).__name__}")
        self._config = config
        self._lock = threading.RLock()
        self._tokenizer: Any = None
        self._resources: Resources | None = None
        self._closed = False
        self._buffers = Buffers()

    @property
    def tokenizer(self) -> Any:
        """The thread-safe tokenizer, loaded on first use. Raises `TokenizerError`."""
        if self._tokenizer is None:
            if self._config.skip_tokenizer_init:
                raise TokenizerError(
                    "constraints need a tokenizer, but skip_tokenizer_init=True; set it to False"
                )
            with self._lock:
                if self._tokenizer is None:
                    self._tokenizer = load_tokenizer(self._config.tokenizer)
        return self._tokenizer

    def grammar_init(
        self,
        constraint: Constraint | None,
        *,
        max_tokens: int | None = None,
        stop_token_ids: Sequence[int] | None = None,
        reasoning: Reasoning | None = None,
        prompt_token_ids: Iterable[int] | None = (),
        bad_words: Iterable[str | Sequence[int]] | None = None,
    ) -> Future[Grammar]:
        """Start to compile `constraint` for one request.

        A tokenizer that cannot be used raises `TokenizerError` here. A constraint that cannot be
        enforced, or not within `max_tokens`, puts a `ConstraintError` in the future.

        Args:
            constraint: `None` leaves the text free, for the sake of `reasoning` or `bad_words`.
            max_tokens: The output is made to end within this many tokens, its stop token included.
            stop_token_ids: Replaces the manager's.
            reasoning: The constraint starts only after its marker.
            prompt_token_ids: Tells whether that marker has already come. Drafts copy from it.
            bad_words: Texts, or lists of token ids, that the output must not hold.
        """
        is_free = constraint is None and (reasoning is not None or bad_words is not None)
        if not (isinstance(constraint, Constraint) or is_free):
            raise ConstraintError(f"expected a Constraint, not {type(constraint).__name__}")
        if not isinstance(reasoning, Reasoning | None):
            raise UsageError(f"reasoning must be a Reasoning, not {type(reasoning).__name__}")
        if max_tokens is not None:
            max_tokens = checks.integer("max_tokens", max_tokens, 1)
        resources = self._start()
        if stop_token_ids is not None:
            stop_token_ids = checks.token_ids("stop_token_ids", stop_token_ids)
        options = Options(
            resources.stops(stop_token_ids or resources.stop_ids),
            max_tokens,
            reasoning,
            () if prompt_token_ids is None else checks.token_list(prompt_token_ids),
            None if bad_words is None else read_bad_words(bad_words, resources.vocabulary),
            constraint,
        )
        request: Future[Grammar] = Future()

        def deliver(outcome: Compiled | Future[Compiled]) -> None:
            if not request.set_running_or_notify_cancel():
                return
            try:
                compiled = outcome if isinstance(outcome, Compiled) else outcome.result()
                start = partial(grammar_for, compiled, options)
                if may_search(compiled, options):
                    resources.compiler.run_limited(start, request)
                else:
                    request.set_result(start())
            except Exception as error:
                request.set_exception(error)

        outcome = resources.free if constraint is None else resources.compiler.submit(constraint)
        if isinstance(outcome, Compiled):
            deliver(outcome)
        else:
            outcome.add_done_callback(deliver)
            if self._config.synchronous:
                wait([request])
        return request

    def grammar_bitmask(
        self,
        grammars: Sequence[Grammar | None],
        draft_tokens: Drafts | None = None,
    ) -> NDArray[np.int32]:
        """The allowed tokens of each grammar: bit `t & 31` of word `t >> 5` allows token `t`.

        `None` gives a free row. With drafts, each grammar gets `1 + longest draft` rows. The array
        belongs to the calling thread, and holds until that thread calls again.
        """
        return self._batch(grammars, draft_tokens, background=False).bitmask()

    def masks(
        self, grammars: Sequence[Grammar | None], draft_tokens: Drafts | None = None
    ) -> MaskBatch:
        """Start the masks of a batch, to be collected after the forward pass."""
        return self._batch(grammars, draft_tokens, background=True)

    def drafts(self, grammars: Sequence[Grammar | None], limit: int) -> list[list[int]]:
        """Each grammar's `draft(limit)`, as `masks` takes them. `None` gets an empty one."""
        for index, grammar in enumerate(grammars):
            if not isinstance(grammar, Grammar | None):
                raise UsageError(f"grammars[{index}] is not a Grammar, or None")
        return [grammar.draft(limit) if grammar else [] for grammar in grammars]

    def stats(self) -> Stats:
        """The hit rate and size of the mask cache, compile times, and failures."""
        return resources.stats() if (resources := self._resources) else Stats()

    def warm_up(self, constraints: Iterable[Constraint] = ()) -> None:
        """Load the tokenizer and the backend, and compile `constraints`, before requests come.

        In a process that already uses CUDA, it also compiles the kernel that applies masks.
        """
        warm_up_kernel(self._start().vocabulary.size)
        for future in [self.grammar_init(constraint) for constraint in constraints]:
            future.result()

    def close(self) -> None:
        """Fail the compiles under way, stop every thread, free all masks. It may be repeated."""
        with self._lock:
            self._closed = True
            resources, self._resources = self._resources, None
        if resources:
            resources.close()
        self._buffers.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> Resources:
        resources = self._resources
        if resources is None:
            with self._lock:
                if self._closed:
                    raise UsageError("the manager is closed")
                resources = self._resources = self._resources or Resources(
                    self._config, self.tokenizer
                )
        return resources

    def _batch(
        self, grammars: Sequence[Grammar | None], drafts: Drafts | None, background: bool
    ) -> MaskBatch:
        if self._closed:
            raise UsageError("the manager is closed")
        # With `vocab_size` set, a batch of free rows needs no tokenizer.
        if self._config.vocab_size is None and self._config.skip_tokenizer_init:
            raise TokenizerError("with skip_tokenizer_init=True, a bitmask needs vocab_size")
        words = ((self._config.vocab_size or self._start().vocabulary.size) + 31) // 32
        resources = self._resources
        batch = batch_of(grammars, drafts, resources.cache if resources else None)
        # Cached masks cost less than a hand-over to another thread.
        if background and batch.has_misses and resources and resources.mask_pool:
            resources.mask_pool.submit(batch.compute)
        return MaskBatch(batch, self._buffers, words)
