"""vLLM's settings and request parameters, as ours."""

from typing import Any

from transformers import PreTrainedTokenizerBase

from ...config import ManagerConfig
from ...constraint import Constraint
from ...constraint.bodies.requests import KINDS, OPTIONS
from ...errors import ConstraintError, UnsupportedError
from ...tokenizer.mistral import mistral_file

#: Operators often name one only to unlock vLLM's other settings. The matcher enforces all that
#: either would, and running one beside it only makes each request many times slower.
_BACKENDS = ("auto", "xgrammar", "guidance")


def is_ours(model: Any, settings: Any, tokenizer: Any) -> bool:
    """Whether this server's requests come to us at all."""
    is_known = isinstance(tokenizer, PreTrainedTokenizerBase) or bool(mistral_file(tokenizer))
    return is_known and settings.backend in _BACKENDS and not model.is_diffusion


def may_bypass(parameters: Any, error: Exception) -> bool:
    """Whether vLLM's own manager may take a constraint that was refused here."""
    is_text = parameters.regex is not None or parameters.grammar is not None
    return isinstance(error, UnsupportedError) and not is_text


def manager_config(model: Any, tokenizer: Any, **options: Any) -> ManagerConfig:
    return ManagerConfig(tokenizer, vocab_size=model.get_vocab_size(), **options)


def source_of(parameters: Any) -> tuple[str, Any]:
    """The name of the field that has the constraint, and its value."""
    fields = ((name, getattr(parameters, name)) for name in KINDS)
    return next((field for field in fields if field[1] is not None), ("json", None))


def constraint_of(parameters: Any, settings: Any, source: Any = None) -> Constraint:
    """`source` takes the place of the constraint's own."""
    fields = {name: getattr(parameters, name) for name in (*KINDS, "json_object")}
    fields |= {} if source is None else {source_of(parameters)[0]: source}
    fields |= {name: getattr(parameters, name) or getattr(settings, name) for name in OPTIONS}
    constraint = Constraint.from_request({"structured_outputs": fields})
    if constraint is None:
        raise ConstraintError("structured_outputs has no constraint; give one, or leave it out")
    return constraint
