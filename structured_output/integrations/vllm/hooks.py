"""Put our manager and our validation in the place of vLLM's, if its hooks are those we know."""

from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any

from ..serving.hooks import check, made_for
from . import BUDGETS, DRAFTS, REPORT_METHOD, SWITCH, TESTED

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
_DRAFTING = "vllm.v1.worker.gpu.spec_decode"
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
    "vllm.v1.engine.async_llm:AsyncLLM.get_supported_tasks": "",
    "vllm.v1.engine.core_client:AsyncMPClient.call_utility_all_async": "method args",
    "vllm.ray.ray_env:DEFAULT_EXTRA_ENV_VARS": None,
    f"{_PARSER}.is_reasoning_end": "input_ids",
    f"{_PARSER}.is_reasoning_end_streaming": "input_ids delta_ids",
    f"{_PARSER}.implicit_reasoning_end_token_ids": None,
    f"{_PARSER}.reasoning_end_str": None,
    f"{_DRAFTING}.speculator_config:register_speculative_method": "name config_cls",
    f"{_REQUEST}.grammar": None,
    f"{_REQUEST}.reasoner": None,
    f"{_REQUEST}.reasoning_ended": None,
    f"{_REQUEST}.reasoning_parser_kwargs": None,
}


def install() -> None:
    """It may be called again. Raises `StructuredOutputError`, and then has changed nothing."""
    with made_for("vLLM", TESTED, f"unset {SWITCH}"):
        if resolve_name(_MANAGER).__module__.startswith(__package__):
            return
        check(_HOOKS)
        methods = (name for name, value in vars(resolve_name(_MANAGER)).items() if callable(value))
        if unknown := [name for name in methods if name[0] != "_" and name not in _CALLS]:
            raise TypeError(f"its manager has a new method, {unknown[0]}")
    from vllm import envs
    from vllm.logger import init_logger
    from vllm.ray import ray_env
    from vllm.sampling_params import SamplingParams
    from vllm.v1.engine import core
    from vllm.v1.engine.async_llm import AsyncLLM
    from vllm.v1.worker.gpu.spec_decode.speculator_config import register_speculative_method

    from .front_end import starting_up
    from .manager import VllmManager
    from .validation import validator

    core.StructuredOutputManager = VllmManager
    setattr(core.EngineCore, REPORT_METHOD, _take_report)
    AsyncLLM.get_supported_tasks = starting_up(AsyncLLM.get_supported_tasks)
    SamplingParams._validate_structured_outputs = validator(
        SamplingParams._validate_structured_outputs
    )
    register_speculative_method(DRAFTS, f"{__package__}.speculative_config.Config")
    # Ray starts engine processes with only the variables that vLLM lists.
    ray_env.DEFAULT_EXTRA_ENV_VARS.update((SWITCH, BUDGETS))
    logger = init_logger("vllm.structured_output")
    logger.info("structured-output %s replaces vLLM's manager", version("structured-output"))
    if not version("vllm").startswith(f"{TESTED}."):
        logger.warning("its hooks match, but it has only been tested with vLLM %s", TESTED)
    if envs.VLLM_USE_RUST_FRONTEND:
        logger.warning(
            "The Rust front end does not export the metrics of structured-output. Its tools' "
            'arguments are constrained only with "strict": true or --tool-strict-level parameter.'
        )


def _take_report(engine_core: Any) -> Any:
    return engine_core.structured_output_manager.take_report()
