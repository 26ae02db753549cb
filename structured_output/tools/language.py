"""The outputs that `Constraint.tools` allows."""

from collections.abc import Callable
from typing import Any

from ..constraint.tool_formats import BLANKS, LLAMA, PYTHON_TAG, format_named
from ..errors import ConstraintError, relocated
from ..language import charset
from ..language.expr import (
    ANY_TEXT,
    EMPTY,
    Expr,
    alt,
    both,
    chars,
    lexeme,
    negate,
    optional,
    repeat,
    seq,
    text,
    token,
)
from ..language.tags import ends_at_first, text_without
from ..schema.lowering import MAX_WHITESPACE
from ..schema.plan import Quote
from ..schema.rules import punctuation
from ..schema.strings import spell
from ..tokenizer.vocabulary import Vocabulary

_BLANKS = repeat(chars(charset.of(BLANKS)))


class ToolLanguage:
    """`document(schema, **options)` gives the language of a JSON Schema."""

    def __init__(
        self, specification: dict[str, Any], vocabulary: Vocabulary, document: Callable[..., Expr]
    ) -> None:
        self._specification, self._vocabulary, self._document = specification, vocabulary, document
        self._format = form = format_named(specification["format"])
        for name in (form.begin, form.end, form.quote) if form.quote else ():
            if name not in vocabulary.control_ids:
                raise ConstraintError(
                    f"the tool format {specification['format']!r} needs the token {name}, which is "
                    "not in the vocabulary; choose the format that the model was trained on"
                )

    def language(self) -> Expr:
        mode, otherwise = self._specification["mode"], self._specification.get("otherwise")
        call = self._any_call()
        single = mode == "one" or not self._specification["parallel"]
        begin, lead = self._marker(self._format.begin), EMPTY
        if self._format is LLAMA and PYTHON_TAG in self._vocabulary.control_ids:
            lead = optional(self._marker(PYTHON_TAG))
        more = EMPTY if single else repeat(seq(text(self._format.separator), begin, call))
        calls = seq(lead, begin, call, more)
        if mode in ("one", "required"):
            return self._led(calls)
        if otherwise:
            return self._led(alt(calls, self._located("#/otherwise", **otherwise)))
        if self._format is LLAMA:
            free = negate(seq(_BLANKS, alt(text("{"), text(PYTHON_TAG)), ANY_TEXT))
            return alt(self._led(calls), lexeme(free))
        return self._among_text(begin, call, single)

    def _among_text(self, begin: Expr, call: Expr, single: bool) -> Expr:
        # Even where the marker is a control token, text must not spell it and fool a parser.
        free = lexeme(text_without([self._format.begin]))
        opening = seq(free, begin)
        if begin.regular:
            opening = lexeme(both(seq(ANY_TEXT, begin), ends_at_first(begin)))
        return alt(seq(opening, call), free) if single else seq(repeat(seq(opening, call)), free)

    def _any_call(self) -> Expr:
        """From after the opening marker. What all tools share is written once."""
        form, tools = self._format, self._specification["tools"]
        if form.quote:
            calls = (seq(text(tool["name"]), self._arguments(tool)) for tool in tools)
            return seq(text("call:"), alt(*calls), self._marker(form.end))
        if form is not LLAMA:
            middle = text(', "arguments": ')
            calls = (seq(text(spell(t["name"])), middle, self._arguments(t)) for t in tools)
            return seq(text('\n{"name": '), alt(*calls), text("}\n"), self._marker(form.end))
        # The other schema may start alike, so a backend's lexer must split both in the same way.
        marks = punctuation(0 if self._specification["compact"] else MAX_WHITESPACE)
        middle = seq(marks[","], _word("parameters"), marks[":"])
        calls = (seq(_word(tool["name"]), middle, self._arguments(tool)) for tool in tools)
        return seq(marks["{"], _word("name"), marks[":"], alt(*calls), marks["}"])

    def _arguments(self, tool: dict[str, Any]) -> Expr:
        name = self._format.quote
        return self._located(
            tool["pointer"],
            tool["schema"],
            closed=tool["strict"] or self._specification["closed"],
            compact=bool(name) or self._specification["compact"],
            quote=Quote(self._vocabulary.control_ids[name], name) if name else None,
            only_objects=True,
            any_order=True,
        )

    def _located(self, pointer: str, schema: Any, **options: Any) -> Expr:
        try:
            return self._document(schema, **options)
        except ConstraintError as error:
            raise ConstraintError(relocated(error, pointer)) from None

    def _marker(self, name: str) -> Expr:
        control = self._vocabulary.control_ids.get(name)
        return text(name) if control is None else token(control)

    def _led(self, language: Expr) -> Expr:
        """A SentencePiece model may start its answer with a space."""
        return (
            seq(optional(text(" ")), language) if self._vocabulary.adds_leading_space else language
        )


def _word(name: str) -> Expr:
    return lexeme(text(spell(name)))
