"""The outputs that `Constraint.tools` allows."""

import logging
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from ..constraint.specs import Tool, Tools
from ..errors import ConstraintError, relocated
from ..formats.tool_calls import (
    BLANKS,
    COUNTERS,
    Choice,
    Format,
    Placement,
    format_named,
    options,
)
from ..language import charset
from ..language.expr import (
    ANY_TEXT,
    EMPTY,
    Expr,
    alt,
    chars,
    lexeme,
    literals,
    negate,
    optional,
    repeat,
    seq,
    text,
)
from ..language.free_text import FreeText
from ..language.markers import Markers
from ..language.regex.lowering import regex_language
from ..schema.lowering import MAX_WHITESPACE
from ..schema.rules import punctuation
from ..schema.texts.strings import spell

_BLANKS = repeat(chars(charset.of(BLANKS)))
_LINE_BREAKS = optional(lexeme(repeat(text("\n"), 1, 3)))
_COUNTER = re.compile(f"({'|'.join(map(re.escape, COUNTERS))})")
_SLOT = re.compile(r"\$name|\$arguments")
_JSON_TOKEN = re.compile(r'"[^"]*"|[{}:,]')

_log = logging.getLogger(__name__)


class ToolLanguage:
    """`document(schema, **options)` gives the language of a JSON Schema."""

    def __init__(self, spec: Tools, markers: Markers, document: Callable[..., Expr]) -> None:
        self._spec, self._markers, self._document = spec, markers, document
        self._format = format_named(spec.format)
        self._is_single = spec.mode == "one" or not spec.parallel
        self._variants = self._variants_in_use()
        self._arguments = self._all_arguments()

    def language(self) -> Expr:
        form, spec = self._format, self._spec
        if spec.mode in ("one", "required"):
            language = self._led(seq(self._literal(form.lead), self._calls()))
        elif spec.otherwise is not None or form.placement is Placement.INSTEAD_OF_TEXT:
            language = self._calls_or_answer()
        elif form.answer != "$text":
            language = seq(self._answer(), optional(self._calls()))
        else:
            language = self._text_and_calls()
        return seq(language, self._literal(form.ending))

    def _calls_or_answer(self) -> Expr:
        # A model may write a blank line after its thinking. That must not commit it to text, so
        # line breaks may also come before calls.
        form = self._format
        calls = seq(self._literal(form.lead), self._calls())
        if self._spec.otherwise is None and form.answer == "$text":
            return alt(seq(_LINE_BREAKS, self._led(calls)), self._text_instead())
        if options(form.lead)[0].isspace():
            return self._led(seq(_LINE_BREAKS, alt(self._calls(), self._answer())))
        return self._led(alt(calls, self._answer()))

    def _led(self, language: Expr) -> Expr:
        """A SentencePiece model may start its answer with a space."""
        adds_space = self._markers.vocabulary.adds_leading_space
        return seq(optional(text(" ")), language) if adds_space else language

    def _variants_in_use(self) -> list[Format]:
        form, controls = self._format, self._markers.vocabulary.control_ids
        missing = [name for name in form.needs if name not in controls]
        if missing and form.older:
            # A vocabulary that lacks the marker too does not show which is the model's.
            return [form.older] if form.marker in controls else [form, form.older]
        if missing:
            raise ConstraintError(
                f"the tool format {self._spec.format!r} needs the token {missing[0]}, "
                "which is not in the vocabulary; choose the format that the model was trained on"
            )
        return [form]

    def _templates(self, choice: Choice) -> list[str]:
        controls = self._markers.vocabulary.control_ids
        missing = [name for name in self._format.rare_tokens if name not in controls]
        return [one for one in options(choice) if not any(name in one for name in missing)]

    def _answer(self) -> Expr:
        """An answer with no call: the `otherwise` document, or text in the format's template."""
        form, otherwise = self._format, self._spec.otherwise
        frames = [answer.split("$text") for answer in options(form.answer)]
        ends = [after for _, after in frames if after]
        if otherwise:
            document = self._located("#/otherwise", **vars(otherwise), excludes=ends)
            return alt(*(seq(self._literal(a), document, self._literal(b)) for a, b in frames))
        free = FreeText(self._markers, form.reserved, ends)
        return alt(*(seq(self._literal(a), self._up_to(free, b)) for a, b in frames if b))

    def _text_instead(self) -> Expr:
        form = self._format
        starts = literals(filter(None, (form.marker, *options(form.lead))))
        return lexeme(negate(seq(_BLANKS, starts, ANY_TEXT)))

    def _text_and_calls(self) -> Expr:
        # Even where the marker is a control token, text must not spell it and fool a parser.
        form = self._format
        free = FreeText(self._markers, form.reserved, [form.marker])
        opening, only_text = self._up_to(free, form.marker), lexeme(free.run)
        if form.placement is Placement.AMONG_TEXT and not self._is_single:
            return seq(repeat(seq(opening, self._call(form, form.marker))), only_text)
        return alt(seq(opening, self._calls(form.marker)), only_text)

    def _up_to(self, free: FreeText, marker: str) -> Expr:
        run, rest = free.split_at(marker)
        return seq(lexeme(run), rest)

    def _calls(self, written: str = "") -> Expr:
        """All the calls of an output, less the prefix `written` that the caller has matched."""
        found = []
        for form in self._variants:
            first = self._call(form, "" if form.opening else written)
            more = repeat(seq(self._literal(form.separator), self._call(form)))
            opening, closing = self._literal(form.opening, written), self._literal(form.closing)
            found.append(seq(opening, first, EMPTY if self._is_single else more, closing))
        return alt(*found)

    def _call(self, form: Format, written: str = "") -> Expr:
        found = []
        for template in self._templates(form.call):
            if template.startswith("{") and self._is_like_a_document():
                pieces = _SLOT.split(template.replace('"$name"', "$name"))
                start, middle, end = map(self._json_tokens, pieces)
                names = [lexeme(text(spell(name))) for name in self._arguments]
            else:
                start, middle, end = map(self._literal, _SLOT.split(template.removeprefix(written)))
                names = list(map(text, self._arguments))
            # What all tools share is written once.
            pairs = zip(names, self._arguments.values(), strict=True)
            found.append(
                seq(start, alt(*(seq(n, middle, arguments) for n, arguments in pairs)), end)
            )
        return alt(*found)

    def _is_like_a_document(self) -> bool:
        """Whether a call in bare JSON takes whitespace as a document does, not as its template."""
        spec = self._spec
        is_alone = self._format.placement is Placement.INSTEAD_OF_TEXT
        return is_alone and (spec.compact or spec.otherwise is not None)

    def _json_tokens(self, template: str) -> Expr:
        # The `otherwise` document may start with the same text as a call, so a backend's lexer must
        # split both into the same terminals.
        marks = punctuation(0 if self._spec.compact else MAX_WHITESPACE)
        return seq(*(marks.get(t) or lexeme(text(t)) for t in _JSON_TOKEN.findall(template)))

    def _literal(self, choice: Choice, written: str = "") -> Expr:
        def pieces(template: str) -> list[Expr]:
            parts = _COUNTER.split(template.removeprefix(written))
            return [_counter(p) if p in COUNTERS else self._markers.marker(p) for p in parts]

        return alt(*(seq(*pieces(template)) for template in self._templates(choice)))

    def _all_arguments(self) -> dict[str, Expr]:
        """A custom tool whose grammar cannot be enforced is never called, and stops no other."""
        found, refusal = {}, None
        for tool in self._spec.tools:
            try:
                found[tool["name"]] = self._arguments_of(tool)
            except ConstraintError as error:
                if "grammar" not in tool:
                    raise
                _log.warning("the tool %r cannot be called: %s", tool["name"], error)
                refusal = error
        if refusal and not found:
            raise refusal
        return found

    def _arguments_of(self, tool: Tool) -> Expr:
        form, spec = self._format, self._spec
        return self._located(
            tool["pointer"],
            tool["schema"],
            closed=tool["strict"] or spec.closed,
            compact=spec.compact,
            only_objects=True,
            any_order=True,
            excludes=form.excludes,
            **({} if form.style == "json" else {"style": form.style, "gap": form.gap}),
            **({"grammar": tool["grammar"]} if "grammar" in tool else {}),
        )

    def _located(self, pointer: str, schema: Any, **settings: Any) -> Expr:
        try:
            return self._document(schema, **settings)
        except ConstraintError as error:
            raise ConstraintError(relocated(error, pointer)) from None


@cache
def _counter(placeholder: str) -> Expr:
    return regex_language(COUNTERS[placeholder])
