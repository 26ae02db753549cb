"""Make the backend in SGLang's scheduler, if its hooks are those we know."""

import logging
from functools import cache
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any

from ..serving.hooks import check, made_for
from . import NAME

TESTED = "1.0"

_MANAGER = "sglang.srt.constrained.grammar_manager:GrammarManager"
_CHAT = "sglang.srt.entrypoints.openai.serving_chat:OpenAIServingChat"
_BASE = "sglang.srt.constrained.base_grammar_backend"
#: All that the plugin relies on, with the parameters of each function.
_HOOKS: dict[str, str | None] = {
    f"{_MANAGER}.process_req_with_grammar": "req",
    f"{_BASE}:BaseGrammarBackend.get_cached_or_future_value": "key require_reasoning",
    f"{_BASE}:BaseGrammarBackend.set_cache": "key value",
    f"{_BASE}:BaseGrammarObject.accept_token": "token",
    f"{_BASE}:BaseGrammarObject.rollback": "k",
    f"{_BASE}:BaseGrammarObject.allocate_vocab_mask": "vocab_size batch_size device",
    f"{_BASE}:BaseGrammarObject.fill_vocab_mask": "vocab_mask idx",
    f"{_BASE}:BaseGrammarObject.fill_vocab_mask_batched": "entries vocab_mask",
    f"{_BASE}:BaseGrammarObject.apply_vocab_mask": "logits vocab_mask",
    f"{_BASE}:InvalidGrammarObject": None,
    f"{_CHAT}._effective_tools": "request",
    f"{_CHAT}._process_messages": "request is_multimodal output_constrained",
    "sglang.srt.managers.tokenizer_manager:TokenizerManager.config_value": "name",
    "sglang.srt.parser.reasoning_parser:BaseReasoningFormatDetector.get_answer_frame": "",
    "sglang.srt.runtime_context:get_serving": "",
    "sglang.srt.sampling.sampling_params:get_request_reasoning_in_grammar": "custom_params",
}


def create_backend(server_args: Any, tokenizer: Any, vocab_size: int, eos_ids: Any) -> Any:
    """An error from here stops the server at start-up."""
    with made_for("SGLang", TESTED, "choose another --grammar-backend"):
        check(_HOOKS)
        from .backend import Backend
    _show_requests_to(Backend)
    backend = Backend(tokenizer, vocab_size)
    logger = logging.getLogger(f"sglang.{NAME}")
    logger.info("structured-output %s is the grammar backend", version("structured-output"))
    if not version("sglang").startswith(f"{TESTED}."):
        logger.warning("its hooks match, but it has only been tested with SGLang %s", TESTED)
    return backend


@cache
def _show_requests_to(backend_class: type[Any]) -> None:
    """A backend is told only a constraint's text, but budgets and stop tokens need the request."""
    manager_class = resolve_name(_MANAGER)
    process = manager_class.process_req_with_grammar

    def process_req_with_grammar(self: Any, req: Any) -> Any:
        if not isinstance(self.grammar_backend, backend_class):
            return process(self, req)
        with self.grammar_backend.admitting(req):
            return process(self, req)

    manager_class.process_req_with_grammar = process_req_with_grammar
