"""Applying masks to logits, on the CPU and on CUDA."""

from .apply import apply_bitmask

__all__ = ["apply_bitmask"]
