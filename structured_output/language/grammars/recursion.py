"""Write recursion at either end of a rule as a repeat.

`sum ::= sum "+" sum | term` has the texts of `term ("+" term)*`. A parser must keep every way to
bracket the first, and takes cubic time. The second has one reading, and needs no stack.
"""

from collections.abc import Callable
from functools import cache

from ..expr import EMPTY, NOTHING, Alt, Expr, Repeat, Rule, Seq, alt, repeat, seq
from ..limits import checkpoint

# `sum: addition | term` with `addition: sum "+" sum` is found too, through this many other rules.
_MAX_RULES_BETWEEN = 2


def with_repeats(rule: Rule) -> Expr:
    """A body that gives the rule the same texts, and neither starts nor ends with it."""
    split_start, split_end = _splitter(rule, at_start=True), _splitter(rule, at_start=False)
    after_itself, others = split_start(rule.item, 0)
    infix, suffix = split_end(after_itself, 0)
    prefix, base = split_end(others, 0)
    operand = seq(repeat(prefix), base, repeat(suffix))
    return seq(operand, repeat(seq(infix, operand)))


def _splitter(rule: Rule, at_start: bool) -> Callable[[Expr, int], tuple[Expr, Expr]]:
    def joined(outer: Expr, *rest: Expr) -> Expr:
        return seq(outer, *rest) if at_start else seq(*rest, outer)

    @cache
    def split(node: Expr, depth: int) -> tuple[Expr, Expr]:
        """Split the texts of `node` by whether they have `rule` at this end.

        Returns the rest of those that do, without `rule`, and then those that do not.
        """
        checkpoint()
        beside, others = NOTHING, node
        match node:
            case _ if node is rule:
                return EMPTY, NOTHING
            case _ if node.regular:
                pass
            case Rule(item) if depth < _MAX_RULES_BETWEEN and node.max_tokens is None:
                beside, others = split(item, depth + 1)
            case Alt(items):
                halves = [split(item, depth) for item in items]
                if any(half[0] is not NOTHING for half in halves):
                    beside, others = (alt(*half) for half in zip(*halves, strict=True))
            case Seq(items):
                outer, rest = (items[0], items[1:]) if at_start else (items[-1], items[:-1])
                if split(outer, depth)[0] is not NOTHING:
                    beside, others = (joined(half, *rest) for half in split(outer, depth))
            case Repeat(item, 0 | 1 as low, 1 | None as high):
                more = repeat(item) if high is None else EMPTY
                beside, others = (joined(half, more) for half in split(item, depth))
                others = alt(others, NOTHING if low else EMPTY)
        return (NOTHING, node) if beside is NOTHING else (beside, others)

    return split
