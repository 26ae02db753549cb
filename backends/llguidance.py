"""The llguidance backend."""

from collections.abc import Sequence
from functools import partial

import llguidance
import numpy as np
from numpy.typing import NDArray

from structured_output.backend import MatcherError
from structured_output.errors import ConstraintError
from structured_output.language.expr import Expr
from structured_output.tokenizer.vocabulary import Vocabulary

from .deep_stack import with_stack_for
from .lark_writer import write_lark
from .native_pool import NativePool
from .token_table import TokenTable

# In a smaller batch, waking the threads costs as much as they save.
_PARALLEL_ROWS = 8

# The defaults let a large grammar compile and then fail while decoding.
_LIMITS = llguidance.LLParserLimits(
    max_items_in_row=1 << 20,
    initial_lexer_fuel=50_000_000,
    step_lexer_fuel=20_000_000,
    step_max_items=50_000_000,
    max_lexer_states=1_000_000,
    max_grammar_size=5_000_000,
    verbose_errors=False,
)


class _Tokenizer:
    """What `TokenizerWrapper` reads. It never encodes, since our grammars force no tokens."""

    bos_token_id = None

    def __init__(self, table: TokenTable) -> None:
        self.tokens = table.tokens
        self.eos_token_id = table.end

    def __call__(self, text: bytes) -> list[int]:
        return []


class LLGuidanceBackend:
    max_unordered = 64  # A rule's 64-bit parameter has a bit for each property.

    def __init__(self, vocabulary: Vocabulary, threads: int) -> None:
        self._pool = NativePool(llguidance.LLExecutor, threads)
        self._table = TokenTable(vocabulary)
        wrapper = llguidance.TokenizerWrapper(_Tokenizer(self._table))
        self._tokenizer = llguidance.LLTokenizer(wrapper)

    def compile(self, language: Expr) -> "_Matcher":
        """Releases the GIL while llguidance works."""
        # With forcing, a mask would depend on how the text before it was split into tokens.
        grammar = '%llguidance {"no_forcing": true}\n' + write_lark(language)
        create = partial(
            llguidance.LLMatcher, self._tokenizer, grammar, log_level=0, limits=_LIMITS
        )
        matcher = with_stack_for(grammar, create)
        if "symbols.len()" in matcher.get_error():
            raise ConstraintError("#: its grammar passes llguidance's 65,000 symbols; simplify it")
        if matcher.is_error():
            raise ConstraintError(f"#: {_reason(matcher).partition(';')[0]}; simplify its patterns")
        return _Matcher(matcher)

    def fill(self, matchers: Sequence["_Matcher"]) -> list[NDArray[np.int32] | MatcherError]:
        raw = [matcher._matcher for matcher in matchers]
        rows = self._table.new_rows(len(raw))
        address, size = rows.ctypes.data, rows.strides[0]
        if len(raw) >= _PARALLEL_ROWS and (executor := self._pool.get()):
            jobs = [(matcher, index) for index, matcher in enumerate(raw)]
            executor.unsafe_compute_mask_ptr(jobs, address, size, len(raw))
        else:
            for index, matcher in enumerate(raw):
                matcher.unsafe_compute_mask_ptr(address + index * size, size)
        return [
            MatcherError(_reason(matcher)) if matcher.is_error() else row
            for matcher, row in zip(raw, self._table.trim(rows), strict=True)
        ]

    def close(self) -> None:
        self._pool.close()


class _Matcher:
    def __init__(self, matcher: llguidance.LLMatcher) -> None:
        self._matcher = matcher

    def consume(self, tokens: Sequence[int]) -> None:
        if tokens:
            self._matcher.consume_tokens(list(tokens))
            self._check()

    def rollback(self, count: int) -> None:
        if count:
            self._matcher.rollback(count)
            # llguidance caches its last mask by the lexer's state and the depth alone. After a
            # rollback it could return that mask for a different text of the same depth. Computing a
            # mask here replaces the cached one.
            self._matcher.compute_bitmask()
            self._check()

    def is_complete(self) -> bool:
        return self._matcher.is_accepting()

    def fork(self) -> "_Matcher":
        return _Matcher(self._matcher.deep_copy())

    def _check(self) -> None:
        if self._matcher.is_error():
            raise MatcherError(_reason(self._matcher))


def _reason(matcher: llguidance.LLMatcher) -> str:
    return "llguidance: " + matcher.get_error().strip().partition("\n")[0][:400]
