"""Visit the parts of an expression."""

from collections.abc import Callable, Iterator

from .expr import Alt, EmbeddedDocument, Expr, Repeat, Rule, Seq, Tokens, alt, repeat, seq


def walk(root: Expr, enters_documents: bool = True) -> Iterator[Expr]:
    """Each expression that `root` reaches, once."""
    seen, stack = {root}, [root]
    while stack:
        node = stack.pop()
        yield node
        for child in (
            node.children if enters_documents or type(node) is not EmbeddedDocument else ()
        ):
            if child not in seen:
                seen.add(child)
                stack.append(child)


def rebuilt(node: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """A sequence, choice or repeat with each child changed. Anything else stays as it is."""
    match node:
        case Seq(items):
            return seq(*map(change, items))
        case Alt(items):
            return alt(*map(change, items))
        case Repeat(item, low, high):
            return repeat(change(item), low, high)
    return node


def _outline(root: Expr) -> set[Expr]:
    """What `root` reaches without entering a regular part or a document."""
    parts, pending = {root}, [root]
    while pending:
        node = pending.pop()
        if not node.regular and not isinstance(node, EmbeddedDocument):
            fresh = set(node.children) - parts
            parts |= fresh
            pending += fresh
    return parts


def documents_in(root: Expr) -> list[EmbeddedDocument]:
    return [part for part in _outline(root) if isinstance(part, EmbeddedDocument)]


def needs_the_matcher(root: Expr) -> bool:
    """Whether it has a part that no backend is given a grammar for."""
    return any(
        (isinstance(part, Tokens) and part.has_text)
        or (isinstance(part, EmbeddedDocument) and part.compiled.is_styled)
        for part in _outline(root)
    )


def is_recursive(root: Expr) -> bool:
    """Whether it has a rule outside its documents, which no automaton can follow."""
    return any(isinstance(part, Rule) for part in _outline(root))
