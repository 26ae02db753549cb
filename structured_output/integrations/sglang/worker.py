"""SGLang's n-gram worker, with the grammar's drafts for the requests that have one."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from sglang.srt.distributed import get_tp_group
from sglang.srt.speculative.ngram_worker import NGRAMWorker

from .grammar import GrammarObject

_FILLER = 0


class Worker(NGRAMWorker):  # type: ignore[misc]
    """All requests share the n-gram corpus, so one with a constraint neither reads nor feeds it."""

    def _prepare_draft_tokens(self, batch: Any) -> tuple[Any, Any]:
        """For each request: a tree of tokens from its last one, and each node's ancestors."""
        tokens, ancestors = super()._prepare_draft_tokens(batch)
        rows = [row for row, request in enumerate(batch.reqs) if _is_constrained(request)]
        if not rows:
            return tokens, ancestors
        group, size = get_tp_group(), self.draft_token_num
        # SGLang holds back a batch with a grammar until that has accepted the last step's tokens.
        grammars = (batch.reqs[row].grammar for row in rows)
        drafts = [grammar.draft(size - 1) for grammar in grammars] if group.is_first_rank else None
        # The ranks of one model must all feed the same tokens.
        drafts = group.broadcast_object(drafts)
        tokens, ancestors = tokens.reshape(-1, size), ancestors.reshape(-1, size, size)
        tokens[rows, 1:] = [draft + [_FILLER] * (size - 1 - len(draft)) for draft in drafts]
        ancestors[rows] = np.tri(size, dtype=ancestors.dtype)
        return tokens.ravel(), ancestors.ravel()

    def insert_prompt_tails(self, batch: Any) -> None:
        free = [request for request in batch.reqs if not _is_constrained(request)]
        super().insert_prompt_tails(SimpleNamespace(reqs=free, chunked_req=batch.chunked_req))

    def _update_ngram_corpus(self, batch: Any) -> None:
        """The stock method finds each request's latest tokens by its row, so the rows stay."""
        nothing = SimpleNamespace(origin_input_ids_unpadded=[], output_ids=[])
        requests = [nothing if _is_constrained(request) else request for request in batch.reqs]
        counts = zip(requests, self.prev_accept_lens, strict=True)
        self.prev_accept_lens: list[int] = [0 if each is nothing else n for each, n in counts]
        super()._update_ngram_corpus(SimpleNamespace(reqs=requests))


def _is_constrained(request: Any) -> bool:
    return isinstance(request.grammar, GrammarObject)
