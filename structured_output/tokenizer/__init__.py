"""Loading tokenizers, and reading their vocabularies as bytes."""

from .loading import load_tokenizer

__all__ = ["load_tokenizer"]
