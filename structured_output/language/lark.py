"""Lark grammars, read by Lark itself.

A terminal stands for every text that it matches, as under Lark's `dynamic_complete` lexer.
"""

import pkgutil
import re
from collections import defaultdict
from functools import cache, partial
from typing import Any

from ..errors import ConstraintError, UnsupportedError, summarise
from . import charset
from .automaton import SHARED
from .expr import (
    ANY_TEXT,
    EMPTY,
    NOTHING,
    Expr,
    Rule,
    Seq,
    alt,
    both,
    chars,
    containing,
    negate,
    repeat,
    seq,
    text,
)
from .limits import checkpoint
from .regex import regex_language
from .rules import link

_LIBRARY = re.compile(r"(common|unicode|python|lark)\.lark")
# Lark spells a quoted string with a look-behind, which this says without one.
_ESCAPED_STRING_BODY = (r".*?(?<!\\)(\\\\)*?", r"(?:[^\\\n]|\\.)*?")


def lark_language(source: str) -> Expr:
    """The language of the rule `start`."""
    terminals, productions, ignored = _load(source)
    languages = {terminal.name: _terminal(terminal) for terminal in terminals}
    skipped = [languages[name] for name in ignored]
    after_gap = cache(partial(_after_gap, skipped, _line_comments(skipped)))
    rules: defaultdict[str, Rule] = defaultdict(Rule)
    options = defaultdict(list)
    for production in productions:
        checkpoint()
        items: list[Expr] = []
        for symbol in production.expansion:
            if symbol.is_term and symbol.name not in languages:
                raise ConstraintError(f"terminal {symbol.name} is declared but has no pattern")
            items.append(
                after_gap(languages[symbol.name]) if symbol.is_term else rules[symbol.name]
            )
        options[production.origin.name].append(seq(*items))
    if "start" not in options:
        raise ConstraintError("the grammar has no rule named 'start'; add 'start: ...'")
    for name, bodies in options.items():
        rules[name].item = _without_left_recursion(rules[name], bodies)
    return seq(link(rules["start"], rules), after_gap(EMPTY))


def _load(source: str) -> Any:
    from lark.exceptions import LarkError
    from lark.load_grammar import load_grammar

    try:
        grammar, _ = load_grammar(source, "<grammar>", [_import_from_library], False)
        _name_the_choices(grammar.rule_defs)
        return grammar.compile(["start"], set())
    except (LarkError, AssertionError, re.error) as error:
        raise UnsupportedError(f"invalid Lark grammar: {summarise(error)}") from None


def _name_the_choices(definitions: list[Any]) -> None:
    """Give every optional, repeat and group a rule of its own.

    Lark multiplies out those of a sequence, so 24 optionals would make 16 million alternatives.
    """
    from lark import Tree
    from lark.grammar import NonTerminal

    for _, parameters, body, options in list(definitions):
        for sequence in list(body.find_data("expansion")) if body else ():
            checkpoint()
            for index, part in enumerate(sequence.children):
                if isinstance(part, Tree) and part.data in ("expr", "maybe", "expansions"):
                    # No rule of the grammar's own can have a space in its name.
                    name = f"part {len(definitions)}"
                    own = Tree("expansions", [Tree("expansion", [part])])
                    definitions.append((name, parameters, own, options))
                    used: Any = NonTerminal(name)
                    if parameters:
                        arguments = [Tree("value", [NonTerminal(p)]) for p in parameters]
                        used = Tree("template_usage", [used, *arguments])
                    sequence.children[index] = Tree("value", [used])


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
        return regex_language(pattern, fragment=True)
    except ConstraintError as error:
        raise type(error)(f"terminal {terminal.name}: {error}") from None


def _line_comments(ignored: list[Expr]) -> list[Expr]:
    """The ignored terminals that take all of the rest of their line."""
    rest_of_line = repeat(chars(charset.complement((10, 11))))
    return [
        item
        for item in ignored
        if SHARED.is_empty(both(seq(item, rest_of_line), negate(item)))
        and SHARED.is_empty(both(item, containing(text("\n"))))
    ]


def _after_gap(ignored: list[Expr], comments: list[Expr], terminal: Expr) -> Expr:
    """A terminal with what may be ignored before it. Only a line break ends a line comment."""
    others, comment = alt(*(item for item in ignored if item not in comments)), alt(*comments)
    new_line = seq(text("\n"), ANY_TEXT)
    gap = repeat(alt(others, seq(comment, both(others, new_line))))
    breaks = terminal is EMPTY or SHARED.step(terminal, 10) is not NOTHING
    commented = seq(comment, terminal if terminal is EMPTY else both(terminal, new_line))
    return seq(gap, alt(terminal, commented if breaks else NOTHING))


def _without_left_recursion(rule: Rule, bodies: list[Expr]) -> Expr:
    """Lark writes `x+` as `r: x | r x`. Made a repeat again, it can stay regular."""
    looping = {b: b.items[1:] for b in bodies if isinstance(b, Seq) and b.items[0] is rule}
    starts = alt(*(body for body in bodies if body not in looping))
    return seq(starts, repeat(alt(*(seq(*rest) for rest in looping.values()))))
