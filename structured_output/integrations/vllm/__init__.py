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
    return switch(variable, os.environ.get(variable, ""))


def switch(name: str, value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("", "0", "false", "1", "true"):
        raise UsageError(f"{name} is {value!r}; set it to 1 or 0")
    return word in ("1", "true")
