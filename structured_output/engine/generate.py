"""One prompt in, one result out."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..answers.result import Result
from ..answers.task import DEFAULT_MAX_TOKENS, Prompt
from ..decoding.reasoning import Reasoning
from ..runtimes.loading import DEFAULT_MODEL
from .blocking import Engine


def generate(
    prompt: Prompt,
    constraint: Any = None,
    *,
    model: Any = DEFAULT_MODEL,
    runtime: str | None = None,
    tokenizer: Any = None,
    device: str | None = None,
    backend: str = "auto",
    max_tokens: int = DEFAULT_MAX_TOKENS,
    temperature: float = 0.0,
    top_p: float = 1.0,
    seed: int | None = None,
    budget: bool | None = None,
    reasoning: Reasoning | None = None,
    bad_words: Iterable[str | Sequence[int]] | None = None,
    source: str | None = None,
    describe: bool = False,
    logprobs: bool = False,
    template_options: Mapping[str, Any] | None = None,
    retries: int = 0,
    calibrate: bool = False,
) -> Result:
    """Generate one output; the arguments are those of `Engine` and `Engine.generate`.

    A request that fails raises its error. A named model is loaded on each call: for many prompts,
    keep an `Engine`.
    """
    with Engine(
        model, runtime=runtime, tokenizer=tokenizer, device=device, backend=backend
    ) as engine:
        return engine.generate(
            prompt,
            constraint,
            max_tokens=max_tokens,
            temperature=temperature,
            top_p=top_p,
            seed=seed,
            budget=budget,
            reasoning=reasoning,
            bad_words=bad_words,
            source=source,
            describe=describe,
            logprobs=logprobs,
            template_options=template_options,
            retries=retries,
            calibrate=calibrate,
        )
