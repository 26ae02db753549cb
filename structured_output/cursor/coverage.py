"""Decide whether the cursor can follow a language."""

from ..errors import ConstraintError
from ..language import charset
from ..language.automaton import Automaton
from ..language.expr import Expr, Island, Rule
from ..language.walking import outline
from .cursor import Cursor
from .quote_token import QuoteTokenCursor

_MAX_STATES = 100_000
_IN_A_NUMBER = charset.of("0123456789.eE")


def cursor_for(language: Expr) -> Cursor | None:
    """`None` where only the backend can tell the position. Raises if the guard needs it told."""
    parts = outline(language)
    plans = [part.plan for part in parts if isinstance(part, Island)]
    watched = any(plan.checks for plan in plans)
    recursive = any(isinstance(part, Rule) for part in parts)
    if not recursive and (
        not plans or isinstance(language, Island) or _islands_are_distinct(language)
    ):
        quote = next((plan.quote for plan in plans if plan.quote), None)
        return (
            QuoteTokenCursor(language, watched, quote.token) if quote else Cursor(language, watched)
        )
    if watched or any(plan.has_extras for plan in plans):
        raise ConstraintError(
            "#: a JSON Schema here needs the guard, which cannot tell where its JSON starts and "
            "ends; put markers around it, use no recursive grammar beside it, or close its objects"
        )
    return None


def _islands_are_distinct(language: Expr) -> bool:
    """Whether no character can belong both to a document and to the text around it."""
    automaton, seen, pending = Automaton(), {language}, [language]
    while pending:
        state = pending.pop()
        if len(seen) > _MAX_STATES:
            return False
        targets = set(automaton.edges(state))
        for symbol in automaton.symbols(state):
            after = automaton.step(state, symbol.code)
            targets.add(after)
            if isinstance(symbol, Island) and not _is_distinct(automaton, symbol, state, after):
                return False
        pending += targets - seen
        seen |= targets
    return True


def _is_distinct(automaton: Automaton, island: Island, before: Expr, after: Expr) -> bool:
    root = island.plan.root
    if not (automaton.edges(before) or automaton.edges(after) or automaton.symbols(after)):
        return True
    brackets = ("[" if hasattr(plan, "items") else "{" for plan in root.containers)
    bare = [members for part in root.bare for members in automaton.edges(part.language).values()]
    starts = charset.union(charset.of([*brackets, *'"' * bool(root.strings)]), *bare)
    adjacent = root.bare and any(isinstance(symbol, Island) for symbol in automaton.symbols(after))
    return not (
        adjacent
        or _can_start(automaton, before, starts)
        or (root.bare and _can_start(automaton, after, _IN_A_NUMBER))
    )


def _can_start(automaton: Automaton, state: Expr, members: charset.CharSet) -> bool:
    return any(charset.intersection(on, members) for on in automaton.edges(state).values())
