"""Put our manager and our validation in the place of vLLM's, if its hooks are those we know."""

import inspect
from importlib import import_module
from importlib.metadata import version
from typing import Any

from ...errors import StructuredOutputError, summarise
from . import SWITCH

TESTED = "0.35"

_MANAGER = "vllm.v1.engine.core:StructuredOutputManager"
_CALLS = {
    "__init__": "vllm_config",
    "grammar_init": "request",
    "grammar_bitmask": "requests structured_output_request_ids scheduled_spec_decode_tokens",
    "accept_tokens": "request new_token_ids",
    "trim_spec_tokens": "request spec_tokens",
    "clear_backend": "",
}
_PARSER = "vllm.reasoning:ReasoningParser"
_REQUEST = "vllm.v1.structured_output.request:StructuredOutputRequest"
#: All that the plugin relies on, with the parameters of each method.
_HOOKS: dict[str, str | None] = {
    **{f"{_MANAGER}.{name}": parameters for name, parameters in _CALLS.items()},
    "vllm.sampling_params:SamplingParams._validate_structured_outputs": (
        "model_config structured_outputs_config tokenizer"
    ),
    "vllm.sampling_params:SamplingParams.all_stop_token_ids": None,
    "vllm.sampling_params:StructuredOutputsParams._backend": None,
    "vllm.exceptions:VLLMValidationError": None,
    "vllm.tokenizers:cached_tokenizer_from_config": None,
    "vllm.v1.token_buffer:TokenIdsView": None,
    f"{_PARSER}.is_reasoning_end": "input_ids",
    f"{_PARSER}.is_reasoning_end_streaming": "input_ids delta_ids",
    f"{_PARSER}.find_reasoning_end": "token_ids",
    f"{_PARSER}.implicit_reasoning_end_token_ids": None,
    f"{_PARSER}.reasoning_end_str": None,
    f"{_REQUEST}.grammar": None,
    f"{_REQUEST}.reasoning_ended": None,
    f"{_REQUEST}.reasoning_parser_kwargs": None,
}


def install() -> None:
    """It may be called again. Raises `StructuredOutputError`, and then has changed nothing."""
    try:
        if _find(_MANAGER).__module__.startswith(__package__):
            return
        _check()
    except (ImportError, AttributeError, TypeError) as error:
        raise StructuredOutputError(
            f"structured-output cannot run inside vLLM {version('vllm')}: {summarise(error)}. "
            f"It is made for vLLM {TESTED}; install that, or unset {SWITCH}"
        ) from error
    from vllm.logger import init_logger
    from vllm.sampling_params import SamplingParams
    from vllm.v1.engine import core

    from .manager import VllmManager
    from .validation import validator

    core.StructuredOutputManager = VllmManager
    SamplingParams._validate_structured_outputs = validator(
        SamplingParams._validate_structured_outputs
    )
    logger = init_logger("vllm.structured_output")
    logger.info("structured-output %s replaces vLLM's manager", version("structured-output"))
    if not version("vllm").startswith(f"{TESTED}."):
        logger.warning("its hooks match, but it has only been tested with vLLM %s", TESTED)


def _check() -> None:
    for path, wanted in _HOOKS.items():
        found = _find(path)
        if wanted is not None and list(inspect.signature(found).parameters)[1:] != wanted.split():
            raise TypeError(f"{path} now takes {inspect.signature(found)}")
    methods = (name for name, value in vars(_find(_MANAGER)).items() if callable(value))
    if unknown := [name for name in methods if name[0] != "_" and name not in _CALLS]:
        raise TypeError(f"its manager has a new method, {unknown[0]}")


def _find(path: str) -> Any:
    module, _, names = path.partition(":")
    found: Any = import_module(module)
    for name in names.split("."):
        found = getattr(found, name)
    return found
