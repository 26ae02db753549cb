"""The speculative method `structured_output`. Every process of vLLM imports this module."""

from typing import Any

from vllm.v1.worker.gpu.spec_decode.ngram.config import NgramSpeculatorConfig

_USUAL_WIDTH = 8


class Config(NgramSpeculatorConfig):  # type: ignore[misc]
    speculator_class = f"{__package__}.speculator.Speculator"

    @classmethod
    def configure(cls, spec: Any) -> None:
        if spec.num_speculative_tokens is None:
            spec.num_speculative_tokens = _USUAL_WIDTH
        super().configure(spec)
