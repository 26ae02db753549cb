"""Choose the reader for a grammar."""

from collections.abc import Callable, Mapping

from ..errors import ConstraintError, UnsupportedError
from .expr import Expr
from .gbnf import gbnf_language, is_gbnf
from .lark import lark_language
from .regex import regex_language


def grammar_language(source: str, token: Callable[[str | int], Expr]) -> Expr:
    """GBNF or Lark. `token` gives the language of a token, by its name or its id."""
    return gbnf_language(source, token) if is_gbnf(source) else lark_language(source)


def string_grammar(grammar: Mapping[str, str]) -> Expr:
    """A custom tool's `syntax` and `definition`, as the language of a string in its arguments."""
    if grammar["syntax"] == "regex":
        return regex_language(grammar["definition"])
    language = grammar_language(grammar["definition"], _no_token)
    if not language.regular:
        raise UnsupportedError(
            "a recursive grammar cannot be enforced inside a call; force this tool with no tool "
            "format, so that the whole output is its input"
        )
    return language


def _no_token(name: str | int) -> Expr:
    raise ConstraintError(f"a string cannot hold the token {name}; quote it as text")
