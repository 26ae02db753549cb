"""Lark grammars, read by Lark itself.

A terminal stands for every text that it matches, as under Lark's `dynamic_complete` lexer.
"""

import pkgutil
import re
from collections import defaultdict
from typing import Any

from ..errors import ConstraintError, summarise
from .expr import Expr, Rule, Seq, alt, repeat, seq, shortest_match, text
from .limits import checkpoint
from .regex import has_lazy_quantifier, regex_language
from .rules import link

_LIBRARY = re.compile(r"(common|unicode|python|lark)\.lark")
# Lark spells a quoted string with a look-behind, which this says without one.
_ESCAPED_STRING_BODY = (r".*?(?<!\\)(\\\\)*?", r"(?:[^\\\n]|\\.)*?")


def lark_language(source: str) -> Expr:
    """The language of the rule `start`."""
    terminals, productions, ignored = _load(source)
    languages = {terminal.name: _terminal(terminal) for terminal in terminals}
    gap = repeat(alt(*(languages[name] for name in ignored)))
    rules: defaultdict[str, Rule] = defaultdict(Rule)
    options = defaultdict(list)
    for production in productions:
        checkpoint()
        items: list[Expr] = []
        for symbol in production.expansion:
            if symbol.is_term and symbol.name not in languages:
                raise ConstraintError(f"terminal {symbol.name} is declared but has no pattern")
            items += [languages[symbol.name], gap] if symbol.is_term else [rules[symbol.name]]
        options[production.origin.name].append(seq(*items))
    if "start" not in options:
        raise ConstraintError("the grammar has no rule named 'start'; add 'start: ...'")
    for name, bodies in options.items():
        rules[name].item = _without_left_recursion(rules[name], bodies)
    return seq(gap, link(rules["start"], rules))


def _load(source: str) -> Any:
    from lark.exceptions import LarkError
    from lark.load_grammar import load_grammar

    try:
        grammar, _ = load_grammar(source, "<grammar>", [_import_from_library], False)
        return grammar.compile(["start"], set())
    except (LarkError, AssertionError, re.error) as error:
        raise ConstraintError(f"invalid Lark grammar: {summarise(error)}") from None


def _import_from_library(_base: object, path: str) -> tuple[str, str]:
    """Lark's own libraries only: a request's grammar must not read the server's files."""
    if not _LIBRARY.fullmatch(path):
        raise ConstraintError(f"cannot %import from '{path}'; paste its rules into the grammar")
    return path, (pkgutil.get_data("lark", f"grammars/{path}") or b"").decode()


def _terminal(terminal: Any) -> Expr:
    if terminal.pattern.type == "str" and not terminal.pattern.flags:
        return text(terminal.pattern.value)
    pattern = terminal.pattern.to_regexp().replace(*_ESCAPED_STRING_BODY)
    try:
        language = regex_language(pattern, fragment=True)
    except ConstraintError as error:
        raise ConstraintError(f"terminal {terminal.name}: {error}") from None
    return shortest_match(language) if has_lazy_quantifier(pattern) else language


def _without_left_recursion(rule: Rule, bodies: list[Expr]) -> Expr:
    """Lark writes `x+` as `r: x | r x`. Made a repeat again, it can stay regular."""
    looping = {b: b.items[1:] for b in bodies if isinstance(b, Seq) and b.items[0] is rule}
    starts = alt(*(body for body in bodies if body not in looping))
    return seq(starts, repeat(alt(*(seq(*rest) for rest in looping.values()))))
