"""The outputs that `Constraint.tools` allows."""

from collections.abc import Callable
from typing import Any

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
from ..schema.plan import Quote
from ..schema.strings import spell
from ..tokenizer.vocabulary import Vocabulary
from .definitions import call_schema
from .formats import BLANKS, LLAMA, PYTHON_TAG, format_named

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
        call = alt(*map(self._call, self._specification["tools"]))
        single = mode == "one" or not self._specification["parallel"]
        begin, lead = self._marker(self._format.begin), EMPTY
        if self._format is LLAMA and PYTHON_TAG in self._vocabulary.control_ids:
            lead = optional(self._marker(PYTHON_TAG))
        more = EMPTY if single else repeat(seq(text(self._format.separator), begin, call))
        calls = seq(lead, begin, call, more)
        if mode in ("one", "required"):
            return self._led(calls)
        if otherwise:
            return self._led(alt(calls, self._located("#/otherwise", "#", **otherwise)))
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

    def _call(self, tool: dict[str, Any]) -> Expr:
        """From after the opening marker."""
        name, form = tool["name"], self._format
        schema, pointer = tool["schema"], tool["pointer"]
        options = {
            "closed": tool["strict"] or self._specification["closed"],
            "compact": self._specification["compact"],
        }
        if form is LLAMA:
            # As one document, a call can be followed beside the other schema, which starts alike.
            whole = call_schema(name, schema)
            return self._located(pointer, "#/properties/parameters/allOf/1", whole, **options)
        options["only_objects"] = True
        if form.quote:
            quote = Quote(self._vocabulary.control_ids[form.quote], form.quote)
            arguments = self._located(
                pointer, "#", schema, **options | {"compact": True, "quote": quote}
            )
            return seq(text(f"call:{name}"), arguments, self._marker(form.end))
        head = text(f'\n{{"name": {spell(name)}, "arguments": ')
        arguments = self._located(pointer, "#", schema, **options)
        return seq(head, arguments, text("}\n"), self._marker(form.end))

    def _located(self, pointer: str, inner: str, schema: Any, **options: Any) -> Expr:
        try:
            return self._document(schema, **options)
        except ConstraintError as error:
            raise ConstraintError(relocated(error, pointer, inner)) from None

    def _marker(self, name: str) -> Expr:
        control = self._vocabulary.control_ids.get(name)
        return text(name) if control is None else token(control)

    def _led(self, language: Expr) -> Expr:
        """A SentencePiece model may start its answer with a space."""
        return (
            seq(optional(text(" ")), language) if self._vocabulary.adds_leading_space else language
        )
