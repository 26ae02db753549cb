"""Find a tokenizer from whatever names it."""

import os
from typing import Any

from ..errors import TokenizerError, summarise


def load_tokenizer(source: Any) -> Any:
    """A transformers tokenizer, from a hub id, a folder, a tokenizer or a function that gives one.

    Raises `TokenizerError`.
    """
    try:
        if callable(source) and not _is_tokenizer(source):
            source = source()
        if isinstance(source, str | os.PathLike):
            from transformers import AutoTokenizer

            source = AutoTokenizer.from_pretrained(os.fspath(source), trust_remote_code=False)
    except TokenizerError:
        raise
    except Exception as error:
        raise TokenizerError(f"cannot load the tokenizer {source}: {summarise(error)}") from error
    if not _is_tokenizer(source):
        raise TokenizerError(
            f"expected a hub id, a path or a transformers tokenizer, not {type(source).__name__}"
        )
    return source


def _is_tokenizer(value: Any) -> bool:
    return hasattr(value, "get_vocab") and hasattr(value, "all_special_ids")
