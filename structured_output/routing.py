"""Which backend a language goes to, and whether a request needs to wait for its verdict."""

from functools import lru_cache

from .language.expr import ANY_TEXT, And, Expr, Island, Not, Repeat, Rule
from .language.walking import walk
from .schema.plan import ObjectPlan
from .schema.shapes import String

_XGRAMMAR_MAX_COUNT = 20
_ROUTINE_PARTS, _ROUTINE_PATTERN = 1_000, 500


def suits_xgrammar(grammar: Expr) -> bool:
    """llguidance's lexer is greedy, so it is exact on a recursive grammar only when it goes a
    character at a time, which is slow. xgrammar has no lexer, but long counts slow it more."""
    repeats = (part for part in walk(grammar) if isinstance(part, Repeat))
    return not grammar.regular and all(
        max(part.low, part.high or 0) <= _XGRAMMAR_MAX_COUNT for part in repeats
    )


def is_routine(document: Island) -> bool:
    """Whether llguidance is sure to take it, and soon: it is small, and intersects no patterns."""
    parts = 0
    for value in document.plan.values:
        if not all(_is_plain(part.language) for part in value.bare):
            return False
        for string in value.strings:
            parts += len(string.values or "1")
            if not _is_plain_string(string):
                return False
        for plan in value.containers:
            if type(plan) is ObjectPlan:
                parts += len(plan.reserved) * (1 + max(plan.least, plan.most or 0))
                if any(keys.language is not ANY_TEXT for keys, _ in plan.extras):
                    return False
            else:
                parts += _ROUTINE_PARTS if plan.contains else len(plan.items) + plan.least
    return parts < _ROUTINE_PARTS


def _is_plain_string(string: String) -> bool:
    is_sized = string.shortest or string.longest is not None
    return string.language is ANY_TEXT or (not is_sized and _is_plain(string.language))


@lru_cache(maxsize=1024)
def _is_plain(language: Expr) -> bool:
    parts = list(walk(language))
    return len(parts) < _ROUTINE_PATTERN and not any(isinstance(p, And | Not | Rule) for p in parts)
