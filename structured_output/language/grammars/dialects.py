"""Choose the reader for a grammar."""

from collections.abc import Mapping

from ...errors import UnsupportedError
from ..expr import Expr
from ..regex.lowering import regex_language
from .gbnf import gbnf_language, is_gbnf
from .lark import lark_language
from .surroundings import Surroundings


def grammar_language(source: str, surroundings: Surroundings) -> Expr:
    """GBNF or Lark."""
    return (gbnf_language if is_gbnf(source) else lark_language)(source, surroundings)


def string_grammar(grammar: Mapping[str, str]) -> Expr:
    """A custom tool's `syntax` and `definition`, as the language of a string in its arguments."""
    if grammar["syntax"] == "regex":
        return regex_language(grammar["definition"])
    language = grammar_language(grammar["definition"], Surroundings())
    if not language.regular:
        raise UnsupportedError(
            "a recursive grammar cannot be enforced inside a call; force this tool with no tool "
            "format, so that the whole output is its input"
        )
    return language
