"""The SGLang plugin. SGLang calls `register` in each of its processes."""

from collections.abc import Callable
from functools import partial
from typing import Any

__all__: list[str] = []

NAME, BUDGETS = "structured_output", "STRUCTURED_OUTPUT_SGLANG_BUDGETS"
_CHAT = "sglang.srt.entrypoints.openai.serving_chat.OpenAIServingChat"
_PROTOCOL = "sglang.srt.entrypoints.openai.protocol"
#: The methods that functions of the module `tools` stand around.
_TOOL_HOOKS = {
    f"{_CHAT}.__init__": "start",
    f"{_CHAT}._effective_tools": "effective_tools",
    f"{_CHAT}._process_messages": "process_messages",
    f"{_PROTOCOL}.ChatCompletionRequest.to_sampling_params": "chat_sampling",
}


def register() -> None:
    """SGLang only logs an error from here. So the checks wait until the backend is chosen."""
    from sglang.srt.constrained.base_grammar_backend import register_grammar_backend
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType
    from sglang.srt.server_args import add_grammar_backend_choices

    from .algorithm import register_algorithm

    add_grammar_backend_choices([NAME])
    register_grammar_backend(NAME, _create_backend)
    target = "sglang.srt.managers.tokenizer_manager.TokenizerManager.config_value"
    HookRegistry.register(target, _as_xgrammar, HookType.AFTER)
    for target, name in _TOOL_HOOKS.items():
        HookRegistry.register(target, partial(_around, name), HookType.AROUND)
    register_algorithm()


def _around(name: str, original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    from sglang.srt.runtime_context import get_context

    if get_context().config_leaf("grammar_backend") != NAME:
        return original(*arguments, **options)
    from . import tools

    return getattr(tools, name)(original, *arguments, **options)


def _create_backend(*arguments: Any) -> Any:
    from .hooks import create_backend

    return create_backend(*arguments)


def _as_xgrammar(value: Any, _: Any, name: str) -> Any:
    """The chat route makes tags for tools that are not strict only for a backend of that name."""
    return "xgrammar" if name == "grammar_backend" and value == NAME else value
