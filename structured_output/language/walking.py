"""Visit the parts of an expression."""

from collections.abc import Iterator

from .expr import EmbeddedDocument, Expr, Rule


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


def _outline(root: Expr) -> set[Expr]:
    """What `root` reaches without entering a regular part, a rule or a document."""
    parts, pending = {root}, [root]
    while pending:
        node = pending.pop()
        if not node.regular and not isinstance(node, EmbeddedDocument | Rule):
            fresh = set(node.children) - parts
            parts |= fresh
            pending += fresh
    return parts


def documents_in(root: Expr) -> list[EmbeddedDocument]:
    return [part for part in _outline(root) if isinstance(part, EmbeddedDocument)]


def is_recursive(root: Expr) -> bool:
    """Whether it has a rule outside its documents, which no automaton can follow."""
    return any(isinstance(part, Rule) for part in _outline(root))
