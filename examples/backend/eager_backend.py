"""A third-party backend: xgrammar again, but with its masks worked out while it compiles."""

import numpy as np
import xgrammar

from structured_output.backend import MatcherError, to_ebnf


class EagerBackend:
    max_unordered = 3

    def __init__(self, vocabulary, threads):
        # Stop tokens are the manager's business, so xgrammar gets one past the vocabulary.
        self.words, end = vocabulary.words, 32 * vocabulary.words
        tokens = [*vocabulary.tokens, *[b""] * (end + 1 - len(vocabulary.tokens))]
        info = xgrammar.TokenizerInfo(tokens, stop_token_ids=[end])
        self.compiler = xgrammar.GrammarCompiler(info, max_threads=threads, cache_enabled=False)

    def compile(self, language):
        return Matcher(xgrammar.GrammarMatcher(self.compiler.compile_grammar(to_ebnf(language))))

    def fill(self, matchers):
        rows = np.zeros((len(matchers), self.words + 1), np.int32)
        for index, matcher in enumerate(matchers):
            matcher.inner.fill_next_token_bitmask(rows, index)
        return list(rows[:, : self.words])

    def close(self):
        pass


class Matcher:
    def __init__(self, inner):
        self.inner = inner

    def consume(self, tokens):
        if not all(map(self.inner.accept_token, tokens)):
            raise MatcherError("a token that was allowed has been rejected")

    def rollback(self, count):
        self.inner.rollback(count)

    def is_complete(self):
        return self.inner.is_completed()

    def fork(self):
        return Matcher(self.inner.fork())
