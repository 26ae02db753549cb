"""The tokens of a GGUF file, with their types and their roles."""

from enum import IntEnum
from typing import Any

from ...errors import TokenizerError

# The names that llama.cpp takes for the end of a generation, since files mark few of them.
_END_NAMES = (
    *("<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|im_end|>", "<|end|>", "<|return|>", "<|call|>"),
    *("<|endoftext|>", "<|end_of_text|>", "<end_of_turn>", "<end_of_utterance>", "<turn|>"),
    *("<|tool_response>", "</s>", "<eos>", "<EOT>", "[EOT]", "[EOS]", "<｜end▁of▁sentence｜>"),
    *("<|fim_pad|>", "<fim_pad>", "<fim-pad>", "<|repo_name|>", "<reponame>", "<|file_sep|>"),
)


class TokenType(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


class TokenTable:
    def __init__(self, metadata: dict[str, Any]) -> None:
        self._metadata = metadata
        self.pieces: list[str] = self.array("tokens", str)
        count = len(self.pieces)
        self.types: list[int] = self.array("token_type", int, [TokenType.NORMAL] * count, count)
        self.ids = dict(zip(self.pieces, range(count), strict=True))
        if len(self.ids) < count or "" in self.ids:
            self._retire_unspellable()

    def setting(self, name: str, kind: type, default: Any = None) -> Any:
        value = self._metadata.get(f"tokenizer.ggml.{name}", default)
        if value is not None and not isinstance(value, kind):
            raise TokenizerError(f"tokenizer.ggml.{name} should be of type {kind.__name__}")
        return value

    def array(self, name: str, kind: type, default: Any = None, length: int | None = None) -> Any:
        values = self.setting(name, list, default)
        if values is None or (values and not isinstance(values[0], kind)):
            raise TokenizerError(
                f"the file has no list of {kind.__name__} at tokenizer.ggml.{name}"
            )
        if length not in (None, len(values)):
            raise TokenizerError(f"tokenizer.ggml.{name} has {len(values)} entries, not {length}")
        return values

    def role(self, name: str, default: int | None = None) -> int | None:
        """The id of `bos`, `eos` and so on. Some writers spell "none" as an id out of range."""
        index: int | None = self.setting(f"{name}_token_id", int, default)
        return index if index is not None and 0 <= index < len(self.pieces) else None

    def of_type(self, *types: TokenType) -> list[int]:
        return [index for index, kind in enumerate(self.types) if kind != 1 and kind in types]

    def end_of_generation_ids(self) -> list[int]:
        names = [name for name in _END_NAMES if name in self.ids]
        if {"<|return|>", "<|call|>", "<|end|>"} <= set(names):
            names.remove("<|end|>")  # In the Harmony format it ends a message, not the turn.
        # An ordinary "</s>" is HTML.
        found = [i for i in map(self.ids.__getitem__, names) if self.types[i] != TokenType.NORMAL]
        marked = [self.role(name) for name in ("eos", "eot", "eom")]
        return list(dict.fromkeys(index for index in marked + found if index is not None))

    def _retire_unspellable(self) -> None:
        """Every id needs a piece of its own. As in llama.cpp, the last of equal pieces wins."""
        for index, piece in enumerate(self.pieces):
            if not piece or self.ids[piece] != index:
                self.pieces[index], self.types[index] = f"[UNUSED_{index}]", TokenType.UNUSED
        self.ids = {piece: index for index, piece in enumerate(self.pieces)}
