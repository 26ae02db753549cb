"""Read a regex: Python's syntax, and what Rust and JavaScript add where Python has an error."""

import re
import unicodedata
from contextlib import suppress
from typing import NoReturn

from .. import charset
from ..charset import CharSet
from ..limits import MAX_REPEAT, checkpoint
from ..regex_classes import FLAGS, POSIX_CLASSES, class_members, shorthand, unicode_class
from ..scanner import Scanner
from .tree import Anchor, Character, Choice, Look, Loop, Node, Place, Tree

_NEWLINE = charset.of("\n")
_CONTROLS = dict(zip("abefnrtv", "\a\b\x1b\f\n\r\t\v", strict=True))
_HEX = "[0-9a-fA-F]"
_CODE = rf"[xuU]\{{({_HEX}{{1,8}})\}}|x({_HEX}{{2}})|u({_HEX}{{4}})|U({_HEX}{{8}})"
_QUANTIFIER = r"([*+?])|\{(?=[0-9,])([0-9]*)(,?)([0-9]*)\}"
_POSIX = r"\[:(\^?)([a-z]+):\]"
# Python reads these as plain characters. Directly before another class, they are far more likely to
# be meant as Rust's set operators.
_SET_OPERATOR = r"(&&|--|~~)(?=\[[^\]]+\]|\\[pPdDwWsS])"
_REFUSED = {
    r"\\(?![0-3][0-7]{2})[1-9][0-9]?|\\k<\w+>|\(\?P=\w+\)": (
        "a back-reference ({}) cannot be enforced; list the alternatives instead"
    ),
    r"\(\?\(": "a conditional group cannot be enforced; list the alternatives instead",
    r"\(\?>": "an atomic group cannot be enforced; use a plain group",
    r"\(\?(?:R|[0-9]+|&\w+|P>\w+)\)": "a recursive group cannot be enforced; write a grammar",
}
_ANY_REFUSED = "|".join(_REFUSED)


def parse(pattern: str, flags: int = 0) -> Tree:
    """Raises `SourceError`."""
    return _Parser(pattern, flags).parse()


def literal(value: str, flags: int = 0) -> Tree:
    return [_character(ord(each), flags) for each in value]


def _character(code: int, flags: int) -> Character:
    members = () if 0xD800 <= code < 0xE000 else (code, code + 1)
    return Character(class_members((members,), "", False, flags) if flags & re.I else members)


