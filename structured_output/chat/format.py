"""What a chat template says, as a value."""

from dataclasses import dataclass
from typing import Any

from ..decoding.reasoning import Reasoning
from ..errors import TokenizerError
from ..formats.tool_calls import Format
from ..tokenizer import load_tokenizer
from ..tokenizer.mistral import as_ordinary
from .study import study_of


@dataclass(frozen=True, kw_only=True)
class ChatFormat:
    """How a model writes calls, marks its thinking and ends its turn. Pass it as `format=`.

    Attributes:
        calls: The same data as a named format. `None` if the template shows no calls.
        reasoning: For `grammar_init`, with the prompt. `None` if the template shows no thinking.
        opens_thinking: A prompt ends inside the thinking.
        stop_tokens: The names of the control tokens that end a turn.
    """

    calls: Format | None
    reasoning: Reasoning | None
    opens_thinking: bool
    stop_tokens: tuple[str, ...]

    @classmethod
    def of(cls, tokenizer: Any, /, **template_options: Any) -> "ChatFormat":
        """Learn it from the chat template of anything that `load_tokenizer` takes.

        The options go to the template, as `enable_thinking=False` does. Raises `TokenizerError` if
        there is no template, if it fails, or if its calls cannot be enforced and read back.
        """
        if not hasattr(tokenizer := as_ordinary(tokenizer), "chat_template"):
            tokenizer = load_tokenizer(tokenizer)
        study = study_of(tokenizer, template_options)
        if study is None:
            raise TokenizerError("the tokenizer has no chat template; name a format instead")
        return cls(
            calls=study.calls,
            reasoning=study.reasoning,
            opens_thinking=study.turns.opens_thinking,
            stop_tokens=study.turns.stops,
        )
