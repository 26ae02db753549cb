"""Filling bitmasks, and applying them to logits."""

from .apply import apply_bitmask

__all__ = ["apply_bitmask"]
