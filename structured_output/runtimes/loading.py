"""Choose the runtime for a model, and load the model into a loop, or connect to its server."""

import os
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple

from .._util import checks
from .._util.extras import require
from ..answers.runtime import Runtime
from ..backend import check_backend_name
from ..errors import StructuredOutputError, UsageError, summarise
from ..loop.decoding import Loop
from ..loop.model import Model
from ..tokenizer import load_tokenizer
from ..tokenizer.gguf.location import locate
from .limits import Limits
from .server import Server

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RUNTIMES = ("transformers", "llama.cpp")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """As in `Engine`. Raises `UsageError`."""

    runtime: str | None = None
    tokenizer: Any = None
    device: str | None = None
    threads: int | None = None
    dtype: Any = None
    backend: str = "auto"
    max_batch_size: int = 16
    cache_tokens: int | None = None
    reuse_prefixes: bool = True
    synchronous: bool = False
    jump_forward: bool = True

    def __post_init__(self) -> None:
        check_backend_name(self.backend)
        checks.integer("max_batch_size", self.max_batch_size, 1)
        for name, least in {"threads": 1, "cache_tokens": 2}.items():
            if getattr(self, name) is not None:
                checks.integer(name, getattr(self, name), least)


class Origin(NamedTuple):
    """What decides a model's numbers."""

    model: str
    runtime: str | None = None
    dtype: str | None = None
    is_remote: bool = False


def origin_of(source: Any, settings: Settings) -> Origin:
    """A server's model is that which `source` names, if it names one."""
    if isinstance(source, Server):
        return Origin(source.model or "", is_remote=True)
    runtime = runtime_for(source, settings.runtime, settings.device, settings.dtype)
    is_named = isinstance(source, str | os.PathLike)
    name = os.fspath(source) if is_named else getattr(source, "name_or_path", "")
    return Origin(name or type(source).__name__, runtime, settings.dtype and str(settings.dtype))


def runtime_for(model: Any, named: str | None, device: str | None, dtype: Any) -> str:
    """Raises `UsageError` if the one that is `named` cannot run the model."""
    if named not in (None, *RUNTIMES):
        raise UsageError(f"unknown runtime {named!r}; choose from {', '.join(RUNTIMES)}")
    if named == "transformers":
        return named
    if not (isinstance(model, str | os.PathLike) and locate(os.fspath(model))):
        obstacle = "llama.cpp runs only GGUF files; name one as the model"
    elif dtype is not None:
        obstacle = "llama.cpp runs the weights as the file has them; leave dtype out"
    elif find_spec("llama_cpp") is None:
        obstacle = "llama.cpp is not installed; run: pip install 'llama-cpp-python>=0.3.38'"
    else:
        from .llama_cpp import obstacle_to

        obstacle = obstacle_to(device)
    if obstacle and named:
        raise UsageError(obstacle)
    return "transformers" if obstacle else "llama.cpp"


def load(source: Any, settings: Settings) -> Runtime:
    return _connected(source, settings) if isinstance(source, Server) else _loop(source, settings)


def _connected(server: Server, settings: Settings) -> Runtime:
    usual = Settings(max_batch_size=settings.max_batch_size)
    if name := next((n for n, value in vars(usual).items() if getattr(settings, n) != value), None):
        raise UsageError(
            f"{name} is for a model that runs here, and not for a server; leave it out"
        )
    for module in ("openai", "aiohttp"):
        require(module, "a server", "openai[aiohttp]")
    from .server.remote import Remote

    return Remote(server, settings.max_batch_size)


def _loop(source: Any, settings: Settings) -> Loop:
    runtime = runtime_for(source, settings.runtime, settings.device, settings.dtype)
    is_named = isinstance(source, str | os.PathLike)
    own = source if is_named else getattr(source, "name_or_path", None)
    # The tokenizer first: a bad name or file shows there, before gigabytes are read.
    tokenizer = load_tokenizer(own if settings.tokenizer is None else settings.tokenizer)
    limits = Limits(settings.max_batch_size, settings.cache_tokens, settings.threads)
    model: Model
    try:
        if runtime == "llama.cpp":
            from .llama_cpp import LlamaCppModel

            model = LlamaCppModel(os.fspath(source), settings.device, limits)
        else:
            from .transformers import load_model

            model = load_model(source, settings.device, settings.dtype, limits)
    except UsageError:
        raise
    except Exception as error:
        name = os.fspath(source) if is_named else type(source).__name__
        raise StructuredOutputError(f"cannot load the model {name}: {summarise(error)}") from error
    # At least a quarter of the sequences stay free for scoring options.
    running = min(settings.max_batch_size, model.max_sequences // 2)
    return Loop(
        model,
        tokenizer,
        backend=settings.backend,
        max_running=running,
        max_kept=min(max(running, 4), model.max_sequences // 4) if settings.reuse_prefixes else 0,
        synchronous=settings.synchronous,
        jump_forward=settings.jump_forward,
    )
