"""Write a language in llguidance's dialect of Lark.

llguidance lexes greedily and never backs up. So a terminal is longer than one character only
where it is the whole language, or where a `Lexeme` says that this is safe.
"""

import json
import re
from weakref import WeakKeyDictionary

from structured_output.language import charset
from structured_output.language.automaton import Automaton, as_rules
from structured_output.language.expr import (
    NOTHING,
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
    lexeme,
    text,
)
from structured_output.language.limits import checkpoint

_INLINE_DEPTH = 4
_MAX_PATTERN = 2_000
_MAX_GROUPS = 60  # The regex parser has a limit on nesting.
_NOT_PLAIN = re.compile("[^A-Za-z0-9_]")
_VALID_UTF8 = "/(?s:.*)/"

_patterns: WeakKeyDictionary[Expr, str | None] = WeakKeyDictionary()


def write_lark(language: Expr) -> str:
    return _Writer().write(lexeme(language) if language.regular else language)


class _Writer:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._rules: dict[Expr, str] = {}
        self._terminals: dict[Expr, str] = {}
        self._pending: list[Expr] = []

    def write(self, root: Expr) -> str:
        start = f"start: {self._symbol(root, _INLINE_DEPTH)}"
        for node in self._pending:
            checkpoint()
            body = self._body(node, _INLINE_DEPTH)
            self._lines.append(f"{self._rules[node]}: {body}")
        return "\n".join([start, *self._lines])

    def _symbol(self, node: Expr, depth: int) -> str:
        if type(node) is Rule and type(node.item) is Lexeme:
            node = node.item
        if type(node) is Lexeme:
            return self._terminal(node.item)
        if depth and not node.regular and type(node) in (Seq, Alt):
            body = self._body(node, depth - 1)
            return body if type(node) is Seq else f"({body})"
        if name := self._rules.get(node):
            return name
        if type(node) is Token:
            return f"<[{node.id}]>"
        if type(node) is Tokens:
            return f"<[{','.join(f'{first}-{last}' for first, last in node.ranges)}]>"
        if type(node) is Chars or (type(node) is Text and len(node.value) < 2):
            return self._terminal(node)
        name = self._rules[node] = f"r{len(self._rules)}"
        self._pending.append(node)
        return name

    def _body(self, node: Expr, depth: int) -> str:
        if type(node) is Rule or type(node) is EmbeddedDocument:
            if type(node.item) not in (Seq, Alt):
                return self._symbol(node.item, depth)
            node = node.item
        match node:
            case Seq(items):
                return " ".join([self._symbol(item, depth) for item in items])
            case Alt(items):
                return " | ".join([self._symbol(item, depth) for item in items])
            case Repeat(item, low, high):
                return self._symbol(item, 0) + _quantifier(low, high)
            case UnorderedList():
                return self._unordered(node, self._rules[node])
            case Text(value):
                return " ".join(self._terminal(text(character)) for character in value)
        return self._symbol(as_rules(Automaton().table(node)), 0)

    def _unordered(self, node: UnorderedList, name: str) -> str:
        """Two rules, whose parameter has a bit for each item that has come."""
        previous = node.previous
        complete = f" %if bit_set({node.required[-1]})" if node.required else ""
        options = []
        for index, item in enumerate(node.items):
            due = f"bit_clear({index})"
            due = f"and({due}, bit_set({previous[index]}))" if index in previous else due
            options.append(f"{self._symbol(item, 1)} {name}b::set_bit({index}) %if {due}")
        more = f"{self._symbol(node.separator, 0)} {name}a::_"
        if node.extra is NOTHING:
            more += f" %if not(is_ones([0:{len(node.items)}]))"
        else:
            options.append(f"{self._symbol(node.extra, 0)} {name}b::_{complete}")
        self._lines.append(f"{name}a::_ : {' | '.join(options)}")
        self._lines.append(f'{name}b::_ : {more} | ""{complete}')
        return f"{name}a::0x0"

    def _terminal(self, node: Expr) -> str:
        name = self._terminals.get(node)
        if name is None:
            if type(node) is Text:
                return _quoted(node.value)
            pattern = _pattern(node)
            body = self._terminal_body(node) if pattern is None else f"/{pattern}/"
            name = self._terminals[node] = f"T{len(self._terminals)}"
            self._lines.append(f"{name}: {body}")
        return name

    def _terminal_body(self, node: Expr) -> str:
        checkpoint()
        match node:
            case Seq(items):
                return " ".join(map(self._terminal, items))
            case Alt(items):
                return " | ".join(map(self._terminal, items))
            case Repeat(item, low, high):
                return self._terminal(item) + _quantifier(low, high)
        # llguidance negates sets of bytes, so some item must keep the text valid UTF-8.
        items = node.children if isinstance(node, And) else (node,)
        wanted = [self._terminal(item) for item in items if not isinstance(item, Not)]
        banned = [f"~{self._terminal(item.item)}" for item in items if isinstance(item, Not)]
        return " & ".join([*(wanted or [_VALID_UTF8]), *banned])


def _pattern(node: Expr) -> str | None:
    """A regex for `node`, unless it needs `and` or `not`, or is better written in shared parts."""
    if node not in _patterns:
        _patterns[node] = _write_pattern(node)
    return _patterns[node]


def _write_pattern(node: Expr) -> str | None:
    match node:
        case Chars(members):
            ends = (map(_character, dict.fromkeys(span)) for span in charset.ranges(members))
            return f"[{''.join(map('-'.join, ends))}]" if members else r"[^\x00-\x{10ffff}]"
        case Text(value):
            return _NOT_PLAIN.sub(lambda found: _character(ord(found[0])), value)
        case And() | Not():
            return None
    parts = [part for child in node.children if (part := _pattern(child)) is not None]
    if len(parts) < len(node.children):
        return None
    is_atom = type(node) is Repeat and type(node.item) in (Chars, Alt)
    pattern = "".join(parts) if type(node) is Seq or is_atom else f"(?:{'|'.join(parts)})"
    pattern += _quantifier(node.low, node.high) if type(node) is Repeat else ""
    return pattern if len(pattern) <= _MAX_PATTERN and pattern.count("(") < _MAX_GROUPS else None


def _character(code: int) -> str:
    if code < 0x80 and chr(code).isalnum():
        return chr(code)
    return rf"\x{code:02x}" if code < 0x80 else rf"\x{{{code:x}}}"


def _quantifier(low: int, high: int | None) -> str:
    return "*" if (low, high) == (0, None) else f"{{{low},{'' if high is None else high}}}"


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
