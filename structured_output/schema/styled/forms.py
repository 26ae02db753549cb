"""The punctuation of a style, as the marks that the matcher reads around each value."""

import re
from functools import cache
from typing import NamedTuple

from ...formats.styles import Brackets, Elements
from ...language.expr import EMPTY, Expr, literals, seq, text
from ...language.regex.lowering import regex_language
from ..plan.values import Form

_PLACEHOLDER = re.compile(r"(\$(?:key|type|gap))")


class Spacing(NamedTuple):
    """Where whitespace may stand."""

    #: Between elements.
    gap: Expr
    #: Inside an element, around a value that is not a string.
    padding: Expr
    #: Inside brackets: after a comma or a colon, and anywhere else.
    after_marks: Expr
    elsewhere: Expr


class Element(NamedTuple):
    """The element that a value stands in."""

    template: str
    #: Its key, if the closing mark repeats it, as in `<city>...</city>`. `None` otherwise, and for
    #: a key that the schema does not name.
    key: str | None = None


@cache
def bracket_forms(style: Brackets, spacing: Spacing, kind: str) -> tuple[Form, ...]:
    """The forms of a `string`, a `scalar`, an `array`, an `object` or a `call`.

    Where quotes are involved, there is one form for each kind of quote that the style has.
    """
    blank, comma = spacing.elsewhere, seq(spacing.elsewhere, text(","), spacing.after_marks)
    quotes = [text(quote) for quote in style.quotes]
    if kind == "scalar":
        return (Form(EMPTY, EMPTY),)
    if kind == "string":
        return tuple(Form(quote, quote, has_escapes=style.has_escapes) for quote in quotes)
    if kind == "array":
        return (Form(text("["), seq(blank, text("]")), blank, comma),)
    if kind == "call":
        return (Form(text("("), seq(blank, text(")")), blank, comma, text("=")),)
    braces, colon = (text("{"), seq(blank, text("}"))), seq(text(":"), spacing.after_marks)
    if style.names and not style.is_call:
        return (Form(*braces, blank, comma, colon),)
    return tuple(
        Form(*braces, seq(blank, quote), seq(comma, quote), seq(quote, blank, colon), True)
        for quote in quotes
    )


class ElementForms:
    def __init__(self, style: Elements, spacing: Spacing) -> None:
        self._style, self._spacing = style, spacing
        self._gap = spacing.gap if style.has_gaps else EMPTY

    def around(self, element: Element, kind: str, inner: Form, is_padded: bool = False) -> Form:
        """`inner`, inside the marks that its element has for a value of that type."""
        before, _, after = element.template.partition("$value")
        label = before[before.index("$type") :] if "$type" in before else ""
        padding = self._spacing.padding if is_padded else EMPTY
        return inner._replace(
            opening=seq(self._mark(label, kind=kind), padding, inner.opening),
            closing=seq(inner.closing, padding, self._mark(after, key=element.key)),
        )

    def of_object(self) -> Form:
        before_key, _, rest = self._style.member.partition("$key")
        start = seq(self._gap, text(before_key))
        return Form(EMPTY, self._gap, start, start, self._mark(_up_to_the_value(rest)))

    def of_array(self) -> Form:
        start = text(_up_to_the_value(self._style.item))
        return Form(EMPTY, EMPTY, start, start)

    def _mark(self, template: str, kind: str = "", key: str | None = None) -> Expr:
        filled = {
            "$gap": self._gap,
            "$type": literals(self._style.labels_of(kind) or [""]),
            "$key": _any_key(self._style.other_names) if key is None else text(key),
        }
        return seq(*(filled.get(piece) or text(piece) for piece in _PLACEHOLDER.split(template)))


def _up_to_the_value(template: str) -> str:
    return re.split(r"\$type|\$value", template)[0]


_any_key = cache(regex_language)
