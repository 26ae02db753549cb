"""Typed answers from a model: for callers that block, for asyncio, and from a child process."""

from .awaiting import AsyncEngine
from .blocking import Engine, EngineProcess
from .generate import generate

__all__ = ["AsyncEngine", "Engine", "EngineProcess", "generate"]
