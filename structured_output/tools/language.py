"""The outputs that `Constraint.tools` allows."""

import logging
import re
from collections.abc import Callable
from functools import cache
from itertools import chain, starmap
from typing import Any

from ..constraint.specs import Tool, Tools
from ..errors import ConstraintError, relocated
from ..formats.styles import JSON
from ..formats.tool_calls import (
    BLANKS,
    COUNTERS,
    Choice,
    Format,
    Placement,
    frames,
    options,
)
from ..language import charset
from ..language.expr import (
    ANY_TEXT,
    EMPTY,
    Expr,
    alt,
    both,
    chars,
    lexeme,
    literals,
    negate,
    optional,
    repeat,
    seq,
    text,
)
from ..language.free_text import FreeText, text_without
from ..language.markers import Markers
from ..language.regex.lowering import regex_language
from ..schema.lowering import MAX_WHITESPACE
from ..schema.rules import punctuation
from ..schema.texts.strings import spell

_BLANKS = repeat(chars(charset.of(BLANKS)))
_LINE_BREAKS = optional(lexeme(repeat(text("\n"), 1, 3)))
_COUNTER = re.compile(f"({'|'.join(map(re.escape, COUNTERS))})")
_SLOT = re.compile(r"(\$name|\$arguments)")
_JSON_TOKEN = re.compile(r'"[^"]*"|[{}:,]')

_log = logging.getLogger(__name__)


class ToolLanguage:
    """`document(schema, **options)` gives the language of a JSON Schema."""

    def __init__(self, spec: Tools, markers: Markers, document: Callable[..., Expr]) -> None:
        self._spec, self._markers, self._document = spec, markers, document
        self._format = spec.format
        self._is_single = spec.mode == "one" or not spec.parallel or spec.format.separator == ()
        self._variants = self._variants_in_use()
        self._arguments = self._all_arguments()

    def language(self) -> Expr:
        form, spec = self._format, self._spec
        if spec.mode in ("one", "required"):
            language = self._led(seq(self._literal(form.lead), self._calls()))
        elif spec.otherwise or form.is_framed or form.placement is Placement.INSTEAD_OF_TEXT:
            language = self._calls_or_answer()
        else:
            language = self._text_and_calls()
        return seq(language, self._literal(form.ending))

    def _calls_or_answer(self) -> Expr:
        # A model may write a blank line after its thinking. That must not commit it to text, so
        # line breaks may also come before calls.
        form = self._format
        calls = seq(self._literal(form.lead), self._calls())
        if self._spec.otherwise is None and not form.is_framed:
            return alt(seq(_LINE_BREAKS, self._led(calls)), self._text_instead())
        if self._spec.otherwise is None:
            after_text = seq(self._framed_text(form.preamble), self._calls())
            return self._led(alt(calls, after_text, self._framed_text(form.answer)))
        if options(form.lead)[0].isspace():
            return self._led(seq(_LINE_BREAKS, alt(self._calls(), self._otherwise())))
        return self._led(alt(calls, self._otherwise()))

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
                f"this tool format needs the token {missing[0]}, "
                "which is not in the vocabulary; choose the format that the model was trained on"
            )
        return [form]

    def _templates(self, choice: Choice) -> list[str]:
        controls = self._markers.vocabulary.control_ids
        missing = [name for name in self._format.rare_tokens if name not in controls]
        return [one for one in options(choice) if not any(name in one for name in missing)]

    def _otherwise(self) -> Expr:
        """The document of an answer with no call, in the marks that the format has around text."""
        marks = frames(self._format.answer)
        ends = [after for _, after in marks if after]
        document = self._located("#/otherwise", **vars(self._spec.otherwise), excludes=ends)
        return alt(*(seq(self._literal(a), document, self._literal(b)) for a, b in marks))

    def _framed_text(self, choice: Choice) -> Expr:
        form = self._format
        ends = [after for _, after in frames(form.answer, form.preamble) if after]
        free = FreeText(self._markers, form.reserved, ends)
        texts = ((a, self._up_to(free, b) if b else lexeme(free.run)) for a, b in frames(choice))
        return alt(*(seq(self._literal(before), rest) for before, rest in texts))

    def _text_instead(self) -> Expr:
        form = self._format
        starts = literals(filter(None, (form.marker, *options(form.lead))))
        return lexeme(both(negate(seq(_BLANKS, starts, ANY_TEXT)), text_without(form.reserved)))

    def _text_and_calls(self) -> Expr:
        # Even where the marker is a control token, text must not spell it and fool a parser.
        form = self._format
        free = FreeText(self._markers, form.reserved, [form.marker])
        opening, only_text = self._up_to(free, form.marker), lexeme(free.run)
        if form.placement is Placement.AMONG_TEXT and not self._is_single:
            is_section = form.opening or form.closing
            calls = self._calls(form.marker) if is_section else self._call(form, form.marker)
            return seq(repeat(seq(opening, calls)), only_text)
        return alt(seq(opening, self._calls(form.marker)), only_text)

    def _up_to(self, free: FreeText, marker: str) -> Expr:
        run, rest = free.split_at(marker)
        return seq(lexeme(run), rest)

    def _calls(self, written: str = "") -> Expr:
        """All the calls of an output, less the prefix `written` that the caller has matched."""
        found = []
        for form in self._variants:
            # What was written may go past the opening, into the first call.
            past = written[len(options(form.opening)[0]) :]
            first, own = self._call(form, past), written.removesuffix(past)
            more = repeat(seq(self._literal(form.separator), self._call(form)))
            opening, closing = self._literal(form.opening, own), self._literal(form.closing)
            found.append(seq(opening, first, EMPTY if self._is_single else more, closing))
        return alt(*found)

    def _call(self, form: Format, written: str = "") -> Expr:
        return alt(*(self._call_in(one, written) for one in self._templates(form.call)))

    def _call_in(self, template: str, written: str) -> Expr:
        is_json = self._is_like_a_document(template)
        template = template.replace('"$name"', "$name") if is_json else template
        pieces = _SLOT.split(template.removeprefix(written))
        start, *marks, end = map(self._json_tokens if is_json else self._literal, pieces[::2])

        def own_part(name: str, arguments: Expr) -> Expr:
            own = {"$name": lexeme(text(spell(name))) if is_json else text(name)}
            slots = [own.get(slot, arguments) for slot in pieces[1::2]]
            return seq(*chain.from_iterable(zip(slots, [*marks, EMPTY], strict=True)))

        # What all tools share is written once.
        return seq(start, alt(*starmap(own_part, self._arguments.items())), end)

    def _is_like_a_document(self, template: str) -> bool:
        """Whether a call in bare JSON takes whitespace as a document does, not as its template."""
        spec = self._spec
        is_bare = spec.format.marker == "{" and not _COUNTER.search(template)
        return is_bare and (spec.compact or spec.otherwise is not None)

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
            **({} if form.style == JSON else {"style": form.style, "gap": form.gap}),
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
