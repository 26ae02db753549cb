"""Why a constraint rejects a text."""

from ..constraint import Constraint
from .explanation import Explanation, explain

Constraint._explain = explain

__all__ = ["Explanation", "explain"]
