"""A loaded model, its tokenizer, and the facts about them that the engine needs."""

import inspect
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from .._util import checks
from .._util.progress import no_lasting_progress_bars
from ..constraint import Constraint
from ..errors import StructuredOutputError, UsageError, summarise
from ..tokenizer import load_tokenizer
from ..tokenizer.gguf.location import locate
from ..tokenizer.stop_tokens import default_stop_ids, merge_stop_ids
from .messages import is_chat
from .prompts import Prompts

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

Prompt = str | Sequence[Mapping[str, Any]] | Sequence[int]


class Model:
    def __init__(self, source: Any, tokenizer: Any, device: str | None) -> None:
        named = isinstance(source, str | os.PathLike)
        if tokenizer is None:
            tokenizer = source if named else getattr(source, "name_or_path", None)
        # The tokenizer first: a bad name or file shows there, before gigabytes are read.
        self.tokenizer = load_tokenizer(tokenizer)
        self.prompts = Prompts(self.tokenizer)
        self.module = _load(os.fspath(source), device) if named else source
        if not _is_causal(self.module):
            raise UsageError(f"{type(self.module).__name__} is not a causal model with a KV cache")
        if device and not named:
            self.module.to(device)
        self.module.eval()
        config = self.module.config.get_text_config(decoder=True)
        self.vocab_size: int = config.vocab_size
        self.context_length: int | None = getattr(config, "max_position_embeddings", None)
        self.stop_ids = merge_stop_ids(
            default_stop_ids(self.tokenizer), self.module.generation_config.eos_token_id
        )

    def encode(self, prompt: Prompt, constraint: Constraint | None, describe: bool) -> list[int]:
        """Ids stay as given. Text and messages are as in `Prompts.encode`."""
        if isinstance(prompt, bytes) or not isinstance(prompt, Sequence):
            raise UsageError(
                f"a prompt is text, messages or token ids, not {type(prompt).__name__}"
            )
        if isinstance(prompt, str) or is_chat(prompt):
            try:
                ids = self.prompts.encode(prompt, constraint, describe)
            except Exception as error:
                raise UsageError(f"cannot encode the prompt: {summarise(error)}") from error
        else:
            ids = [checks.integer("each token of the prompt", token, 0) for token in prompt]
        if not ids:
            raise UsageError("the prompt is empty")
        if max(ids) >= self.vocab_size:
            raise UsageError(f"token {max(ids)} is outside the vocabulary of {self.vocab_size}")
        if self.context_length and len(ids) >= self.context_length:
            raise UsageError(
                f"the prompt has {len(ids):,} tokens, and the model's context holds "
                f"{self.context_length:,}; shorten it"
            )
        return ids


def cache_argument(module: Any) -> str | None:
    """The name under which the model takes its cache, which depends on transformers' version."""
    accepted = inspect.signature(module.forward).parameters
    return next((name for name in ("cache", "past_key_values") if name in accepted), None)


def _is_causal(module: Any) -> bool:
    if not hasattr(module, "generation_config") or module.config.is_encoder_decoder:
        return False
    return cache_argument(module) is not None


def weights_dtype(device: Any, is_gguf: bool) -> Any:
    import torch

    if device.type == "cpu":
        return torch.float32  # Most CPUs have no fast half-precision arithmetic.
    if not is_gguf:
        return "auto"
    # A GGUF file names no type for its unpacked weights, so "auto" would mean float32.
    has_bfloat16 = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return torch.bfloat16 if has_bfloat16 else torch.float16


def _load(name: str, device: str | None) -> Any:
    import torch
    from transformers import AutoModelForCausalLM

    from ..tokenizer.gguf.weights import whole_file

    try:
        target = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        location = locate(name)
        dtype = weights_dtype(target, is_gguf=location is not None)
        with no_lasting_progress_bars(), ExitStack() as stack:
            source, options = os.path.expanduser(name), {}
            if location:
                path = stack.enter_context(whole_file(location))
                source, options = str(path.parent), {"gguf_file": str(path)}
            loaded: Any = AutoModelForCausalLM.from_pretrained(
                source, dtype=dtype, trust_remote_code=False, output_loading_info=True, **options
            )
        # transformers fills missing weights with random numbers, and only logs it.
        if missing := sorted(loaded[1]["missing_keys"]):
            raise ValueError(f"it lacks {len(missing)} weights, such as {missing[0]}")
        return loaded[0].to(target)
    except Exception as error:
        raise StructuredOutputError(f"cannot load the model {name}: {summarise(error)}") from error
