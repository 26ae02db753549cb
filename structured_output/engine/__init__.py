"""A small continuous-batching engine over a transformers causal model."""

from .core import Engine
from .generate import generate
from .process import EngineProcess
from .result import Delta, Result

__all__ = ["Delta", "Engine", "EngineProcess", "Result", "generate"]
