"""How a model marks its thinking, and how long it may think."""

from dataclasses import KW_ONLY, dataclass

from .._util import checks
from ..errors import UsageError

MAX_MARKER_BYTES = 200

_THINK = "<think>", "</think>"
_PRESETS = {
    **dict.fromkeys(["deepseek", "ernie", "glm", "kimi", "minimax", "olmo", "qwen"], _THINK),
    "cohere": ("<|START_THINKING|>", "<|END_THINKING|>"),
    "gemma": ("<|channel>", "<channel|>"),
    "gpt-oss": ("<|channel|>analysis", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    "granite": ("Here is my thought process:", "Here is my response:"),
    "mistral": ("[THINK]", "[/THINK]"),
    "seed-oss": ("<seed:think>", "</seed:think>"),
}


@dataclass(frozen=True)
class Reasoning:
    """Lets a model write freely up to a marker. The constraint holds from right after it.

    Attributes:
        end: The marker. The name of a control token in it stands for that token.
        start: What opens the thinking. It is only looked for in the prompt, after an `end`.
        max_tokens: After this many tokens of thought, the marker is forced.
    """

    end: str = "</think>"
    _: KW_ONLY
    start: str | None = "<think>"
    max_tokens: int | None = None

    def __post_init__(self) -> None:
        for name in ("end", "start") if self.start is not None else ("end",):
            marker = getattr(self, name)
            size = len(marker.encode(errors="ignore")) if isinstance(marker, str) else 0
            if not 0 < size <= MAX_MARKER_BYTES or size != len(marker.encode(errors="replace")):
                raise UsageError(
                    f"{name} must be a text of 1 to {MAX_MARKER_BYTES} bytes, not {marker!r:.80}"
                )
        if self.max_tokens is not None:
            checks.integer("max_tokens", self.max_tokens, 0)

    @classmethod
    def preset(cls, family: str, *, max_tokens: int | None = None) -> "Reasoning":
        """The markers of a family of models, such as `qwen`, `deepseek` or `gpt-oss`."""
        if not isinstance(family, str) or family not in _PRESETS:
            raise UsageError(
                f"unknown reasoning family {family!r}; choose from {', '.join(sorted(_PRESETS))}, "
                "or name the marker"
            )
        start, end = _PRESETS[family]
        return cls(end, start=start, max_tokens=max_tokens)
