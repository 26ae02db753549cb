"""The vLLM plugin. vLLM calls `register` in each of its processes."""

import os

from ...errors import UsageError

__all__: list[str] = []

SWITCH, BUDGETS = "STRUCTURED_OUTPUT_VLLM", "STRUCTURED_OUTPUT_VLLM_BUDGETS"


def register() -> None:
    if is_on(SWITCH):
        from .hooks import install

        is_on(BUDGETS)
        install()


def is_on(variable: str) -> bool:
    value = os.environ.get(variable, "").strip().lower()
    if value not in ("", "0", "false", "1", "true"):
        raise UsageError(f"{variable} is {value!r}; set it to 1 or 0")
    return value in ("1", "true")
