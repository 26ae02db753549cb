"""Mistral's own tokenizers, which transformers and vLLM use where `mistral_common` is installed.

Their tokens' names do not keep the bytes, and they have neither added tokens nor a chat template.
So each is read again from its file, as an ordinary tokenizer with the same ids.
"""

from functools import lru_cache
from pathlib import Path
from typing import Any


def mistral_file(tokenizer: Any) -> Path | None:
    """The file of a `MistralCommonBackend`, or of vLLM's wrapper around one."""
    backend = getattr(tokenizer, "transformers_tokenizer", tokenizer)
    is_mistrals = any(kind.__name__ == "MistralCommonBackend" for kind in type(backend).__mro__)
    return Path(backend._tokenizer_path) if is_mistrals else None


def as_ordinary(tokenizer: Any) -> Any:
    """Any other tokenizer is given back as it is. The result is shared, so do not change it."""
    path = mistral_file(tokenizer)
    return _read(path, path.stat().st_mtime_ns) if path else tokenizer


@lru_cache(maxsize=1)
def _read(path: Path, _version: int) -> Any:
    from transformers.integrations.mistral.tokenizer import convert_tekken_tokenizer

    is_tekken = path.suffix == ".json"
    tokenizer: Any = convert_tekken_tokenizer(str(path)) if is_tekken else _sentencepiece(path)
    tokenizer.add_bos_token = True
    tokenizer.name_or_path = str(path.parent)  # The model's list of stop tokens is there.
    return tokenizer


def _sentencepiece(path: Path) -> Any:
    """transformers' own converter would need protobuf. A GGUF file holds the same tables."""
    from mistral_common.integrations.chat_templates import chat_templates
    from sentencepiece import SentencePieceProcessor
    from tokenizers.pre_tokenizers import Metaspace

    from .gguf.token_table import TokenType
    from .gguf.tokenizer import build_tokenizer

    model = SentencePieceProcessor(str(path))
    tests = {
        TokenType.UNKNOWN: model.is_unknown,
        TokenType.CONTROL: model.is_control,
        TokenType.BYTE: model.is_byte,
    }
    ids = list(range(model.get_piece_size()))
    types = [next((kind for kind, test in tests.items() if test(i)), TokenType.NORMAL) for i in ids]
    tables = {"tokens": model.id_to_piece(ids), "scores": model.get_score(ids), "token_type": types}
    settings = tables | {"model": "llama"}
    metadata = {f"tokenizer.ggml.{name}": value for name, value in settings.items()}
    metadata["tokenizer.chat_template"] = chat_templates.convert_tokenizer_to_chat_template(path)
    tokenizer = build_tokenizer(metadata, str(path))
    # llama.cpp adds a space after each control token too, but this template writes those itself.
    tokenizer.backend_tokenizer.normalizer = None
    tokenizer.backend_tokenizer.pre_tokenizer = Metaspace(prepend_scheme="first", split=False)
    return tokenizer
