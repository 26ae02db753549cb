"""Read the text of a Lark grammar."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...limits import MAX_REPEAT, checkpoint
from ...scanner import Scanner
from ..rule_options import binding_options
from .parameters import read_condition, read_parameter
from .syntax import (
    Choice,
    Definition,
    Grammar,
    Loop,
    Name,
    Node,
    Operation,
    Pattern,
    Sequence,
    Special,
)

_COMMENT = r"(?:#|//)[^\n]*+"
_GAP = rf"(?:[ \t\r]|\\[ \r]*\n|{_COMMENT})*+"
_LINES = rf"(?:\s|{_COMMENT})*+"
_NAME = r"_*[A-Za-z](?:\w|-(?!>))*+"
_STRING = r'"((?:[^"\\\n]|\\.)*+)"'
_LIBRARIES = ("common", "unicode", "python", "lark")
_SETTINGS = ("allow_initial_skip", "ignore_once", "no_forcing", "allow_invalid_utf8")


def parse(source: str) -> Grammar:
    """Raises `SourceError`."""
    scanner = Scanner(source)
    grammar = _Parser(scanner).parse()
    scanner.expect(r"\Z", "a rule, 'name: ...'")
    return grammar


def _library(name: str) -> str:
    """One of Lark's own grammars. Importing Lark would take longer than most compiles."""
    spec = find_spec("lark")
    assert spec and spec.origin
    return (Path(spec.origin).parent / "grammars" / f"{name}.lark").read_text("utf-8")


