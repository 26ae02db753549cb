"""A small continuous-batching engine over a transformers causal model."""

from .core import Engine
from .generate import generate
from .request import Result

__all__ = ["Engine", "Result", "generate"]
