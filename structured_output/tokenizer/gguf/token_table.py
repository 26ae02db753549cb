"""The tokens of a GGUF file, with their types and their roles."""

from enum import IntEnum
from typing import Any

from ...errors import TokenizerError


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
            self._rename_duplicate_and_empty_pieces()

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

    def scores(self) -> list[float]:
        """Files store them as float32 or as int32."""
        count = len(self.pieces)
        stored = self.setting("scores", list)
        kind = int if stored and isinstance(stored[0], int) else float
        scores: list[float] = self.array("scores", kind, [0.0] * count, count)
        return scores

    def role(self, name: str, default: int | None = None) -> int | None:
        """The id of `bos`, `eos` and so on. Some writers spell "none" as an id out of range."""
        index: int | None = self.setting(f"{name}_token_id", int, default)
        return index if index is not None and 0 <= index < len(self.pieces) else None

    def of_type(self, *types: TokenType) -> list[int]:
        wanted = set(types)
        return [index for index, kind in enumerate(self.types) if kind in wanted]

    def _rename_duplicate_and_empty_pieces(self) -> None:
        """`tokenizers` needs a distinct piece for each id. The last duplicate keeps its text."""
        for index, piece in enumerate(self.pieces):
            if not piece or self.ids[piece] != index:
                self.pieces[index], self.types[index] = f"[UNUSED_{index}]", TokenType.UNUSED
        self.ids = {piece: index for index, piece in enumerate(self.pieces)}
