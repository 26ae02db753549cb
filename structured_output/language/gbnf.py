"""GBNF, llama.cpp's grammar format, and the EBNF of xgrammar, which differs only in layout."""

import re
from collections.abc import Callable
from typing import NoReturn

from ..errors import ConstraintError, UnsupportedError
from . import charset
from .expr import ANY_CHAR, Expr, Rule, alt, both, chars, optional, repeat, seq, text
from .limits import MAX_REPEAT, checkpoint
from .regex import regex_language
from .rules import link

_GAP = r"(?:\s|#[^\r\n]*+)*+"
_NAME = r"[A-Za-z0-9_-]++"
# xgrammar's names may have dots, where llama.cpp reads a dot as any character.
_DOTTED_NAME = re.compile(rf"{_NAME}(?:\.{_NAME})*+")
_HEAD = re.compile(rf"({_DOTTED_NAME.pattern}){_GAP}::=")
_ESCAPE = r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))"
_NAMED_ESCAPES = dict(zip("nrtabfve0", "\n\r\t\a\b\f\v\x1b\0", strict=True))
#: What a JSON string can hold without an escape.
_UNESCAPED = repeat(chars(charset.complement(charset.union((0, 0x20), charset.of('"\\')))))


def is_gbnf(source: str) -> bool:
    return _HEAD.match(re.sub(_GAP, "", source, count=1)) is not None


def gbnf_language(source: str, token: Callable[[str | int], Expr]) -> Expr:
    """The language of the rule `root`. `token` finds a token by its name or id."""
    return _Parser(source, token).parse()


class _Parser:
    def __init__(self, source: str, token: Callable[[str | int], Expr]) -> None:
        self._source = source
        self._token = token
        self._at = 0
        self._heads = set(re.findall(rf"(?m)^[ \t]*+({_DOTTED_NAME.pattern})[ \t]*+::=", source))
        self._rules: dict[str, Rule] = {}
        self._first_use: dict[str, int] = {}

    def parse(self) -> Expr:
        defined = set()
        self._take(_GAP)
        while self._at < len(self._source):
            name = (self._take(_HEAD.pattern) or self._fail("expected a rule, 'name ::= ...'"))[1]
            if name in defined:
                self._fail(f"rule '{name}' is defined twice")
            defined.add(name)
            self._rule(name).item = self._alternatives()
            # A hint of what follows the rule. xgrammar's matcher accepts the same texts without it.
            if self._take(r"\(="):
                self._group()
                self._take(_GAP)
        for name in self._rules.keys() - defined:
            self._at = self._first_use[name]
            self._fail(f"rule '{name}' is not defined")
        if "root" not in defined:
            raise ConstraintError("the grammar has no rule named 'root'; add 'root ::= ...'")
        return link(self._rules["root"], self._rules)

    def _alternatives(self) -> Expr:
        options = [self._sequence()]
        while self._take(r"\|"):
            options.append(self._sequence())
        return alt(*options)

    def _sequence(self) -> Expr:
        items = []
        while self._take(_GAP) and (item := self._atom()):
            while self._take(_GAP) and (repeated := self._quantified(item)):
                item = repeated
            items.append(item)
        return seq(*items)

    def _atom(self) -> Expr | None:
        checkpoint()
        if _HEAD.match(self._source, self._at):
            return None
        if self._take('"'):
            return text(self._literal())
        if "Regex" not in self._heads and self._take(rf'Regex\({_GAP}"'):
            return self._regex()
        if opening := self._take(r"\[(\^?)"):
            return self._class(negated=bool(opening[1]))
        if self._take(r"\((?!=)"):
            return self._group()
        if self._take(r"\."):
            return ANY_CHAR
        if found := self._take(r"<\[(\d+)\]>|<[^<>\s]+>"):
            return self._token(int(found[1]) if found[1] else found[0])
        if self._take("!<"):
            self._fail("a negated token cannot be enforced; list the allowed text instead")
        dotted = _DOTTED_NAME.match(self._source, self._at)
        name = self._take(_DOTTED_NAME.pattern if dotted and dotted[0] in self._heads else _NAME)
        return self._rule(name[0]) if name else None

    def _literal(self) -> str:
        value = []
        while not self._take('"'):
            value.append(self._character())
        return "".join(value)

    def _regex(self) -> Expr:
        """xgrammar's macro. Its dot takes a line break too, and its classes are ASCII."""
        pattern = self._literal()
        found = self._take(r"\s*(?:,\s*json_string\s*=\s*(true|false)\s*)?\)")
        if not found:
            self._fail("expected ')', or json_string")
        try:
            language = regex_language(f"(?sa){pattern}")
        except ConstraintError as error:
            self._fail(str(error))
        return both(language, _UNESCAPED) if found[1] == "true" else language

    def _group(self) -> Expr:
        inner = self._alternatives()
        return inner if self._take(r"\)") else self._fail("expected ')'")

    def _quantified(self, item: Expr) -> Expr | None:
        if found := self._take("[*+?]"):
            return optional(item) if found[0] == "?" else repeat(item, int(found[0] == "+"))
        if not (found := self._take(r"\{\s*(\d{1,18})\s*(?:(,)\s*(\d{1,18}|-1)?\s*)?\}")):
            return None
        low = int(found[1])
        high = low if not found[2] else None if found[3] in (None, "-1") else int(found[3])
        if max(low, high or 0) > MAX_REPEAT or (high is not None and high < low):
            self._fail(f"repeat counts must be in order and at most {MAX_REPEAT:,}")
        return repeat(item, low, high)

    def _class(self, negated: bool) -> Expr:
        pairs = []
        while not self._take(r"\]"):
            first = self._character()
            last = self._character() if self._take(r"-(?!\])") else first
            if last < first:
                self._fail(f"the range {first}-{last} is backwards")
            pairs.append((ord(first), ord(last)))
        members = charset.from_ranges(pairs)
        return chars(charset.complement(members) if negated else members)

    def _character(self) -> str:
        found = self._take(rf"(?s){_ESCAPE}|.") or self._fail("a literal or class is not closed")
        if digits := found[1] or found[2] or found[3]:
            return chr(int(digits, 16)) if int(digits, 16) < 0x110000 else self._fail("bad escape")
        if found[4] and found[4].isalnum() and found[4] not in _NAMED_ESCAPES:
            self._fail(f"unknown escape {found[0]}")
        return _NAMED_ESCAPES.get(found[4], found[4]) if found[4] else found[0]

    def _rule(self, name: str) -> Rule:
        if name not in self._rules:
            self._rules[name] = Rule()
            self._first_use[name] = self._at - len(name)
        return self._rules[name]

    def _take(self, pattern: str) -> re.Match[str] | None:
        found = re.compile(pattern).match(self._source, self._at)
        if found:
            self._at = found.end()
        return found

    def _fail(self, problem: str) -> NoReturn:
        line = self._source.count("\n", 0, self._at) + 1
        column = self._at - self._source.rfind("\n", 0, self._at)
        raise UnsupportedError(f"grammar line {line}, column {column}: {problem}")
