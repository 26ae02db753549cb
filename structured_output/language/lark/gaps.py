"""What `%ignore` lets stand between terminals."""

from collections.abc import Mapping
from functools import cache

from .. import charset
from ..automaton import SHARED
from ..expr import (
    ANY_TEXT,
    EMPTY,
    NOTHING,
    Alt,
    Expr,
    Repeat,
    Rule,
    Seq,
    alt,
    both,
    chars,
    containing,
    negate,
    optional,
    repeat,
    seq,
    text,
)
from ..limits import checkpoint

_NEW_LINE = seq(text("\n"), ANY_TEXT)


class Gaps:
    """With `is_single`, a gap holds at most one of the ignored terminals."""

    def __init__(self, ignored: list[Expr], is_single: bool) -> None:
        comments = [item for item in ignored if _is_a_line_comment(item)]
        others = alt(*(item for item in ignored if item not in comments))
        self._comment = alt(*comments)
        # Only a line break ends a line comment.
        ended = seq(self._comment, both(others, _NEW_LINE))
        self._gap = optional(others) if is_single else repeat(alt(others, ended))

    def before(self, terminal: Expr) -> Expr:
        """The terminal, with what may be ignored before it. `EMPTY` stands for the end."""
        if terminal is EMPTY:
            return seq(self._gap, optional(self._comment))
        breaks = terminal.regular and SHARED.step(terminal, 10) is not NOTHING
        commented = seq(self._comment, both(terminal, _NEW_LINE)) if breaks else NOTHING
        return seq(self._gap, alt(terminal, commented))


def _is_a_line_comment(item: Expr) -> bool:
    """Whether it takes all of the rest of its line."""
    rest_of_line = repeat(chars(charset.complement((10, 11))))
    return SHARED.is_empty(both(seq(item, rest_of_line), negate(item))) and SHARED.is_empty(
        both(item, containing(text("\n")))
    )


def without_first_gap(root: Expr, bare: Mapping[Expr, Expr]) -> Expr:
    """`bare` has each use of a terminal, with the language that it has when no gap comes first."""
    pending: list[tuple[Rule, Rule, bool]] = []

    @cache
    def part(node: Expr, has_a_terminal: bool) -> Expr:
        """The texts of `node` that have a terminal, without their first gap; or the others."""
        checkpoint()
        match node:
            case _ if node in bare:
                return bare[node] if has_a_terminal else NOTHING
            case Rule():
                pending.append((Rule(), node, has_a_terminal))
                return pending[-1][0]
            case Alt(items):
                return alt(*(part(item, has_a_terminal) for item in items))
            case Seq(items) if has_a_terminal:
                found = NOTHING
                for index in reversed(range(len(items))):
                    here = seq(part(items[index], True), *items[index + 1 :])
                    found = alt(here, seq(part(items[index], False), found))
                return found
            case Seq(items):
                return seq(*(part(item, False) for item in items))
            case Repeat(item, low, high) if has_a_terminal:
                most = None if high is None else high - 1
                padded = seq(part(item, False), repeat(item, 0, most)) if low > 1 else NOTHING
                return seq(part(item, True), alt(repeat(item, max(low - 1, 0), most), padded))
            case Repeat(item, low):
                return part(item, False) if low else EMPTY
        return NOTHING if has_a_terminal else node

    language = alt(part(root, True), part(root, False))
    for rule, original, has_a_terminal in pending:
        rule.item = part(original.item, has_a_terminal)
    return language
