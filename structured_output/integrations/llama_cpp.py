"""Constraints for llama-cpp-python. Nothing here imports torch."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..grammar import Grammar
from .processor import Processor

__all__ = ["ConstraintLogitsProcessor"]


class _Sampling(threading.local):
    #: Inside `Llama.sample`: what the processors have raised. Outside it: `None`.
    errors: list[BaseException] | None = None
    #: For each processor that `Llama.sample` has called: the list to which the token is added.
    sequences: list[list[int]]


_sampling = _Sampling()


class ConstraintLogitsProcessor(Processor):
    """Pass it as `logits_processor=LogitsProcessorList([processor])`, to one call at a time.

    Give the manager the model's own GGUF file as its tokenizer. If the constraint fails while
    decoding, the model's call raises.
    """

    def _prepare(self) -> None:
        #: The token that was sampled after the last call.
        self._sampled: list[int] = []
        _pass_errors_through_sample()

    def replay(self, sequences: Iterable[Iterable[int]] | None = None) -> list[Grammar | None]:
        """A grammar at the end of each sequence, which is a prompt's tokens and then the output's.

        By default the one sequence is that of the model's latest call, which gives only text. It
        satisfies its constraint if its grammar `is_finished` and has no `error`.
        """
        if sequences is None:
            sequences = [[*self._rows.latest[0], *self._sampled]] if self._rows else []
        return self._replay([np.fromiter(ids, int) for ids in sequences])

    def __call__(
        self, input_ids: NDArray[np.intc], scores: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        try:
            penalties = np.zeros((1, len(scores)), np.float32)
            self._add_penalties([input_ids], penalties)
            self._sampled = []
            if _sampling.errors is not None:
                _sampling.sequences.append(self._sampled)
        except BaseException as error:
            self.reset()
            # In place, so that the output ends even where the error is lost.
            scores[:] = -np.inf
            scores[[token for token in self._stops if token < len(scores)] or 0] = 0
            if _sampling.errors is None:
                raise
            _sampling.errors.append(error)
            return scores
        masked: NDArray[np.float32] = scores + penalties[0]
        # Where a logit bias has banned all that the constraint allows, the constraint wins.
        return penalties[0] if np.isneginf(masked.max()) else masked


@cache
def _pass_errors_through_sample() -> None:
    """`Llama.sample` calls processors from C, which drops their exceptions and samples freely.

    So a processor keeps its exception, and `sample` is wrapped to raise it once C has returned.
    That also tells the processor of the last token, after which it is not called again.
    """
    with suppress(ImportError):
        model_class = import_module("llama_cpp").Llama
        sample = model_class.sample

        @wraps(sample)
        def sample_or_raise(*arguments: Any, **options: Any) -> Any:
            outer, errors = _sampling.errors, list[BaseException]()
            _sampling.errors, _sampling.sequences = errors, []
            try:
                token = sample(*arguments, **options)
            finally:
                _sampling.errors = outer
            if errors:
                raise errors[0]
            for sequence in _sampling.sequences:
                sequence.append(token)
            return token

        model_class.sample = sample_or_raise
