"""Answers from an OpenAI-compatible server. Only `address` is imported before one is used."""

from .address import Server

__all__ = ["Server"]
