"""The tokens with which a model ends its output."""

import json
from pathlib import Path
from typing import Any

from ..errors import TokenizerError, summarise


def default_stop_ids(tokenizer: Any) -> tuple[int, ...]:
    """The tokenizer's end token, then those that the model beside it lists."""
    if from_gguf := getattr(tokenizer, "_end_of_generation_ids", None):
        return merge_stop_ids(tokenizer.eos_token_id, from_gguf)
    name = getattr(tokenizer, "name_or_path", "")
    config = _model_file(name, "generation_config.json") or _model_file(name, "config.json")
    return merge_stop_ids(tokenizer.eos_token_id, config.get("eos_token_id"))


def merge_stop_ids(*settings: Any) -> tuple[int, ...]:
    """Each setting is an id, a list of ids or `None`."""
    ids = (i for one in settings for i in (one if isinstance(one, list | tuple) else [one]))
    return tuple(dict.fromkeys(i for i in ids if isinstance(i, int) and i >= 0))


def _model_file(model: str, name: str) -> dict[str, Any]:
    path = Path(model, name) if model and Path(model).is_dir() else _from_hub(model, name)
    if path is None or not path.is_file():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise TokenizerError(f"cannot read stop tokens from {path}: {summarise(error)}") from None


def _from_hub(model: str, name: str) -> Path | None:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model, name)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        # A tokenizer that is not in the cache did not come from the hub, whatever its name.
        if isinstance(try_to_load_from_cache(model, "tokenizer_config.json"), str):
            return Path(hf_hub_download(model, name))
    except (errors.HFValidationError, errors.EntryNotFoundError, errors.HfHubHTTPError):
        pass
    return None
