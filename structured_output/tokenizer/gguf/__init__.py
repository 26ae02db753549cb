"""Tokenizers and models from GGUF files."""
