"""Learn the notation in which a model writes a call's arguments."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..formats.styles import (
    BARE_KEY,
    JSON,
    JSON_CONSTANTS,
    PYTHON_CALL,
    PYTHON_CONSTANTS,
    PYTHON_VALUES,
    TAG_NAME,
    Brackets,
    Constants,
    Elements,
    Style,
)
from ..formats.tool_calls import BLANKS
from ..tools.parser import ToolCall
from .pieces import leading_blanks, trailing_blanks
from .probes import KEY, NAME, OTHER_KEY, OTHER_VALUE, VALUE, Unlearnable
from .turns import Turns

_IN_BRACKETS = re.compile(
    rf"""(?P<open>[({{])\s*(?P<key_quote>["']?){KEY}(?P=key_quote)\s*(?P<mark>[:=])\s*"""
    rf"(?P<quote>\S+){VALUE}(?P=quote)\s*[)}}]"
)
_NUMBER = 70707
#: A value of each type that an element may be labelled with.
_SAMPLES = [
    *(("string", VALUE), ("number", _NUMBER), ("number", 0.5), ("boolean", True)),
    *(("null", None), ("object", {OTHER_KEY: _NUMBER}), ("array", [_NUMBER])),
]


class Notation(NamedTuple):
    style: Style
    #: A regex of the whitespace between arguments.
    gap: str
    #: The arguments of `CALL`, as the template writes them.
    written: str


def learn_notation(turns: Turns) -> Notation:
    """Raises `Unlearnable`."""
    learner = _Learner(turns)
    found = _IN_BRACKETS.search(learner.write({KEY: VALUE}))
    return learner.brackets(found) if found else learner.elements()


class _Learner:
    def __init__(self, turns: Turns) -> None:
        self._turns, self._pieces = turns, turns.pieces

    def write(self, arguments: dict[str, Any]) -> str:
        return self._turns.output([ToolCall(NAME, arguments)])

    def brackets(self, found: re.Match[str]) -> Notation:
        quote, is_call = found["quote"], found["open"] == "("
        if found["key_quote"] == quote == '"':
            return Notation(JSON, "", found[0])
        if is_call != (found["mark"] == "="):
            raise Unlearnable(f"the notation of its arguments is unknown: {found[0]}")
        style = PYTHON_CALL if is_call else Brackets(names="" if found["key_quote"] else BARE_KEY)
        has_escapes = quote in PYTHON_VALUES.quotes
        inner, outer = self._constants(is_nested=True), self._constants(is_nested=False)
        style = style._replace(
            quotes=PYTHON_VALUES.quotes if has_escapes else (quote,),
            has_escapes=has_escapes,
            has_raw_breaks=has_escapes and "a\nb" in self.write({KEY: "a\nb"}),
            constants=inner,
            argument_constants=None if outer == inner else outer,
        )
        two = self.write({KEY: [_NUMBER, _NUMBER], OTHER_KEY: _NUMBER})
        gaps = re.findall(r"[,:](\s*)", two.partition(KEY)[2].rpartition(str(_NUMBER))[0])
        return Notation(style, _any_of(["", *gaps]), found[0])

    def elements(self) -> Notation:
        one, two = self.write({KEY: VALUE}), self.write({KEY: VALUE, OTHER_KEY: OTHER_VALUE})
        parts = re.fullmatch(
            rf"(?s).*{NAME}(.*?){KEY}(.*?){VALUE}(.*?){OTHER_KEY}\2{OTHER_VALUE}(.*)", two
        )
        if not parts:
            raise Unlearnable("its arguments do not follow the name as keys and values")
        before, middle, between, after = (
            part.replace(KEY, "$key").replace(OTHER_KEY, "$key") for part in parts.groups()
        )
        opener = self._pieces.suffix(before, between).lstrip(BLANKS)
        closer = between.removesuffix(opener).rstrip(BLANKS)
        if not (opener and closer and after.startswith(closer)):
            shown = f"{before}KEY{middle}VALUE{between}KEY"
            raise Unlearnable(f"nothing marks the start and the end of an argument: {shown!r}")
        first_gap = trailing_blanks(before.removesuffix(opener))
        last_gap = leading_blanks(end := after.removeprefix(closer))
        gaps = [first_gap, last_gap, between.removesuffix(opener).removeprefix(closer)]
        empty = self.write({}).rpartition(NAME)[2]
        gaps.append(leading_blanks(empty.removeprefix(before.removesuffix(opener).rstrip(BLANKS))))
        written = f"{first_gap}{opener}{KEY}{middle}{VALUE}{closer}{last_gap}".replace("$key", KEY)
        if written not in one:
            raise Unlearnable("it writes one argument otherwise than two")
        style = self._element(opener, middle, closer)
        if style.trims and "\n" in gaps[1] and "\n" in gaps[2]:
            style = style.on_lines("".join(self._pieces.split(end.lstrip(BLANKS))[:1]) or "\n")
        return Notation(style, _any_of(gaps), written)

    def _element(self, opener: str, middle: str, closer: str) -> Elements:
        trims = middle.endswith("\n") and closer.startswith("\n")
        middle, closer = (middle[:-1], closer[1:]) if trims else (middle, closer)
        middle, labels = self._labels(middle)
        style = Elements(f"{opener}$key{middle}$value{closer}", labels, trims=trims)
        if "$key" in closer:
            # Any mark would end the string, as each starts like its closing one.
            start = self._pieces.prefix(opener, closer).removesuffix("<")
            style = style._replace(names=TAG_NAME, markers=(start,) if start else ())
        listed = self.write({KEY: [VALUE, OTHER_VALUE]}).partition(KEY)[2]
        if f"'{VALUE}'" in listed:
            style = style._replace(values=PYTHON_VALUES._replace(constants=self._constants(True)))
        elif f'"{VALUE}"' not in listed:
            style = style._replace(item=self._item(listed, style), has_gaps=False)
        awkward = f"{VALUE} <&>\n{VALUE}"
        plain, marked = (self.write({KEY: value}).split(value) for value in (VALUE, awkward))
        if len(marked) == 2 and marked != plain:
            wrapper = marked[0].removeprefix(plain[0]), marked[1].removesuffix(plain[1])
            style = style._replace(wrapper=wrapper if all(wrapper) else None)
        outer = self._constants(is_nested=False)
        return style._replace(argument_constants=None if outer == style.values.constants else outer)

    def _labels(self, middle: str) -> tuple[str, tuple[tuple[str, str], ...]]:
        """With `$type` for the word that differs between a string and a number, if one does."""
        of_a_number = self.write({KEY: _NUMBER}).partition(KEY)[2].partition(str(_NUMBER))[0]
        words, others = (re.split(r"(\w+)", text.rstrip("\n")) for text in (middle, of_a_number))
        if words == others:
            return middle, ()
        changes = [at for at, word in enumerate(words) if others[at : at + 1] != [word]]
        if len(words) != len(others) or len(changes) > 1:
            shown = f"{middle!r} and {of_a_number!r}"
            raise Unlearnable(f"the marks before a string and a number differ: {shown}")
        before = "".join(words[: changes[0]])
        samples = self.write(_by_key(value for _, value in _SAMPLES))
        found = re.findall(rf"{KEY}([0-9]){re.escape(before)}(\w+)", samples)
        labels = dict.fromkeys((_SAMPLES[int(index)][0], label) for index, label in found)
        return before + "$type" + middle[len(before + words[changes[0]]) :], tuple(labels)

    def _item(self, listed: str, style: Elements) -> str:
        """The template of an array's item, where that is an element too."""
        before, _, rest = listed.partition(VALUE)
        between, _, after = rest.partition(OTHER_VALUE)
        opener = self._pieces.suffix(before, between)
        closer = between.removesuffix(opener)
        if not (opener and closer and after.startswith(closer)):
            raise Unlearnable(f"the notation of its arrays is unknown: {listed!r:.200}")
        for label in style.labels_of("string"):
            opener = re.sub(rf"\b{label}\b(?!.*\b{label}\b)", "$type", opener)
        return f"{opener}$value{closer}"

    def _constants(self, is_nested: bool) -> Constants:
        """JSON's word for each constant, unless the template writes Python's."""
        for values in ([True, False, None], [True, False]):
            if text := self.write({KEY: values} if is_nested else _by_key(values)):
                break
        words = set(re.findall(r"\w+", text.partition(KEY)[2]))
        pairs = zip(JSON_CONSTANTS, PYTHON_CONSTANTS, strict=True)
        null, true, false = (pythons if pythons in words else ours for ours, pythons in pairs)
        return null, true, false


def _by_key(values: Iterable[Any]) -> dict[str, Any]:
    return {f"{KEY}{index}": value for index, value in enumerate(values)}


def _any_of(gaps: list[str]) -> str:
    """Whitespace stands for itself in a regex."""
    return "|".join(sorted(set(gaps)))
