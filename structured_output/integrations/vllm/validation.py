"""Refuse a constraint in vLLM's front end, where that makes an HTTP 400."""

import threading
from collections.abc import Callable
from typing import Any

from vllm.exceptions import VLLMValidationError
from vllm.logger import init_logger

from ...errors import StructuredOutputError, UnsupportedError
from ...manager import StructuredOutputManager
from .settings import constraint_of, is_ours, manager_config

_Validate = Callable[[Any, Any, Any, Any], None]
_MAX_MODELS = 4

_logger = init_logger("vllm.structured_output")


def validator(stock: _Validate) -> _Validate:
    """vLLM's own validation sets `_backend`, which is how the engine knows a bypass."""
    managers: dict[tuple[int, str], StructuredOutputManager] = {}
    lock = threading.Lock()

    def manager_for(model: Any, settings: Any, tokenizer: Any) -> StructuredOutputManager:
        key = id(tokenizer), settings.backend  # The manager keeps the tokenizer alive.
        with lock:
            if key not in managers:
                if len(managers) == _MAX_MODELS:
                    del managers[next(iter(managers))]
                config = manager_config(
                    model, settings, tokenizer, synchronous=True, mask_cache_bytes=0
                )
                managers[key] = StructuredOutputManager(config)
            return managers[key]

    def validate(
        self: Any, model_config: Any, structured_outputs_config: Any, tokenizer: Any
    ) -> None:
        parameters, settings = self.structured_outputs, structured_outputs_config
        if parameters is None or settings is None or not is_ours(model_config, settings, tokenizer):
            stock(self, model_config, settings, tokenizer)
            return
        try:
            manager = manager_for(model_config, settings, tokenizer)
            # The stop tokens are not known yet, and do not bear on a refusal.
            manager.grammar_init(constraint_of(parameters, settings), stop_token_ids=[0]).result()
        except UnsupportedError as error:
            if parameters.regex is not None or parameters.grammar is not None:
                raise VLLMValidationError(str(error)) from None
            try:
                stock(self, model_config, settings, tokenizer)
            except Exception:
                raise VLLMValidationError(str(error)) from None
            _logger.warning_once("Syntax that only vLLM's own manager reads is left to it")
            return
        except StructuredOutputError as error:
            raise VLLMValidationError(str(error)) from None
        parameters._backend = None

    return validate
