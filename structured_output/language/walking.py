"""Visit the parts of an expression."""

from collections.abc import Iterator

from .expr import Expr, Island, Rule


def walk(root: Expr) -> Iterator[Expr]:
    """Each expression that `root` reaches, once."""
    seen, stack = {root}, [root]
    while stack:
        node = stack.pop()
        yield node
        for child in node.children:
            if child not in seen:
                seen.add(child)
                stack.append(child)


def outline(root: Expr) -> set[Expr]:
    """What `root` reaches without entering a regular part, a rule or a document."""
    parts, pending = {root}, [root]
    while pending:
        node = pending.pop()
        if not node.regular and not isinstance(node, Island | Rule):
            fresh = set(node.children) - parts
            parts |= fresh
            pending += fresh
    return parts


def documents_in(root: Expr) -> list[Island]:
    return [part for part in outline(root) if isinstance(part, Island)]
