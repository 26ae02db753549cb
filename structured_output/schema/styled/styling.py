"""Rewrite the plan of a JSON document as that of the same data in another style.

One value of the schema may be written in several ways: a string is bare inside an XML element, but
quoted inside a JSON array in that element. The value gets a copy for each such setting, in which
every string, scalar and container has its `Form`.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ...errors import ConstraintError, UnsupportedError
from ...formats.styles import JSON_CONSTANTS, Brackets, Constants, Elements, Style
from ...language import charset
from ...language.automaton import SHARED
from ...language.expr import (
    ANY_TEXT,
    EMPTY,
    Alt,
    Expr,
    Text,
    alt,
    both,
    chars,
    containing,
    negate,
    optional,
    repeat,
    seq,
    text,
)
from ...language.limits import checkpoint
from ...language.regex.lowering import regex_language
from ..logic.formulas import FALSE, TRUE, pointer_of
from ..logic.shapes import String
from ..plan.key_classes import unnamed_keys
from ..plan.slots import Slot, lookalike_language, scalars_by_type
from ..plan.values import ArrayPlan, Extra, Form, Member, ObjectPlan, Plan, Scalar, Styled, Value
from .forms import Element, ElementForms, Spacing, bracket_forms
from .raw_strings import between_line_breaks, restricted

_BARE = Form(EMPTY, EMPTY)
_RAW_BREAK = chars(charset.of("\n\t\r"))
_NO_SLOT = Slot(frozenset())
_language_of = cache(regex_language)


class _Setting(NamedTuple):
    """Where a value stands. With no element, that is inside brackets."""

    element: Element | None = None
    #: The types that may stand here. Set only in styles where a text does not show its type.
    slot: Slot = _NO_SLOT
    is_outermost: bool = False
    #: It is a member of the outermost object.
    is_argument: bool = False


def restyle(plan: Plan, style: Style, gap: str | None, free: Expr) -> list[Value]:
    """The new root, which is an object, and all that it reaches. They have yet to be pruned.

    `gap` is a regex of the whitespace between elements, or after a comma. Without it, any may come.
    `free` is the language of the strings and keys that have no pattern.
    """
    return _Restyler(plan, style, _spacing(style, gap, plan.whitespace), free).values(plan.root)


def _spacing(style: Style, gap: str | None, longest: int) -> Spacing:
    blanks = repeat(chars(charset.of(" \t\n\r")), 0, longest)
    if gap is None:
        return Spacing(blanks, blanks, blanks, blanks)
    if isinstance(style, Brackets):
        return Spacing(EMPTY, EMPTY, _language_of(gap) if longest else EMPTY, EMPTY)
    return Spacing(
        _language_of(gap), optional(text("\n")) if style.trims else EMPTY, blanks, blanks
    )


class _Restyler:
    def __init__(self, plan: Plan, style: Style, spacing: Spacing, free: Expr) -> None:
        self._style, self._spacing, self._free = style, spacing, free
        self._brackets = style if isinstance(style, Brackets) else style.values
        self._has_checks = any(value.is_check for value in plan.values)
        self._copies: dict[tuple[Value, _Setting], Value] = {}
        self._pending: list[tuple[Value, _Setting, Value]] = []
        self._nothing = Value(FALSE)

    def values(self, root: Value) -> list[Value]:
        is_untyped = isinstance(self._style, Elements) and not self._style.labels
        self._copy(root, _Setting(None, Slot(frozenset([root] * is_untyped)), is_outermost=True))
        for value, setting, copy in self._pending:
            checkpoint()
            if isinstance(self._style, Elements) and (setting.element or setting.is_outermost):
                self._as_element(self._style, value, setting, copy)
            else:
                self._in_brackets(value, setting, copy)
        return [copy for _, _, copy in self._pending]

    def _copy(self, value: Value, setting: _Setting) -> Value:
        copy = self._copies.get((value, setting))
        if copy is None:
            copy = self._copies[value, setting] = Value(value.formula, value.is_check)
            self._pending.append((value, setting, copy))
        return copy

    def _in_brackets(self, value: Value, setting: _Setting, copy: Value) -> None:
        style = self._brackets
        spellings = (style.constants, style.argument_constants if setting.is_argument else None)
        copy.styled = styled = [Styled(_BARE, _in_words(s, spellings)) for s in value.scalars]
        for form in bracket_forms(style, self._spacing, "string"):
            for string in value.strings:
                # The matcher takes an escaped apostrophe, but its own endings never have one.
                is_free = string.language is self._free and string.quoting is ANY_TEXT
                is_free = is_free and string.values is None
                allowed = ANY_TEXT if is_free else _spellable_before(form.closing, form)
                styled += (Styled(form, kept) for kept in restricted([string], allowed))
            if style.has_raw_breaks:
                raw = both(
                    containing(_RAW_BREAK), negate(containing(alt(form.closing, text("\\"))))
                )
                plain = form._replace(has_escapes=False)
                styled += (Styled(plain, kept) for kept in restricted(value.strings, raw))
        for plan in value.containers:
            kind = "call" if style.is_call and setting.is_outermost else _type_of(plan)
            for form in bracket_forms(style, self._spacing, kind):
                copy.containers.append(self._container(plan, value, form, setting, None))

    def _as_element(self, style: Elements, value: Value, setting: _Setting, copy: Value) -> None:
        forms, element = ElementForms(style, self._spacing), setting.element
        if element is None:
            # A check may have arrays too, which the arguments as a whole never are.
            for whole in (plan for plan in value.containers if isinstance(plan, ObjectPlan)):
                form = forms.of_object()
                copy.containers.append(self._container(whole, value, form, setting, style))
            return
        allowed = ANY_TEXT
        # Where any value will do, it does not matter which one a text is read as.
        if value.strings and (value.formula is not TRUE or style.item):
            types = setting.slot.types - ({"array", "object"} if style.item else set())
            allowed = negate(lookalike_language(frozenset(types), style.spellings))
        if style.wrapper:
            allowed = both(allowed, negate(seq(text(style.wrapper[0]), ANY_TEXT)))
        copy.styled = styled = [
            Styled(forms.around(element, "string", form), string)
            for kept in restricted(value.strings, allowed)
            for form, string in self._raw_string(style, kept)
        ]
        if style.wrapper:
            wrapped = forms.around(
                element, "string", Form(text(style.wrapper[0]), text(style.wrapper[1]))
            )
            inside = negate(containing(text(style.wrapper[1])))
            styled += (Styled(wrapped, string) for string in restricted(value.strings, inside))
        for scalar in value.scalars:
            for kind, part in (scalars_by_type(scalar) if style.labels else {"": scalar}).items():
                form = forms.around(element, kind, _BARE, style.has_gaps)
                styled.append(Styled(form, _in_words(part, style.spellings)))
        for plan in value.containers:
            kind = _type_of(plan)
            inners = bracket_forms(style.values, self._spacing, kind)
            if style.item:
                inners = (forms.of_object() if kind == "object" else forms.of_array(),)
            for inner in inners:
                form = forms.around(element, kind, inner, is_padded=not style.item)
                nested = style if style.item else None
                copy.containers.append(self._container(plan, value, form, setting, nested))

    def _raw_string(self, style: Elements, string: String) -> list[tuple[Form, String]]:
        if not style.trims:
            return [(_BARE, string)]
        is_free = string.language is self._free and not string.shortest
        ways = between_line_breaks(string, is_free, self._has_checks)
        # A closing mark at the very end would be followed by the line break before the real one.
        allowed = negate(seq(ANY_TEXT, text(style.closer))) if style.ends_before else ANY_TEXT
        return [(form, kept) for form, one in ways for kept in restricted([one], allowed)]

    def _container(
        self,
        plan: ArrayPlan | ObjectPlan,
        owner: Value,
        form: Form,
        setting: _Setting,
        elements: Elements | None,
    ) -> ArrayPlan | ObjectPlan:
        """Its parts are written as `elements`, or else inside brackets."""
        checks = tuple(self._copy(check, setting) for check in plan.checks)
        plan = replace(plan, form=form, checks=checks)
        if elements and setting.element and not owner.is_check:
            # An empty element is read as a string if it can be one, and else as an array.
            rivals = {"string"} if isinstance(plan, ArrayPlan) else {"string", "array"}
            plan.least = max(plan.least, bool(rivals & setting.slot.types))
        if isinstance(plan, ObjectPlan):
            self._fill_object(plan, owner, form, setting, elements)
        else:
            part = _Setting(Element(elements.item), setting.slot.item()) if elements else _Setting()
            plan.items = [
                [item._replace(value=self._copy(item.value, part)) for item in kinds]
                for kinds in plan.items
            ]
        return plan

    def _fill_object(
        self,
        plan: ObjectPlan,
        owner: Value,
        form: Form,
        setting: _Setting,
        elements: Elements | None,
    ) -> None:
        slot, template = setting.slot, elements.member if elements else ""
        repeats_keys = template.count("$key") > 1
        if repeats_keys and plan.checks:
            raise UnsupportedError(
                f"{pointer_of(owner.formula)}: in this style, so many alternatives or negations "
                "of an object cannot be enforced; simplify it"
            )
        names = other_names = _spellable_before(form.key_end, form)
        if not form.has_escapes:
            names, other_names = map(_language_of, (self._style.names, self._style.other_names))
        if elements and setting.element and "array" in slot.types and (key := elements.item_key):
            names, other_names = (both(n, negate(text(key))) for n in (names, other_names))

        def copies(
            value: Value, breaching: Value | None, part: _Setting
        ) -> tuple[Value, Value | None]:
            return self._copy(value, part), None if breaching is None else self._copy(
                breaching, part
            )

        in_brackets = _Setting(is_argument=setting.is_outermost)
        members, plan.members = plan.members, []
        for name, value, required, breaching in members:
            element = Element(template, name if repeats_keys else None)
            part = _Setting(element, slot.member(name)) if elements else in_brackets
            if names is ANY_TEXT or SHARED.matches(names, name):
                value, breaching = copies(value, breaching, part)
            elif required and setting.is_outermost and len(owner.containers) == 1:
                raise ConstraintError(
                    f"{pointer_of(value.formula)}: the key {name!r:.80} cannot be written in this "
                    "format; rename it"
                )
            else:
                value, breaching = self._nothing, None
            plan.members.append(Member(name, value, required, breaching))
        # In `<key>...</key>`, the matcher can make the two keys agree only for a named member. So
        # an object that has members takes no extras.
        extras, plan.extras = [] if repeats_keys and members else plan.extras, []
        part = in_brackets
        if elements and extras:
            part = _Setting(Element(template), slot.other_members(set(plan.reserved)))
        for keys, value, breaching in extras:
            is_free = keys == String(self._free)
            allowed = other_names if repeats_keys or (is_free and not owner.is_check) else names
            for kept in restricted([keys], allowed):
                if usable := kept if is_free else unnamed_keys(kept, plan.reserved):
                    plan.extras.append(Extra(usable, *copies(value, breaching, part)))


def _type_of(plan: ArrayPlan | ObjectPlan) -> str:
    return "object" if isinstance(plan, ObjectPlan) else "array"


def _spellable_before(mark: Expr, form: Form) -> Expr:
    """The texts that may stand before `mark`. JSON's escapes cannot escape a single quote."""
    is_single = form.has_escapes and (*mark.children, mark)[0] is text("'")
    return negate(containing(text("'"))) if is_single else ANY_TEXT


def _in_words(scalar: Scalar, spellings: Iterable[Constants | None]) -> Scalar:
    """With any of these words for null, true and false."""
    tables = [dict(zip(JSON_CONSTANTS, words, strict=True)) for words in spellings if words]
    parts = scalar.language.items if isinstance(scalar.language, Alt) else (scalar.language,)
    renamed = (
        text(words.get(part.value, part.value)) if isinstance(part, Text) else part
        for part in parts
        for words in tables
    )
    return scalar._replace(language=alt(*renamed))
