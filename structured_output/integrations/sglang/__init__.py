"""The SGLang plugin. SGLang calls `register` in each of its processes."""

from typing import Any

__all__: list[str] = []

NAME, BUDGETS = "structured_output", "STRUCTURED_OUTPUT_SGLANG_BUDGETS"


def register() -> None:
    """SGLang only logs an error from here. So the checks wait until the backend is chosen."""
    from sglang.srt.constrained.base_grammar_backend import register_grammar_backend
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType
    from sglang.srt.server_args import add_grammar_backend_choices

    add_grammar_backend_choices([NAME])
    register_grammar_backend(NAME, _create_backend)
    target = "sglang.srt.managers.tokenizer_manager.TokenizerManager.config_value"
    HookRegistry.register(target, _as_xgrammar, HookType.AFTER)


def _create_backend(*arguments: Any) -> Any:
    from .hooks import create_backend

    return create_backend(*arguments)


def _as_xgrammar(value: Any, _: Any, name: str) -> Any:
    """The chat route makes tags for tools that are not strict only for a backend of that name."""
    return "xgrammar" if name == "grammar_backend" and value == NAME else value