class _Parser:
    """It reads up to the end of the text, or to the brace that closes a nested grammar."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._grammar = Grammar(scanner)
        self._libraries: dict[str, Grammar] = {}
        #: After `%override` and `%extend`, which may come before the definition that they change.
        self._changes: list[tuple[str, Definition]] = []
        self._open_brackets = 0
        #: Where the last gap ended, and in how many brackets. Many patterns are tried there.
        self._past_a_gap = -1, 0

    def parse(self) -> Grammar:
        scanner = self._scanner
        while scanner.take(_LINES) and not scanner.peek(r"\}|\Z"):
            if directive := scanner.take(r"%(\w+)"):
                self._directive(directive[1], directive.start())
            else:
                definition = self._definition()
                self._define(definition.name, definition, definition.at)
            self._expect(r"\n|\Z|(?=\})", "the end of the line")
        for kind, change in self._changes:
            old = self._grammar.definitions.get(change.name)
            if old is None or old.body is None or change.body is None:
                scanner.fail(f"cannot %{kind} '{change.name}', which is not defined", change.at)
            if kind == "override" and change.is_terminal:
                # Replace only this grammar's entry, so that a library's other terminals still use
                # the original.
                self._grammar.definitions[change.name] = change
                continue
            # Each body uses the names of its own grammar, so each becomes a definition of its own.
            parts = [Definition(**vars(old))] * (kind == "extend") + [change]
            names = [f"{change.name} {change.at} {index}" for index in range(len(parts))]
            old.grammar.definitions |= dict(zip(names, parts, strict=True))
            arguments: list[Node] = [Name(one, old.at) for one in old.placeholders]
            old.options = {}
            old.body = Choice([Name(name, old.at, arguments) for name in names])
        return self._grammar

    def _take(self, pattern: str) -> Any:
        scanner = self._scanner
        if (place := (scanner.at, self._open_brackets)) != self._past_a_gap:
            scanner.take(_LINES if self._open_brackets else _GAP)
            self._past_a_gap = scanner.at, place[1]
        return scanner.take(pattern)

    def _expect(self, pattern: str, what: str) -> Any:
        return self._take(pattern) or self._scanner.fail(f"expected {what}")

    def _extension(self, dialect: str = "llguidance") -> None:
        if self._grammar.dialect != "xgrammar":
            self._grammar.dialect = dialect

    def _define(self, name: str, definition: Definition, at: int) -> None:
        if self._grammar.definitions.setdefault(name, definition) is not definition:
            self._scanner.fail(f"'{name}' is defined twice", at)

    def _directive(self, name: str, at: int) -> None:
        grammar, scanner = self._grammar, self._scanner
        if name == "ignore":
            grammar.ignored.append(self._choice())
        elif name == "import":
            self._import(at)
        elif name == "declare":
            while found := self._take(_NAME):
                self._define(found[0], Definition(found[0], found.start(), grammar), found.start())
        elif name in ("override", "extend"):
            self._changes.append((name, self._definition()))
        elif name in ("llguidance", "grammar_options"):
            self._extension("llguidance" if name == "llguidance" else "xgrammar")
            settings = self._json()
            if not isinstance(settings, dict):
                scanner.fail(f"%{name} takes a JSON object", at)
            for key, value in settings.items():
                if key not in _SETTINGS or (key == "allow_invalid_utf8" and value):
                    scanner.fail(f"the setting '{key}' is not supported", at)
            grammar.settings |= settings
        else:
            scanner.fail(f"%{name} is not supported", at)

    def _import(self, at: int) -> None:
        """Lark's own libraries only: a request's grammar must not read the server's files."""
        path = "".join(self._expect(r"[\w. ]+", "a name such as common.INT")[0].split())
        if listed := self._take(r"\(([\w\s,]*)\)"):
            names = [(name, name) for name in listed[1].replace(",", " ").split()]
        else:
            path, _, name = path.rpartition(".")
            names = [(name, self._expect(_NAME, "a name")[0] if self._take("->") else name)]
        if path not in _LIBRARIES:
            self._scanner.fail(
                f"cannot %import from '{path}'; paste its rules into the grammar", at
            )
        if path not in self._libraries:
            self._libraries[path] = _Parser(_Library(_library(path), self._scanner, at)).parse()
        for name, alias in names:
            if name not in self._libraries[path].definitions:
                self._scanner.fail(f"{path} has no '{name}'", at)
            self._define(alias, self._libraries[path].definitions[name], at)

    def _definition(self) -> Definition:
        head = self._expect(rf"[?!]{{0,2}}({_NAME})", "a rule, 'name: ...'")
        definition = Definition(head[1], head.start(), self._grammar)
        if listed := self._take(r"\{([\w\s,]+)\}"):
            definition.placeholders = listed[1].replace(",", " ").split()
        if self._take("::_"):
            self._extension()
            definition.has_parameter = True
        if self._take(r"\["):
            self._extension()
            with self._scanner.blaming(head.start()):
                definition.options = binding_options(self._options())
        # A priority chooses among the parses of a text, and does not bear on which texts parse.
        self._take(r"\.\s*[+-]?\d+")
        self._expect(":", f"':' after '{head[1]}'")
        definition.body = self._choice()
        return definition

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = {}
        while not self._take(r"\]"):
            name = self._expect(r"\w+", "an option or ']'")[0]
            if not self._take("="):
                options[name] = True
            elif number := self._take(r"[+-]?\d{1,18}(\.\d*)?([eE][+-]?\d+)?"):
                options[name] = float(number[0]) if number[1] or number[2] else int(number[0])
            else:
                options[name] = self._atom() or self._scanner.fail("expected a value")
            if name in ("suffix", "stop") and not isinstance(options[name], Pattern | Name):
                self._scanner.fail(f"{name} takes a text, a regex or a terminal")
            self._take(",")
        return options

    def _choice(self) -> Node:
        options = [self._alternative()]
        while self._take(rf"{_LINES}\|"):
            options.append(self._alternative())
        return options[0] if len(options) == 1 else Choice(options)

    def _alternative(self) -> Node:
        start, parts = self._scanner.at, [self._sequence()]
        while self._take("&"):
            self._extension()
            parts.append(self._sequence())
        node = parts[0] if len(parts) == 1 else Sequence([Operation("&", [*parts], start)])
        if self._take("->"):
            self._expect(_NAME, "an alias")
        if self._take(r"%if\b"):
            node.condition = read_condition(self._scanner)
        return node

    def _sequence(self) -> Sequence:
        items = []
        while item := self._atom():
            while counts := self._counts():
                item = Loop(item, *counts)
            items.append(item)
        return Sequence(items)

    def _counts(self) -> tuple[int, int | None] | None:
        if not (symbol := self._take("[*+?]|(?=[~{])")):
            return None
        if symbol[0]:
            return int(symbol[0] == "+"), 1 if symbol[0] == "?" else None
        found = self._take(r"~\s*(\d{1,18})(?:\s*(\.\.)\s*(\d{1,18}))?")
        if not found and (
            found := self._take(r"\{\s*+(?=[\d,])(\d{,18}+)\s*+(,?)\s*+(\d{,18})\s*+\}")
        ):
            self._extension()
        if not found:
            return None
        low = int(found[1] or 0)
        high = int(found[3]) if found[3] else None if found[2] else low
        if max(low, high or 0) > MAX_REPEAT or (high is not None and high < low):
            problem = f"repeat counts must be in order and at most {MAX_REPEAT:,}"
            self._scanner.fail(problem, found.start())
        return low, high

    def _atom(self) -> Node | None:
        checkpoint()
        scanner = self._scanner
        if found := self._take(_NAME):
            return self._name(found[0], found.start())
        at = scanner.at
        if not scanner.peek(r'["/(\[~<%@]'):
            return None
        if found := scanner.take(rf"{_STRING}(?:[ \t]*\.\.[ \t]*{_STRING}|(i?))"):
            return Pattern(found[1], found[3] or "", False, at, found[2])
        if found := scanner.take(r"(?s)/((?:[^/\\]|\\.)++)/([imslux]*)"):
            return Pattern(found[1], found[2], True, at)
        if found := scanner.take(r"[(\[]"):
            self._open_brackets += 1
            inner = self._choice()
            closer = ")" if found[0] == "(" else "]"
            if not self._take("\\" + closer):
                scanner.fail(f"expected a '{closer}' to close this '{found[0]}'", at)
            self._open_brackets -= 1
            return inner if closer == ")" else Loop(inner, 0, 1)
        if scanner.peek('["/]'):
            scanner.fail("a text or a regex is not closed")
        node = self._extended_atom(at)
        if node:
            self._extension()
        return node

    def _extended_atom(self, at: int) -> Node | None:
        scanner = self._scanner
        if scanner.take("~"):
            return Operation("~", [self._atom() or scanner.fail("expected a terminal")], at)
        if found := scanner.take(r"<\[[^<>]*\]>|<[^<>\s]+>"):
            return Special("token", found[0], at)
        if found := scanner.take(r"%(json|regex)\b"):
            return Special(found[1], self._json(), at)
        if scanner.take(r"%lark\s*\{"):
            nested = _Parser(scanner).parse()
            scanner.expect(r"\}", "'}'")
            nested.dialect = "llguidance" if nested.dialect == "lark" else nested.dialect
            return Special("lark", nested, at)
        if found := scanner.peek(r"%(?!if\b)\w+|@[\w-]+"):
            scanner.fail(f"{found[0]} is not supported; write its rules in the grammar")
        return None

    def _name(self, name: str, at: int) -> Name:
        node = Name(name, at)
        if self._scanner.take("::"):
            node.parameter = read_parameter(self._scanner)
        elif self._take(r"\{(?!\s*[\d,])"):
            while not node.arguments or self._take(","):
                node.arguments.append(self._atom() or self._scanner.fail("expected an argument"))
            self._expect(r"\}", "'}'")
        return node

    def _json(self) -> Any:
        scanner = self._scanner
        scanner.take(r"\s*")
        try:
            value, scanner.at = json.JSONDecoder().raw_decode(scanner.source, scanner.at)
        except ValueError as error:
            problem = getattr(error, "msg", error)
            scanner.fail(f"invalid JSON: {problem}", getattr(error, "pos", scanner.at))
        return value


class _Library(Scanner):
    """An error in a library is reported where the grammar imports it."""

    def __init__(self, source: str, importer: Scanner, imported_at: int) -> None:
        super().__init__(source)
        self._importer, self._imported_at = importer, imported_at

    def message(self, problem: str, at: int) -> str:
        return self._importer.message(problem, self._imported_at)
