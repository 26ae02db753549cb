"""How a model marks its thinking, and how long it may think."""

import itertools
import re
from dataclasses import KW_ONLY, dataclass

from .._util import checks
from ..errors import UsageError
from ..formats.thinking import PRESETS

MAX_MARKER_BYTES = 200
MAX_OTHER_ENDS = 15


@dataclass(frozen=True)
class Reasoning:
    """Lets a model write freely up to a marker. The constraint holds from right after it.

    Attributes:
        end: The marker. The name of a control token in it stands for that token.
        start: What opens the thinking. Unless `optional`, it is only looked for in the prompt.
        max_tokens: After this many tokens of thought, the marker is forced.
        other_ends: Markers that end the thinking as `end` does. One is forced only once begun.
        blank_line: Up to two line breaks may come between the marker and the answer.
        optional: The model thinks only if the prompt has written `start`, or if its output starts
            with that. Otherwise the constraint holds from the first token.
    """

    end: str = "</think>"
    _: KW_ONLY
    start: str | None = "<think>"
    max_tokens: int | None = None
    other_ends: tuple[str, ...] = ()
    blank_line: bool = False
    optional: bool = False

    def __post_init__(self) -> None:
        others = self.other_ends
        if not isinstance(others, tuple | list) or len(others) > MAX_OTHER_ENDS:
            raise UsageError(
                f"other_ends must be a tuple of up to {MAX_OTHER_ENDS} texts, not {others!r:.80}"
            )
        object.__setattr__(self, "other_ends", tuple(others))
        markers = [("end", self.end), *(("each of other_ends", other) for other in others)]
        for name, marker in markers + ([] if self.start is None else [("start", self.start)]):
            size = len(marker.encode(errors="ignore")) if isinstance(marker, str) else 0
            if not 0 < size <= MAX_MARKER_BYTES or size != len(marker.encode(errors="replace")):
                raise UsageError(
                    f"{name} must be a text of 1 to {MAX_MARKER_BYTES} bytes, not {marker!r:.80}"
                )
        for outer, inner in itertools.permutations({self.end, *others}, 2):
            if inner in outer:
                raise UsageError(
                    f"the marker {outer!r} holds {inner!r}, which ends it first; keep one"
                )
        if self.optional and not (self.start or "").strip():
            raise UsageError("optional thinking needs a start, which tells whether it has begun")
        if self.max_tokens is not None:
            checks.integer("max_tokens", self.max_tokens, 0)

    @classmethod
    def preset(cls, family: str, *, max_tokens: int | None = None) -> "Reasoning":
        """The markers of a family of models, such as `qwen`, `deepseek` or `gpt-oss`."""
        fields = PRESETS.get(family.replace("_", "-")) if isinstance(family, str) else None
        if fields is None:
            raise UsageError(
                f"unknown reasoning family {family!r}; choose from {', '.join(sorted(PRESETS))}, "
                "or name the marker"
            )
        return cls(**fields, max_tokens=max_tokens)


@dataclass(frozen=True)
class ServerReasoning(Reasoning):
    """Thinking as a server's parser sees it, which a tool call may also end.

    Attributes:
        openers: Markers that end the thinking and belong to the answer, such as `<tool_call>`.
            One that the constraint cannot start with is banned.
    """

    _: KW_ONLY
    openers: tuple[str, ...] = ()


def without_marker(thought: str, reasoning: Reasoning) -> str:
    """From all that came before the answer."""
    ends = "|".join(map(re.escape, (reasoning.end, *reasoning.other_ends)))
    if reasoning.optional and thought.lstrip().startswith(start := str(reasoning.start).strip()):
        thought = thought.partition(start)[2]
    return re.sub(rf"(?:{ends})\n{{0,2}}\Z", "", thought)