class _Parser(Scanner):
    def __init__(self, source: str, flags: int) -> None:
        super().__init__(source)
        self._flags = flags

    def message(self, problem: str, at: int) -> str:
        return f"{problem} (at position {at}: {self.line_and_column(at)})"

    def parse(self) -> Tree:
        tree = self._choice()
        return tree if self.at == len(self.source) else self._invalid("')' closes no group")

    def _invalid(self, problem: str, at: int | None = None) -> NoReturn:
        self.fail(f"invalid regular expression: {problem}", at)

    def _choice(self) -> Tree:
        options = [self._sequence()]
        while self.take(r"\|"):
            options.append(self._sequence())
        if len(options) == 1:
            return options[0]
        sets = [one[0].members for one in options if len(one) == 1 and type(one[0]) is Character]
        return [Character(charset.union(*sets)) if len(sets) == len(options) else Choice(options)]

    def _sequence(self) -> Tree:
        parts: list[Tree] = []
        checkpoint()
        while self.at < len(self.source) and (symbol := self.source[self.at]) not in "|)":
            start = self.at
            if self._flags & re.VERBOSE and self.take(r"[ \t-\r]+|#.*"):
                continue
            if symbol in "*+?{" and (quantifier := self.take(_QUANTIFIER)):
                if not parts:
                    self._invalid(f"'{quantifier[0]}' has nothing to repeat", start)
                parts[-1] = self._repeated(parts[-1], quantifier)
            elif symbol in "(\\" and self.peek(_ANY_REFUSED):
                self._refuse()
            elif symbol != "(":
                parts.append([self._atom(symbol)])
            elif (group := self._group()) is not None:
                parts.append(group)
        return [node for part in parts for node in part]

    def _refuse(self) -> None:
        for pattern, problem in _REFUSED.items():
            if found := self.peek(pattern):
                self.fail(problem.format(found[0]))

    def _repeated(self, body: Tree, quantifier: re.Match[str]) -> Tree:
        symbol, least, comma, most = quantifier.groups()
        if symbol:
            low, high = int(symbol == "+"), 1 if symbol == "?" else None
        elif any(len(count) > 18 or int(count or 0) > MAX_REPEAT for count in (least, most)):
            problem = f"a repeat count is above the limit of {MAX_REPEAT:,}; lower it"
            self.fail(problem, quantifier.start())
        else:
            low = int(least or 0)
            high = int(most) if most else None if comma else low
        if high is not None and high < low:
            self._invalid(f"the counts of {quantifier[0]} are backwards", quantifier.start())
        if not self.take(r"\+"):
            return [Loop(body, low, high, is_lazy=bool(self.take(r"\?")))] if body else []
        if len(body) != 1 or not isinstance(body[0], Character):
            problem = "a possessive quantifier on a group cannot be enforced; use a plain one"
            self.fail(problem, quantifier.start())
        # It takes all that it can: it stops only at its limit, or where no more follows.
        exhausted: Tree = [Loop(body, low, high), Look(body, is_ahead=True, is_positive=False)]
        return exhausted if high is None else [Choice([exhausted, [Loop(body, high, high)]])]

    def _group(self) -> Tree | None:
        """`None` for a comment, and for flags, which hold to the end of the group around them."""
        start, outer_flags = self.at, self._flags
        look = self.take(r"\(\?(<?)([=!])")
        if not look and self.take(r"\(\?#[^)]*\)"):
            return None
        if not look and (found := self.take(r"\(\?([a-zA-Z]*)(?:-([a-zA-Z]+))?([:)])")):
            self._set_flags(found[1], found[2] or "", start)
            if found[3] == ")":
                return None
        elif not look and not self.take(r"\(\?P?<[^\W\d][\w.\[\]]*>|\((?!\?)"):
            self._invalid(f"unknown kind of group {self.source[start : start + 3]}")
        body = self._choice()
        if not self.take(r"\)"):
            self._invalid("the group is not closed", start)
        self._flags = outer_flags
        return [Look(body, is_ahead=not look[1], is_positive=look[2] == "=")] if look else body

    def _set_flags(self, added: str, removed: str, at: int) -> None:
        for letters, is_on in ((added, True), (removed, False)):
            for letter in letters:
                if letter not in FLAGS and letter != "u":
                    self._invalid(f"unknown flag '{letter}'", at)
                # Unicode is the opposite of ASCII.
                flag, is_set = (re.ASCII, not is_on) if letter == "u" else (FLAGS[letter], is_on)
                self._flags = int(self._flags | flag if is_set else self._flags & ~int(flag))

    def _atom(self, symbol: str) -> Node:
        flags = self._flags
        if symbol == "[":
            return Character(self._class())
        if symbol == "\\":
            return self._escaped_atom()
        self.at += 1
        if symbol == ".":
            return Character(charset.ALL if flags & re.DOTALL else charset.complement(_NEWLINE))
        if symbol == "^":
            return Anchor(Place.LINE_START, _NEWLINE) if flags & re.M else Anchor(Place.START)
        if symbol == "$":
            return Anchor(Place.LINE_END if flags & re.MULTILINE else Place.NEAR_END)
        return _character(ord(symbol), flags)

    def _escaped_atom(self) -> Node:
        if found := self.take(r"\\([AZzbBdDwWsS])"):
            if found[1] in "AZz":
                return Anchor(Place.START if found[1] == "A" else Place.END)
            if found[1] in "bB":
                place = Place.BOUNDARY if found[1] == "b" else Place.NO_BOUNDARY
                return Anchor(place, shorthand("w", self._flags))
            return Character(class_members((), found[1], False, self._flags))
        if (members := self._property()) is not None:
            return Character(members)
        return _character(self._code(), self._flags)

    def _property(self) -> CharSet | None:
        found = self.take(r"\\([pP])(?:\{(\^?)([^{}]+)\}|([A-Za-z]))")
        if not found:
            return None
        with self.blaming(found.start()):
            members = unicode_class(rf"\p{{{found[3] or found[4]}}}")
        return class_members((members,), "", (found[1] == "P") != bool(found[2]), self._flags)

    def _code(self) -> int:
        """One character, which may be escaped."""
        start = self.at
        if self.source[start] != "\\":
            self.at += 1
            return ord(self.source[start])
        self.at += 1
        if found := self.take(_CODE):
            code = int(found[found.lastindex or 0], 16)
            return code if code < 0x110000 else self._invalid("there is no such character", start)
        if found := self.take("[0-3][0-7]{2}|[0-7]{1,2}"):
            return int(found[0], 8)
        if found := self.take("c([A-Za-z])"):
            return ord(found[1]) % 32
        if found := self.take(r"N\{([^}]*)\}"):
            with suppress(KeyError, TypeError):
                return ord(unicodedata.lookup(found[1]))
            self._invalid(f"no character is named {found[1]}", start)
        letter = (self.take("(?s).") or self._invalid("it ends in a backslash", start))[0]
        if letter.isascii() and letter.isalnum() and letter not in _CONTROLS:
            self._invalid(f"unknown escape \\{letter}", start)
        return ord(_CONTROLS.get(letter, letter))

    def _class(self) -> CharSet:
        start = self.at
        if (bare := self.peek(_POSIX)) and bare[2] in POSIX_CLASSES:
            self._invalid(f"a POSIX class stands inside brackets; write [{bare[0]}]")
        is_negated = bool(self.expect(r"\[(\^?)", "a class")[1])
        # In JavaScript this is a whole class. To Python, it is one that starts with a bracket.
        if is_negated and self.take(r"\](?![^\]]*\])"):
            return charset.ALL
        listed, shorthands = self._class_items(start)
        if not self.peek(_SET_OPERATOR):
            self.at += 1
            return class_members(listed, shorthands, is_negated, self._flags)
        members = class_members(listed, shorthands, False, self._flags)
        while operator := self.take(_SET_OPERATOR):
            other = self._atom(self.source[self.at])
            assert isinstance(other, Character)
            common = charset.intersection(members, other.members)
            kept = charset.union(members, other.members) if operator[1] == "~~" else members
            members = common if operator[1] == "&&" else charset.difference(kept, common)
        if not self.take(r"\]"):
            self._invalid("expected ']' after an operation on classes")
        return charset.complement(members) if is_negated else members

    def _class_items(self, start: int) -> tuple[tuple[CharSet, ...], str]:
        """Up to the closing bracket or an operator: sets, and the letters of shorthands."""
        listed: list[CharSet] = []
        shorthands = ""
        while self.at < len(self.source):
            symbol, is_first = self.source[self.at], not listed and not shorthands
            if not is_first and (symbol == "]" or (symbol in "&-~" and self.peek(_SET_OPERATOR))):
                return tuple(listed), shorthands
            if symbol == "\\" and (found := self.take(r"\\([dDwWsS])")):
                shorthands += found[1]
            elif symbol == "\\" and (members := self._property()) is not None:
                listed.append(members)
            elif symbol == "[" and (found := self.take(_POSIX)):
                if found[2] not in POSIX_CLASSES:
                    self._invalid(f"unknown POSIX class {found[0]}", found.start())
                members = POSIX_CLASSES[found[2]]
                listed.append(charset.complement(members) if found[1] else members)
            else:
                listed.append(self._range())
        self._invalid("the class is not closed", start)

    def _range(self) -> CharSet:
        start = self.at
        first = last = self._code()
        is_dash = self.source.startswith("-", self.at) and not self.peek(_SET_OPERATOR)
        if is_dash and self.take(r"-(?!\]|\\[dDwWsSpP]|\Z)"):
            last = self._code()
        if last < first:
            self._invalid(f"the range {self.source[start : self.at]} is backwards", start)
        return charset.from_ranges([(first, last)])
