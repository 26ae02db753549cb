"""What an output must obey, and the files, tool lists and request bodies that say so."""

from .value import (
    Constraint,
    has_quotes,
    is_a_grammar,
    key_of,
    lacks_a_format,
    parsers_of,
    with_format,
    with_source,
    without_types,
)

__all__ = [
    "Constraint",
    "has_quotes",
    "is_a_grammar",
    "key_of",
    "lacks_a_format",
    "parsers_of",
    "with_format",
    "with_source",
    "without_types",
]
