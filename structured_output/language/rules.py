"""Turn named, possibly recursive definitions into one expression."""

from collections.abc import Mapping

from ..errors import ConstraintError
from .expr import EMPTY, NOTHING, Alt, Expr, Repeat, Rule
from .limits import checkpoint
from .walking import rebuilt, walk

_MAX_INLINE_DEPTH = 60


def link(root: Rule, named: Mapping[str, Rule]) -> Expr:
    """`root`, with the rules that are not recursive written in place and the useless ones gone."""
    productive = _productive(root)
    if root not in productive:
        stuck = next(name for name, rule in named.items() if rule is root)
        raise ConstraintError(f"rule '{stuck}' can never finish; give it an alternative that ends")
    done: dict[Expr, Expr] = {}
    entered: set[Rule] = set()
    kept: list[Rule] = []

    def keep(rule: Rule) -> Rule:
        if rule not in kept:
            kept.append(rule)
        return rule

    def inline(node: Expr, depth: int) -> Expr:
        if node not in productive:
            return NOTHING
        if node.regular:
            return node
        if node not in done:
            checkpoint()
            if isinstance(node, Rule):
                if node in entered or depth > _MAX_INLINE_DEPTH:
                    return keep(node)
                entered.add(node)
                node.item = inline(node.item, depth + 1)
                done[node] = node.item if node.item.regular else node
            else:
                done[node] = rebuilt(node, lambda child: inline(child, depth + 1))
        return done[node]

    result = inline(root, 0)
    for rule in kept:
        if rule not in entered:
            inline(rule, 0)
    return result


def _productive(root: Expr) -> set[Expr]:
    """The expressions that hold at least one finite text."""
    users: dict[Expr, list[Expr]] = {EMPTY: []}
    missing: dict[Expr, int] = {}
    for node in walk(root):
        for child in set(node.children):
            users.setdefault(child, []).append(node)
        if node.regular or (isinstance(node, Repeat) and node.low == 0):
            missing[node] = int(node is NOTHING)
        else:
            missing[node] = 1 if isinstance(node, Alt) else len(set(node.children))
    found = [node for node, count in missing.items() if count == 0]
    for node in found:
        for user in users.get(node, ()):
            missing[user] -= 1
            if missing[user] == 0:
                found.append(user)
    return set(found)
