"""Lark grammars, as Lark, llguidance and xgrammar write them."""

from .lowering import lark_language

__all__ = ["lark_language"]
