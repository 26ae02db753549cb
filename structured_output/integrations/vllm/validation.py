"""Stand in for the validation of a constraint in vLLM's front end."""

import threading
from collections.abc import Callable
from typing import Any

from vllm.exceptions import VLLMValidationError

from ...errors import StructuredOutputError
from ...manager import StructuredOutputManager
from .front_end import is_serving
from .settings import constraint_of, is_ours, manager_config, may_bypass

Validate = Callable[[Any, Any, Any, Any], None]
_MAX_MODELS = 4


def validator(stock: Validate) -> Validate:
    """A server compiles nothing here, as that would hold up its event loop: the engine refuses the
    request instead, which is an HTTP 400 too. Offline, a refusal is raised from the call."""
    managers: dict[int, StructuredOutputManager] = {}
    lock = threading.Lock()

    def manager_for(model: Any, tokenizer: Any) -> StructuredOutputManager:
        key = id(tokenizer)  # The manager keeps the tokenizer alive.
        with lock:
            if key not in managers:
                if len(managers) == _MAX_MODELS:
                    del managers[next(iter(managers))]
                config = manager_config(model, tokenizer, synchronous=True, mask_cache_bytes=0)
                managers[key] = StructuredOutputManager(config)
            return managers[key]

    def validate(
        self: Any, model_config: Any, structured_outputs_config: Any, tokenizer: Any
    ) -> None:
        parameters, settings = self.structured_outputs, structured_outputs_config
        if parameters is None or settings is None or not is_ours(model_config, settings, tokenizer):
            stock(self, model_config, settings, tokenizer)
        elif not is_serving():
            try:
                manager = manager_for(model_config, tokenizer)
                constraint = constraint_of(parameters, settings)
                # The stop tokens are not known yet, and do not bear on a refusal.
                manager.grammar_init(constraint, stop_token_ids=[0]).result()
            except StructuredOutputError as error:
                if not may_bypass(parameters, error):
                    raise VLLMValidationError(str(error)) from None
                stock(self, model_config, settings, tokenizer)

    validate.__wrapped__ = stock  # type: ignore[attr-defined]
    return validate
