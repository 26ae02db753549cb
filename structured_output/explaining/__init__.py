"""Why a constraint rejects a text."""

from .explanation import Explanation, explain

__all__ = ["Explanation", "explain"]
