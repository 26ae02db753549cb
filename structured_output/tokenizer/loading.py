"""Find a tokenizer from whatever names it."""

import os
from typing import Any

from .._util.progress import no_lasting_progress_bars
from ..errors import TokenizerError, summarise
from .gguf.location import locate
from .mistral import as_ordinary


def load_tokenizer(source: Any) -> Any:
    """A transformers tokenizer that any number of threads may share.

    `source` is a hub id, a folder, a GGUF file (a path, or `owner/repository/name.gguf` on the
    hub), a loaded tokenizer, or a function that returns one of those. A loaded tokenizer is left
    as it is. Raises `TokenizerError`.
    """
    try:
        if callable(source) and not hasattr(source, "get_vocab"):
            source = source()
        if isinstance(source, str | os.PathLike):
            with no_lasting_progress_bars():
                source = _load_named(os.fspath(source))
        source = as_ordinary(source)
    except TokenizerError:
        raise
    except Exception as error:
        raise TokenizerError(f"cannot load the tokenizer {source}: {summarise(error)}") from error
    if not (hasattr(source, "get_vocab") and hasattr(source, "all_special_ids")):
        raise TokenizerError(
            f"expected a hub id, a path or a transformers tokenizer, not {type(source).__name__}"
        )
    from .thread_safe import thread_safe

    return thread_safe(source)


def _load_named(name: str) -> Any:
    if location := locate(name):
        metadata = location.read_metadata()  # Before the slow imports, so a bad file fails fast.
        from .gguf.tokenizer import build_tokenizer

        return build_tokenizer(metadata, name)
    if name.startswith(("/", ".", "~")) and not os.path.exists(os.path.expanduser(name)):
        raise FileNotFoundError("there is no such file or folder")
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(os.path.expanduser(name), trust_remote_code=False)
