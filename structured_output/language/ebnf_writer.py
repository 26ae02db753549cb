"""Write a language in EBNF, in the form that xgrammar runs fastest."""

from . import charset
from .automaton import Automaton, TooManyStatesError, as_rules
from .expr import (
    Alt,
    And,
    Chars,
    EmbeddedDocument,
    Expr,
    Lexeme,
    Not,
    Repeat,
    Rule,
    Seq,
    Text,
    Token,
    Tokens,
    UnorderedList,
)
from .limits import checkpoint
from .walking import walk

# Up to this size, an automaton is faster in xgrammar than the expression that it comes from.
_SMALL_AUTOMATON = 2_000
# Few tokens are made of so few different characters, such as digits or whitespace.
_NARROW = 22


def to_ebnf(language: Expr) -> str:
    """GBNF from the rule `root`, with `Token(id)` for a control token. Raises `ConstraintError`."""
    return _Writer().write(language)


class _Writer:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._names: dict[Expr, str] = {}
        self._pending: list[Expr] = []
        self._automaton = Automaton()

    def write(self, root: Expr) -> str:
        start = f"root ::= {self._symbol(root)}"
        for node in self._pending:
            checkpoint()
            body = self._body(node)
            self._lines.append(f"{self._names[node]} ::= {body}")
        return "\n".join([start, *self._lines, ""])

    def _symbol(self, node: Expr) -> str:
        match node:
            case Lexeme(item):
                return self._symbol(item)
            case Token(token_id):
                return f"Token({token_id})"
            case Text(value):
                return '"' + "".join(_character(ord(c)) for c in value) + '"'
            case Chars(members):
                spans = (f"{_character(a)}-{_character(b)}" for a, b in charset.ranges(members))
                return f"[{''.join(spans)}]" if members else r"[^\u0000-\U0010ffff]"
            case Repeat(Chars() | Text() as item, 0, None):
                return self._symbol(item) + "*"
        if node not in self._names:
            self._names[node] = f"r{len(self._names)}"
            self._pending.append(node)
        return self._names[node]

    def _body(self, node: Expr) -> str:
        if node.regular and (rules := self._as_automaton(node)):
            return self._symbol(rules)
        match node:
            case Tokens():
                ids = (one for first, last in node.ranges for one in range(first, last + 1))
                return " | ".join(f"Token({one})" for one in ids)
            case UnorderedList():
                return self._symbol(node.as_rules())
            case Rule(item) | EmbeddedDocument(item):
                return self._inline(item, 3)
        return self._inline(node, 3, force=True)

    def _inline(self, node: Expr, depth: int, force: bool = False) -> str:
        """xgrammar is fastest within one rule, so the first few levels are written in place."""
        if depth and (force or not node.regular):
            match node:
                case Seq(items):
                    return " ".join(self._inline(item, depth - 1) for item in items)
                case Alt(items):
                    return f"({' | '.join(self._inline(item, depth - 1) for item in items)})"
                case Repeat(item, 0, None):
                    return f"({self._inline(item, depth - 1)})*"
                case Repeat(item, low, high):
                    return f"{self._symbol(item)}{{{low},{'' if high is None else high}}}"
        return self._symbol(node)

    def _as_automaton(self, node: Expr) -> Expr | None:
        """xgrammar has no `and` or `not`, and walks the vocabulary anew at each counted repeat."""
        if isinstance(node, And | Not):
            return as_rules(self._automaton.table(node))
        if any(isinstance(part, Rule) for part in walk(node)):
            return None
        parts = list(walk(node))
        wide = any(isinstance(p, Chars) and charset.size(p.members) > _NARROW for p in parts)
        if wide and any(isinstance(part, Repeat | And | Not) for part in parts):
            try:
                return as_rules(self._automaton.table(node, _SMALL_AUTOMATON))
            except TooManyStatesError:
                pass
        return None


def _character(code: int) -> str:
    if code < 0x80 and chr(code).isalnum():
        return chr(code)
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"
