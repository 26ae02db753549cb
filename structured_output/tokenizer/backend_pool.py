"""Cheap clones of a Rust tokenizer, lent to one call at a time.

transformers stores a call's truncation and padding in the Rust object before it encodes, so two
calls must not share one. A clone shares the model, which is nearly all of the memory.
"""

import copy
from collections.abc import Callable
from typing import Any

from tokenizers import Tokenizer

_STAGES = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
_MAX_IDLE = 16


def clone(source: Any, copy_stage: Callable[[Any], Any] = lambda stage: stage) -> Any:
    twin = Tokenizer(source.model)
    for name in _STAGES:
        setattr(twin, name, copy_stage(getattr(source, name)))
    added = dict(sorted(source.get_added_tokens_decoder().items()))
    twin.add_tokens(list(added.values()))
    if any(twin.token_to_id(token.content) != index for index, token in added.items()):
        twin = copy.deepcopy(source)  # Its ids depend on the order in which tokens were added.
    twin.encode_special_tokens = source.encode_special_tokens
    return twin


def independent_clone(source: Any) -> Any:
    """A clone that shares nothing that could be changed in place."""

    def copy_stage(stage: Any) -> Any:
        try:
            return copy.deepcopy(stage)
        except Exception:
            return stage  # A stage written in Python cannot be copied.

    return clone(source, copy_stage)


class BackendPool:
    """One version of the vocabulary. Adding tokens makes a new pool, so readers need no lock."""

    def __init__(self, main: Any) -> None:
        self.main = main
        self._idle: list[Any] = []
        self._vocabulary: dict[str, int] | None = None

    @property
    def vocabulary(self) -> dict[str, int]:
        if self._vocabulary is None:
            self._vocabulary = self.main.get_vocab(with_added_tokens=True)
        return self._vocabulary

    def borrow(self) -> Any:
        try:
            backend = self._idle.pop()
        except IndexError:
            return clone(self.main)
        # transformers replaces these on the main object, as when `add_bos_token` is set.
        backend.pre_tokenizer = self.main.pre_tokenizer
        backend.post_processor = self.main.post_processor
        return backend

    def give_back(self, backend: Any) -> None:
        if len(self._idle) < _MAX_IDLE:
            self._idle.append(backend)
