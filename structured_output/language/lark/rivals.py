"""Which terminals a lazy one competes with.

In `start: call* TEXT`, where `call` starts with a lazy `TEXT "<tool>"`, llguidance's lexer ends at
the first `<tool>`, and a call must follow. If the last `TEXT` could hold `<tool>` too, the grammar
would allow any text at all.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from itertools import pairwise

from ..expr import Alt, Expr, Repeat, Rule, Seq
from ..limits import checkpoint

_Moves = defaultdict[Hashable, list[Hashable]]


def rivals_of(root: Expr, uses: Collection[Expr], lazy: Iterable[Expr]) -> dict[Expr, list[Expr]]:
    """For each use of a terminal, the `lazy` uses that can come in its place."""
    forward, backward = _empty_moves(root, uses)
    rivals: defaultdict[Expr, list[Expr]] = defaultdict(list)
    for use in lazy:
        for place in _reached(forward, _reached(backward, [(use, "start")])):
            match place:
                case (Expr() as other, "start") if other in uses and other is not use:
                    rivals[other].append(use)
    return rivals


def _empty_moves(root: Expr, uses: Collection[Expr]) -> tuple[_Moves, _Moves]:
    """The moves between the starts and the ends of the parts that take no terminal, both ways."""
    forward: _Moves = defaultdict(list)
    backward: _Moves = defaultdict(list)
    parts, seen = [root], {root}
    for part in parts:
        checkpoint()
        if part in uses:
            continue
        start, end = (part, "start"), (part, "end")
        moves = []
        if isinstance(part, Seq):
            moves += [(start, (part.items[0], "start")), ((part.items[-1], "end"), end)]
            moves += [((one, "end"), (other, "start")) for one, other in pairwise(part.items)]
        elif isinstance(part, Alt | Rule | Repeat):
            for child in part.children:
                moves += [(start, (child, "start")), ((child, "end"), end)]
        if isinstance(part, Repeat) and part.high != 1:
            moves.append(((part.item, "end"), (part.item, "start")))
        if part.nullable:
            moves.append((start, end))
        for source, target in moves:
            forward[source].append(target)
            backward[target].append(source)
        parts += [child for child in part.children if child not in seen]
        seen.update(part.children)
    return forward, backward


def _reached(moves: _Moves, starts: Iterable[Hashable]) -> list[Hashable]:
    order = list(starts)
    seen = set(order)
    for place in order:
        checkpoint()
        order += [target for target in moves[place] if target not in seen]
        seen.update(moves[place])
    return order
