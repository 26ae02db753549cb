"""GBNF, llama.cpp's grammar format, and the EBNF of xgrammar, which adds macros and options."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from ...errors import ConstraintError
from .. import charset
from ..expr import ANY_CHAR, Expr, Rule, alt, chars, optional, repeat, seq, text
from ..limits import MAX_REPEAT, checkpoint
from ..scanner import Scanner
from .ebnf_macros import MACROS, expand
from .rule_options import binding_options, with_options
from .rules import link
from .surroundings import Surroundings

_GAP = r"(?:\s|#[^\r\n]*+)*+"
_NAME = r"[A-Za-z0-9_-]++"
# xgrammar's names may have dots, where llama.cpp reads a dot as any character.
_DOTTED_NAME = re.compile(rf"{_NAME}(?:\.{_NAME})*+")
_OPTIONS = r'\[\s*+[a-z_]++\s*+(?:[,=](?:"(?:[^"\\]|\\.)*+"|[^]"\n])*+)?\]'
_HEAD = re.compile(rf"({_DOTTED_NAME.pattern})(?:{_OPTIONS})?{_GAP}::=")
_ESCAPE = r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))"
_NAMED_ESCAPES = dict(zip("nrtabfve0", "\n\r\t\a\b\f\v\x1b\0", strict=True))


def is_gbnf(source: str) -> bool:
    return _HEAD.match(re.sub(_GAP, "", source, count=1)) is not None


def gbnf_language(source: str, surroundings: Surroundings) -> Expr:
    """The language of the rule `root`."""
    return _Parser(source, surroundings).parse()


class _Parser(Scanner):
    def __init__(self, source: str, surroundings: Surroundings) -> None:
        super().__init__(source)
        self._surroundings = surroundings
        self._heads = set(re.findall(rf"(?m)^[ \t]*+{_HEAD.pattern}", source))
        self._rules: dict[str, Rule] = {}
        self._first_use: dict[str, int] = {}
        self._changes: dict[Rule, Callable[[Expr], Expr]] = {}

    def parse(self) -> Expr:
        defined = set()
        self.take(_GAP)
        while self.at < len(self.source):
            name = (self.peek(_HEAD.pattern) or self.fail("expected a rule, 'name ::= ...'"))[1]
            if name in defined:
                self.fail(f"rule '{name}' is defined twice")
            defined.add(name)
            self.at += len(name)
            self._definition(self._rule(name))
        for name in (name for name in self._rules if name not in defined):
            self.fail(f"rule '{name}' is not defined", self._first_use[name])
        if "root" not in defined:
            raise ConstraintError("the grammar has no rule named 'root'; add 'root ::= ...'")
        return link(self._rules["root"], "root", self._changes)

    def _definition(self, rule: Rule) -> None:
        start = self.at
        if self.take(r"\["):
            given = {}
            while option := self.take(r"[\s,]*(\w+)\s*(=?)"):
                given[option[1]] = self._value() if option[2] else True
            self.expect(r"[\s,]*\]", "']'")
            with self.blaming(start):
                options = binding_options(given)
            if options.keys() & {"suffix", "stop"}:
                self.fail("only Lark has the options suffix and stop; use lazy", start)
            if options:
                rule.max_tokens = options.get("max_tokens")
                self._changes[rule] = partial(self._with_options, options, start)
        self.expect(f"{_GAP}::=", "'::='")
        rule.item = self._alternatives()
        # A hint of what follows the rule. xgrammar's matcher accepts the same texts without it.
        if self.take(r"\(="):
            self._group()
            self.take(_GAP)

    def _with_options(self, options: dict[str, Any], at: int, body: Expr) -> Expr:
        with self.blaming(at):
            return with_options(body, options)

    def _alternatives(self) -> Expr:
        options = [self._sequence()]
        while self.take(r"\|"):
            options.append(self._sequence())
        return alt(*options)

    def _sequence(self) -> Expr:
        items = []
        while self.take(_GAP) and (item := self._atom()):
            while self.take(_GAP) and (repeated := self._quantified(item)):
                item = repeated
            items.append(item)
        return seq(*items)

    def _atom(self) -> Expr | None:
        checkpoint()
        if _HEAD.match(self.source, self.at):
            return None
        if self.take('"'):
            return text(self._literal())
        macro = self.peek(r"([A-Z]\w*)\s*\(")
        if macro and macro[1] in MACROS and macro[1] not in self._heads:
            self.at = macro.end()
            values, named = self._arguments()
            with self.blaming(macro.start()):
                return expand(macro[1], self._surroundings, values, named)
        if opening := self.take(r"\[(\^?)"):
            return self._class(negated=bool(opening[1]))
        if self.take(r"\((?!=)"):
            return self._group()
        if self.take(r"\."):
            return ANY_CHAR
        if found := self.take(r"(!?)(<\[(\d{1,18})\]>|<[^<>\s]+>)"):
            with self.blaming(found.start()):
                markers = self._surroundings.markers
                token = markers.token_id(int(found[3]) if found[3] else found[2])
                return markers.any_token({token}) if found[1] else markers.token(token)
        dotted = _DOTTED_NAME.match(self.source, self.at)
        name = self.take(_DOTTED_NAME.pattern if dotted and dotted[0] in self._heads else _NAME)
        return self._rule(name[0]) if name else None

    def _literal(self) -> str:
        value = []
        while not self.take('"'):
            value.append(self._character())
        return "".join(value)

    def _arguments(self) -> tuple[list[Any], dict[str, Any]]:
        """After an opening bracket: the values without names, and those with."""
        values, named = [], {}
        while not self.take(rf"{_GAP}\)"):
            if name := self.take(rf"{_GAP}(\w+){_GAP}="):
                named[name[1]] = self._value()
            else:
                values.append(self._value())
            self.expect(rf"{_GAP}(?:,|(?=\)))", "',' or ')'")
        return values, named

    def _value(self) -> Any:
        self.take(_GAP)
        if self.take('"'):
            return self._literal()
        if self.take(r"\("):
            return tuple(self._arguments()[0])
        if number := self.take(r"-?\d{1,18}(\.\d*)?([eE][+-]?\d+)?(?![\w-])"):
            return float(number[0]) if number[1] or number[2] else int(number[0])
        name = self.expect(_DOTTED_NAME.pattern, "a text, a number, a rule or a tuple")[0]
        return name == "true" if name in ("true", "false") else self._rule(name)

    def _group(self) -> Expr:
        inner = self._alternatives()
        return inner if self.take(r"\)") else self.fail("expected ')'")

    def _quantified(self, item: Expr) -> Expr | None:
        if found := self.take("[*+?]"):
            return optional(item) if found[0] == "?" else repeat(item, int(found[0] == "+"))
        if not (found := self.take(r"\{\s*(\d{1,18})\s*(?:(,)\s*(\d{1,18}|-1)?\s*)?\}")):
            return None
        low = int(found[1])
        high = low if not found[2] else None if found[3] in (None, "-1") else int(found[3])
        if max(low, high or 0) > MAX_REPEAT or (high is not None and high < low):
            self.fail(f"repeat counts must be in order and at most {MAX_REPEAT:,}")
        return repeat(item, low, high)

    def _class(self, negated: bool) -> Expr:
        pairs = []
        while not self.take(r"\]"):
            first = self._character()
            last = self._character() if self.take(r"-(?!\])") else first
            if last < first:
                self.fail(f"the range {first}-{last} is backwards")
            pairs.append((ord(first), ord(last)))
        members = charset.from_ranges(pairs)
        return chars(charset.complement(members) if negated else members)

    def _character(self) -> str:
        found = self.take(rf"(?s){_ESCAPE}|.") or self.fail("a literal or class is not closed")
        if digits := found[1] or found[2] or found[3]:
            return chr(int(digits, 16)) if int(digits, 16) < 0x110000 else self.fail("bad escape")
        if found[4] and found[4].isalnum() and found[4] not in _NAMED_ESCAPES:
            self.fail(f"unknown escape {found[0]}")
        return _NAMED_ESCAPES.get(found[4], found[4]) if found[4] else found[0]

    def _rule(self, name: str) -> Rule:
        if name not in self._rules:
            self._rules[name] = Rule()
            self._first_use[name] = self.at - len(name)
        return self._rules[name]
