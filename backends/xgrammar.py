"""The xgrammar backend."""

from collections.abc import Sequence

import numpy as np
import xgrammar
from numpy.typing import NDArray

from structured_output.backend import MatcherError, to_ebnf
from structured_output.errors import ConstraintError, summarise
from structured_output.language.expr import Expr
from structured_output.tokenizer.vocabulary import Vocabulary

from .deep_stack import with_stack_for
from .token_table import TokenTable


class XGrammarBackend:
    max_unordered = 5  # Each subset of the optional properties costs a rule.

    def __init__(self, vocabulary: Vocabulary, threads: int) -> None:
        self._table = TokenTable(vocabulary)
        info = xgrammar.TokenizerInfo(self._table.tokens, stop_token_ids=[self._table.end])
        # Compiling every state's mask ahead of time can take minutes; each is made when needed.
        self._compiler = xgrammar.GrammarCompiler(
            info, max_threads=1, cache_enabled=False, enable_dynamic_compilation=True
        )

    def compile(self, language: Expr) -> "_Matcher":
        """Releases the GIL while xgrammar works."""
        grammar = to_ebnf(language)
        try:
            compiled = with_stack_for(grammar, lambda: self._compiler.compile_grammar(grammar))
        except RuntimeError as error:
            raise ConstraintError(f"xgrammar: {summarise(error)}") from None
        return _Matcher(xgrammar.GrammarMatcher(compiled))

    def fill(self, matchers: Sequence["_Matcher"]) -> list[NDArray[np.int32] | MatcherError]:
        # One by one: xgrammar's own batch call measures no faster.
        rows = self._table.new_rows(len(matchers))
        failures = {}
        for index, matcher in enumerate(matchers):
            try:
                matcher._matcher.fill_next_token_bitmask(rows, index)
            except RuntimeError as error:
                failures[index] = MatcherError(f"xgrammar: {summarise(error)}")
        return [failures.get(index, row) for index, row in enumerate(self._table.trim(rows))]

    def close(self) -> None:
        pass


class _Matcher:
    def __init__(self, matcher: xgrammar.GrammarMatcher) -> None:
        self._matcher = matcher

    def consume(self, tokens: Sequence[int]) -> None:
        try:
            accepted = all(map(self._matcher.accept_token, tokens))
        except RuntimeError as error:
            raise MatcherError(f"xgrammar: {summarise(error)}") from None
        if not accepted:
            raise MatcherError("xgrammar rejected a token that it had allowed")

    def rollback(self, count: int) -> None:
        if count:
            self._matcher.rollback(count)

    def is_complete(self) -> bool:
        return self._matcher.is_completed()

    def fork(self) -> "_Matcher":
        return _Matcher(self._matcher.fork())
