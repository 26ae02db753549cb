"""What `%ignore` lets stand between terminals."""

from collections.abc import Mapping
from functools import cache

from ... import charset
from ...automaton import SHARED
from ...expr import (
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
)
from ...limits import checkpoint


class Gaps:
    """With `is_single`, a gap holds at most one of the ignored terminals."""

    def __init__(self, ignored: list[Expr], is_single: bool) -> None:
        #: Each line comment, with the texts that can follow it: only a line break ends one.
        self._comments = {item: after for item in ignored if (after := _after_comment(item))}
        others = alt(*(item for item in ignored if item not in self._comments))
        self._gap = optional(others) if is_single else repeat(self._commented(others))

    def before(self, terminal: Expr) -> Expr:
        """The terminal, with what may be ignored before it. `EMPTY` stands for the end."""
        if terminal is EMPTY:
            return seq(self._gap, alt(EMPTY, *self._comments))
        return seq(self._gap, self._commented(terminal))

    def _commented(self, terminal: Expr) -> Expr:
        """The terminal alone or, if it can start with a line break, after a comment."""
        if not terminal.regular or all(SHARED.step(terminal, ord(c)) is NOTHING for c in "\r\n"):
            return terminal
        comments = self._comments.items()
        return alt(terminal, *(seq(one, both(terminal, after)) for one, after in comments))


def _after_comment(item: Expr) -> Expr | None:
    """If `item` is a line comment, the texts that can follow it. Otherwise `None`."""
    for breaks in map(charset.of, ("\n", "\r\n")):
        longer = seq(item, repeat(chars(charset.complement(breaks))))
        has_no_break = SHARED.is_empty(both(item, containing(chars(breaks))))
        if has_no_break and SHARED.is_empty(both(longer, negate(item))):
            return seq(chars(breaks), ANY_TEXT)
    return None


def without_first_gap(root: Expr, bare: Mapping[Expr, Expr]) -> Expr:
    """`root`, with no ignored text before its first terminal.

    `bare` maps each use of a terminal to its language without the gap that normally precedes it.
    """
    pending: list[tuple[Rule, Rule, bool]] = []

    @cache
    def part(node: Expr, has_a_terminal: bool) -> Expr:
        """Split `node`: its texts that have a terminal, less the first gap, or those with none."""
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
