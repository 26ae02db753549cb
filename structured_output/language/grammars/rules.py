"""Turn named, possibly recursive definitions into one expression."""

from collections.abc import Callable, Mapping

from ...errors import ConstraintError
from ..expr import EMPTY, NOTHING, Alt, EmbeddedDocument, Expr, Repeat, Rule
from ..limits import checkpoint
from ..walking import rebuilt, walk
from .recursion import with_repeats

_MAX_INLINE_DEPTH = 60


def link(root: Rule, name: str, changes: Mapping[Rule, Callable[[Expr], Expr]] = {}) -> Expr:
    """`root`, with the rules that are not recursive written in place and the useless ones gone.

    Each of `changes` is made to the body of its rule, once the rules in that body are in place.
    """
    productive = _productive(root)
    if root not in productive:
        raise ConstraintError(f"rule '{name}' can never finish; give it an alternative that ends")
    done: dict[Expr, Expr] = {}
    entered: set[Rule] = set()
    kept: set[Rule] = set()
    postponed: list[Rule] = []

    def inline(node: Expr, depth: int) -> Expr:
        if node not in productive:
            return NOTHING
        if node.regular:
            return node
        if node not in done:
            checkpoint()
            if isinstance(node, Rule):
                if node in entered or depth > _MAX_INLINE_DEPTH:
                    kept.add(node)
                    postponed.append(node)
                    return node
                entered.add(node)
                node.item = inline(node.item, depth + 1)
                if node in kept:
                    node.item = with_repeats(node)
                if node in changes:
                    node.item = changes[node](node.item)
                stays = not node.item.regular or node.max_tokens is not None
                done[node] = node if stays else node.item
            else:
                done[node] = rebuilt(node, lambda child: inline(child, depth + 1))
        return done[node]

    result = inline(root, 0)
    for rule in postponed:
        if rule not in entered:
            inline(rule, 0)
    return result


def _productive(root: Expr) -> set[Expr]:
    """The expressions that hold at least one finite text."""
    users: dict[Expr, list[Expr]] = {EMPTY: []}
    missing: dict[Expr, int] = {}
    for node in walk(root, enters_documents=False):
        for child in set(node.children):
            users.setdefault(child, []).append(node)
        if (
            node.regular
            or isinstance(node, EmbeddedDocument)
            or (isinstance(node, Repeat) and node.low == 0)
        ):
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
