"""The manager's settings."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from ._util import checks
from .backend import check_backend_name
from .errors import UsageError


@dataclass(frozen=True)
class ManagerConfig:
    """Settings for a `StructuredOutputManager`. Making one loads nothing.

    Attributes:
        tokenizer: Whatever `load_tokenizer` takes.
        backend: `auto`, `xgrammar`, `llguidance`, or the name of an installed backend.
        vocab_size: The width of the logits, where the model pads its vocabulary.
        stop_token_ids: The tokens that end an output. By default, the tokenizer's end token and
            those of the model's generation config.
        skip_tokenizer_init: Never load a tokenizer, and so refuse every constraint.
        synchronous: Compile and fill on the calling thread, so that futures come back done.
        max_workers: Threads for each lane of compiles, and for filling. By default, the CPUs.
        max_cached_constraints: How many compiled constraints are kept for later requests.
        mask_cache_bytes: The bound on cached masks. With 0, nothing is shared.
        compile_timeout: Seconds after which a compile is refused.
    """

    tokenizer: Any
    backend: str = "auto"
    vocab_size: int | None = None
    stop_token_ids: Sequence[int] | None = None
    skip_tokenizer_init: bool = False
    _: KW_ONLY
    synchronous: bool = False
    max_workers: int | None = None
    max_cached_constraints: int = 512
    mask_cache_bytes: int = 256 << 20
    compile_timeout: float = 20.0

    def __post_init__(self) -> None:
        check_backend_name(self.backend)
        for name in ("vocab_size", "max_workers"):
            if getattr(self, name) is not None:
                checks.integer(name, getattr(self, name), 1)
        checks.integer("max_cached_constraints", self.max_cached_constraints, 0)
        checks.integer("mask_cache_bytes", self.mask_cache_bytes, 0)
        if not (isinstance(self.compile_timeout, int | float) and self.compile_timeout > 0):
            raise UsageError(f"compile_timeout must be above 0, not {self.compile_timeout!r}")
        if self.stop_token_ids is not None:
            ids = checks.token_ids("stop_token_ids", self.stop_token_ids)
            object.__setattr__(self, "stop_token_ids", ids)
