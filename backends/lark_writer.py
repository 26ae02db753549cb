"""Write a language in llguidance's dialect of Lark.

llguidance lexes greedily and never backs up. So a terminal is longer than one character only
where it is the whole language, or where a `Lexeme` says that this is safe.
"""

from structured_output.language import charset
from structured_output.language.automaton import Automaton, as_rules
from structured_output.language.expr import (
    Alt,
    And,
    Chars,
    Expr,
    Json,
    Lexeme,
    Not,
    Repeat,
    Rule,
    Seq,
    Text,
    Token,
    lexeme,
    text,
)
from structured_output.language.limits import checkpoint

_NOTHING = r"/[^\x00-\x{10ffff}]/"
_VALID_UTF8 = "/(?s:.*)/"


def write_lark(language: Expr) -> str:
    return _Writer().write(lexeme(language) if language.regular else language)


class _Writer:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._rules: dict[Expr, str] = {}
        self._terminals: dict[Expr, str] = {}
        self._pending: list[Expr] = []

    def write(self, root: Expr) -> str:
        start = f"start: {self._symbol(root)}"
        for node in self._pending:
            checkpoint()
            body = self._rule_body(node)
            self._lines.append(f"{self._rules[node]}: {body}")
        return "\n".join([start, *self._lines])

    def _symbol(self, node: Expr) -> str:
        match node:
            case Lexeme(item):
                return self._terminal(item)
            case Token(token_id):
                return f"<[{token_id}]>"
            case Text(""):
                return '""'
            case Chars():
                return self._terminal(node)
            case Text(value) if len(value) == 1:
                return self._terminal(node)
        if node not in self._rules:
            self._rules[node] = f"r{len(self._rules)}"
            self._pending.append(node)
        return self._rules[node]

    def _rule_body(self, node: Expr) -> str:
        match node:
            case Text(value):
                return " ".join(self._symbol(text(character)) for character in value)
            case Seq(items):
                return " ".join(map(self._symbol, items))
            case Alt(items):
                return " | ".join(map(self._symbol, items))
            case Repeat(item, low, high):
                return self._symbol(item) + _quantifier(low, high)
            case Rule(item):
                return self._symbol(item)
            case Json(schema):
                return f"%json {schema}"
        return self._symbol(as_rules(Automaton().table(node)))

    def _terminal(self, node: Expr) -> str:
        name = self._terminals.get(node)
        if name is None:
            checkpoint()
            body = self._terminal_body(node)
            name = self._terminals[node] = f"T{len(self._terminals)}"
            self._lines.append(f"{name}: {body}")
        return name

    def _terminal_body(self, node: Expr) -> str:
        match node:
            case Chars(members):
                spans = "".join(rf"\x{{{a:x}}}-\x{{{b:x}}}" for a, b in charset.ranges(members))
                return f"/[{spans}]/" if members else _NOTHING
            case Text(value):
                return _quoted(value)
            case Seq(items):
                return " ".join(map(self._terminal, items))
            case Alt(items):
                return " | ".join(map(self._terminal, items))
            case Repeat(item, low, high):
                return self._terminal(item) + _quantifier(low, high)
            case And(items):
                # llguidance negates sets of bytes, so some item must keep the text valid UTF-8.
                wanted = [self._terminal(item) for item in items if not isinstance(item, Not)]
                banned = [
                    f"~{self._terminal(item.item)}" for item in items if isinstance(item, Not)
                ]
                return " & ".join([*(wanted or [_VALID_UTF8]), *banned])
            case Not(item):
                return f"{_VALID_UTF8} & ~{self._terminal(item)}"
        raise AssertionError(f"{type(node).__name__} cannot be part of a terminal")


def _quantifier(low: int, high: int | None) -> str:
    return "*" if (low, high) == (0, None) else f"{{{low},{'' if high is None else high}}}"


_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x20), ord('"'), ord("\\"), 0x7F)}


def _quoted(value: str) -> str:
    return f'"{value.translate(_ESCAPES)}"'
