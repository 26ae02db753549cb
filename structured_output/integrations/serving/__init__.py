"""What the plugins for vLLM and SGLang share. Importing it loads neither of them."""

import os

from ...errors import UsageError

__all__: list[str] = []


def is_on(variable: str) -> bool:
    return switch(variable, os.environ.get(variable, ""))


def switch(name: str, value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("", "0", "false", "1", "true"):
        raise UsageError(f"{name} is {value!r}; set it to 1 or 0")
    return word in ("1", "true")
