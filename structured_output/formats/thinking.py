"""The markers with which families of models open and close their thinking."""

from typing import Any

_FINAL = "<|end|><|start|>assistant<|channel|>final"
_K3_END = "<|close|>think<|sep|><|open|>response<|sep|>"
_THINK: dict[str, Any] = {"start": "<think>", "end": "</think>", "blank_line": True}
#: The fields of a `Reasoning`, by family.
PRESETS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(
        ["deepseek", "ernie", "glm", "granite-3.3", "granite-4", "olmo", "qwen"], _THINK
    ),
    "cohere": {"start": "<|START_THINKING|>", "end": "<|END_THINKING|>"},
    "gemma": {"start": "<|channel>", "end": "<channel|>", "optional": True},
    "gpt-oss": {
        "start": "<|channel|>analysis",
        "end": f"{_FINAL}<|message|>",
        "other_ends": tuple(
            f"{_FINAL}{kind}json<|message|>" for kind in (" <|constrain|>", "<|constrain|>", " ")
        ),
    },
    # The tool format "openai" writes the next message's channel itself.
    "gpt-oss-tools": {
        "start": "<|channel|>analysis<|message|>",
        "end": "<|end|><|start|>assistant",
        "optional": True,
    },
    "granite": {
        "start": "Here is my thought process:",
        "end": "Here is my response:",
        "other_ends": ("Here's my response:", "</think>"),
        "blank_line": True,
    },
    "kimi": _THINK | {"other_ends": (_K3_END,)},
    "kimi-k3": {"start": "<|open|>think<|sep|>", "end": _K3_END},
    "minimax": _THINK | {"other_ends": ("</mm:think>",)},
    "minimax-m3": _THINK | {"start": "<mm:think>", "end": "</mm:think>"},
    "mistral": {"start": "[THINK]", "end": "[/THINK]"},
    "seed-oss": {"start": "<seed:think>", "end": "</seed:think>"},
}
