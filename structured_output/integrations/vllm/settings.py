"""vLLM's settings and request parameters, as ours."""

from typing import Any

from transformers import PreTrainedTokenizerBase

from ...config import ManagerConfig
from ...constraint import Constraint
from ...constraint.bodies.requests import KINDS, OPTIONS
from ...errors import ConstraintError, UnsupportedError

_BACKENDS = {"auto": "auto", "xgrammar": "xgrammar", "guidance": "llguidance"}


def is_ours(model: Any, settings: Any, tokenizer: Any) -> bool:
    """Whether this server's requests come to us at all."""
    is_known = settings.backend in _BACKENDS and isinstance(tokenizer, PreTrainedTokenizerBase)
    return is_known and not model.is_diffusion


def may_bypass(parameters: Any, error: Exception) -> bool:
    """Whether vLLM's own manager may take a constraint that was refused here."""
    is_text = parameters.regex is not None or parameters.grammar is not None
    return isinstance(error, UnsupportedError) and not is_text


def manager_config(model: Any, settings: Any, tokenizer: Any, **options: Any) -> ManagerConfig:
    return ManagerConfig(tokenizer, _BACKENDS[settings.backend], model.get_vocab_size(), **options)


def constraint_of(parameters: Any, settings: Any) -> Constraint:
    fields = {name: getattr(parameters, name) for name in (*KINDS, "json_object")}
    fields |= {name: getattr(parameters, name) or getattr(settings, name) for name in OPTIONS}
    constraint = Constraint.from_request({"structured_outputs": fields})
    if constraint is None:
        raise ConstraintError("structured_outputs has no constraint; give one, or leave it out")
    return constraint
