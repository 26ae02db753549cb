"""What an output must obey, and the files, tool lists and request bodies that say so."""

from .value import Constraint, kind_of, source_of

__all__ = ["Constraint", "kind_of", "source_of"]
