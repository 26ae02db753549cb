"""Which terminals a lazy one competes with.

In `start: call* TEXT`, where `call` starts with a lazy `TEXT "<tool>"`, llguidance's lexer ends at
the first `<tool>`, and a call must follow. If the last `TEXT` could hold `<tool>` too, the grammar
would allow any text at all.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ...expr import Alt, Expr, Repeat, Rule, Seq
from ...limits import checkpoint
from ...walking import walk

_Uses = frozenset[Expr]


class _Edges(NamedTuple):
    """The uses of terminals that can start a part, and that can extend it once it could end."""

    first: _Uses = frozenset()
    onward: _Uses = frozenset()
    can_be_empty: bool = False


def rivals_of(root: Expr, uses: Collection[Expr], lazy: set[Expr]) -> dict[Expr, set[Expr]]:
    """For each use of a terminal, the `lazy` uses that can come in its place."""
    parts = [part for part in walk(root) if part not in uses][::-1]
    edges = defaultdict(_Edges, {use: _Edges(frozenset([use])) for use in uses})
    contests: set[tuple[_Uses, _Uses]] = set()
    has_changed = True
    while has_changed:
        has_changed, contests = False, set()
        for part in parts:
            checkpoint()
            found = _edges_of(part, (edges[child] for child in part.children), contests)
            has_changed |= found != edges[part]
            edges[part] = found
    rivals: defaultdict[Expr, set[Expr]] = defaultdict(set)
    for one, other in contests:
        for losers, winners in ((one, other & lazy), (other, one & lazy)):
            for use in losers if winners else ():
                rivals[use] |= winners - {use}
    return rivals


def _edges_of(part: Expr, children: Iterator[_Edges], contests: set[tuple[_Uses, _Uses]]) -> _Edges:
    """Adds to `contests` each two sets of uses that the part lets come in one place."""
    first = onward = frozenset[Expr]()
    can_be_empty = not isinstance(part, Alt | Rule)
    for child in children:
        if isinstance(part, Seq):
            contests.add((onward, child.first))
            first |= child.first if can_be_empty else set()
            onward = child.onward | (onward if child.can_be_empty else set())
            can_be_empty &= child.can_be_empty
        elif isinstance(part, Repeat):
            again = child.first if part.high != 1 else frozenset()
            contests.add((child.onward, again))
            first, onward = child.first, child.onward | again
            can_be_empty = child.can_be_empty or part.low == 0
        else:
            contests.add((first, child.first))
            first, onward = first | child.first, onward | child.onward
            can_be_empty |= child.can_be_empty
    can_be_empty &= bool(part.children) or part.nullable
    return _Edges(first, onward | first if can_be_empty else onward, can_be_empty)
