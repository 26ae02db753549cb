"""Which backend `auto` gives a recursive grammar to."""

from functools import cache
from importlib.util import find_spec

from ..language.expr import Expr, Repeat
from ..language.walking import walk

_XGRAMMAR_MAX_COUNT = 20


def backend_for(grammar: Expr) -> str:
    """llguidance's lexer is greedy, so it is exact on a recursive grammar only when it goes a
    character at a time, which is slow. xgrammar has no lexer, but long counts slow it more."""
    repeats = (part for part in walk(grammar) if isinstance(part, Repeat))
    is_short = all(max(part.low, part.high or 0) <= _XGRAMMAR_MAX_COUNT for part in repeats)
    return "xgrammar" if is_short and _has_xgrammar() else "llguidance"


@cache
def _has_xgrammar() -> bool:
    """An install without torch has to do without it."""
    return all(map(find_spec, ("xgrammar", "torch")))
