"""Hand the plan of a schema to the matcher."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from ..errors import ConstraintError
from ..language.expr import ANY_CHAR, ANY_TEXT, both, repeat
from ..language.limits import checkpoint
from ..schema.logic.formulas import pointer_of
from ..schema.logic.shapes import String
from ..schema.lowering import unsatisfiable
from ..schema.plan.values import ArrayPlan, Form, ObjectPlan, Plan, Scalar, Value
from . import native
from .alphabet import Alphabet, unspellable
from .automata import Marks, pattern_automaton


class CompiledDocument(NamedTuple):
    document: native.Document
    automata: tuple[native.Automaton, ...]
    #: The control tokens that its marks name.
    controls: frozenset[int]
    #: The document is in a style other than JSON. Backends get no grammar for those.
    is_styled: bool

    @property
    def size(self) -> int:
        """In bytes. It grows as outputs reach new states of the automata."""
        return self.document.bytes + sum([automaton.bytes for automaton in self.automata])


def compile_document(
    plan: Plan, vocabulary: native.Vocabulary, marks: Marks, alphabet: Alphabet
) -> CompiledDocument:
    """Raises `ConstraintError` if it turns out that no document can be written."""
    return _Writer(plan, vocabulary, marks, alphabet).write()


class _Writer:
    def __init__(
        self, plan: Plan, vocabulary: native.Vocabulary, marks: Marks, alphabet: Alphabet
    ) -> None:
        self._vocabulary = vocabulary
        self._plan, self._marks, self._alphabet = plan, marks, alphabet
        #: A character for want of which a key or a listed value was left out.
        self._lacking: int | None = None
        self._builder = native.DocumentBuilder(len(plan.values), plan.whitespace)
        self._numbers = {value: number for number, value in enumerate(plan.values)}
        self._forms: dict[Form, int] = {}
        self._lexemes: dict[tuple[object, ...], int] = {}
        self._automata: set[native.Automaton] = set()
        self._controls: set[int] = set()
        #: The containers that only a search can show to be possible, each with its value.
        self._unproven: list[tuple[int, Value]] = []

    def write(self) -> CompiledDocument:
        builder, vocabulary = self._builder, self._vocabulary
        for value, number in self._numbers.items():
            try:
                self._value(value, number)
            except ConstraintError as error:
                raise ConstraintError(f"{pointer_of(value.formula)}: {error}") from None
        builder.seal()
        blamed, undecided = self._plan.root, None
        for container, value in self._unproven:
            checkpoint()
            is_possible = builder.prove(vocabulary, container, sorted(self._controls))
            if is_possible is None:
                undecided = value
            elif not is_possible:
                blamed = value
        if self._unproven:
            builder.seal()
        document = builder.finish(vocabulary)
        if document.cost is None:
            for code in (self._lacking, *(automaton.lacking for automaton in self._automata)):
                if code is not None:
                    raise unspellable(code)
            if undecided is not None:
                where = pointer_of(undecided.formula)
                raise ConstraintError(
                    f"{where}: too complex to find even one value that satisfies it"
                )
            raise unsatisfiable(blamed)
        controls = frozenset(self._controls)
        return CompiledDocument(document, tuple(self._automata), controls, self._plan.is_styled)

    def _value(self, value: Value, number: int) -> None:
        if value.strings or value.scalars:
            strings = [self._string(None, string, is_key=False) for string in value.strings]
            self._builder.lexemes(number, strings, [self._scalar(None, s) for s in value.scalars])
        for form, shape in value.styled:
            if isinstance(shape, String):
                self._builder.lexemes(number, [self._string(form, shape, is_key=False)], [])
            else:
                self._builder.lexemes(number, [], [self._scalar(form, shape)])
        for plan in value.containers:
            checkpoint()
            if isinstance(plan, ObjectPlan):
                container = self._object(plan, number)
            else:
                container = self._array(plan, number)
            if plan.needs_search or plan.must_invent:
                self._unproven.append((container, value))

    def _form(self, form: Form | None) -> int | None:
        if form is not None and form not in self._forms:
            marks = [self._marks.compile(mark) for mark in form[:5]]
            self._controls.update(*(mark.controls for mark in marks))
            self._forms[form] = self._builder.form([m.automaton for m in marks], form.has_escapes)
        return None if form is None else self._forms[form]

    def _punctuation(self, form: Form | None, of_json: str) -> None:
        """JSON's is built into the matcher, and so is not checked with the marks."""
        if form is None:
            self._alphabet.require(of_json)

    def _unspellable(self, form: Form | None, texts: Collection[str]) -> set[str]:
        lacking = partial(self._alphabet.lacking, is_escaped=_has_escapes(form))
        if (code := lacking("".join(texts))) is None:
            return set()
        self._lacking = code
        return {text for text in texts if lacking(text) is not None}

    def _string(self, form: Form | None, shape: String, is_key: bool) -> int:
        lexeme = self._lexemes.get((form, shape, is_key))
        if lexeme is None:
            self._punctuation(form, '"')
            if shape.values is not None:
                words = shape.values - self._unspellable(form, shape.values)
                lexeme = self._builder.words(self._vocabulary, self._form(form), words)
            else:
                # The greatest length is a counter in the matcher, and so costs no states.
                language = both(shape.language, shape.quoting)
                if shape.shortest:
                    language = both(language, repeat(ANY_CHAR, shape.shortest))
                automaton = pattern_automaton(language, _has_escapes(form), self._alphabet)
                self._automata.add(automaton)
                is_free = shape.language is ANY_TEXT and shape.quoting is ANY_TEXT
                any_spelling = is_free and not is_key and form is None
                lexeme = self._builder.pattern(
                    self._form(form), automaton, shape.longest, any_spelling
                )
            self._lexemes[form, shape, is_key] = lexeme
        return lexeme

    def _scalar(self, form: Form | None, scalar: Scalar) -> int:
        lexeme = self._lexemes.get((form, scalar))
        if lexeme is None:
            automaton = pattern_automaton(scalar.language, False, self._alphabet)
            self._automata.add(automaton)
            multiples = None
            if wanted := scalar.multiples:
                multiples = native.Multiples(
                    wanted.step,
                    wanted.off_steps,
                    wanted.places,
                    _sizes(max(wanted.first, 0), wanted.last),
                    _sizes(max(-wanted.last, 1), -wanted.first),
                    wanted.digits,
                )
            lexeme = self._builder.scalar(self._form(form), automaton, multiples)
            self._lexemes[form, scalar] = lexeme
        return lexeme

    def _array(self, plan: ArrayPlan, owner: int) -> int:
        self._punctuation(plan.form, "[,]")
        numbers, least, most = self._numbers, plan.least, plan.most
        if plan.contains:
            # The states already count the items, so the matcher needs no bounds on their number.
            live, least, most = plan.live_states(), 0, None
            places = {state: place for place, state in enumerate(sorted(live))}
            states = [
                (plan.can_close(state), [(numbers[v], places[after]) for v, after in live[state]])
                for state in places
            ]
        else:
            last = len(plan.items) - 1
            states = [
                (index >= min(least, last), [(numbers[v], min(index + 1, last)) for v, _ in kinds])
                for index, kinds in enumerate(plan.items)
            ]
        checks = [numbers[check] for check in plan.checks]
        return self._builder.array(
            self._form(plan.form),
            owner,
            least,
            most,
            checks,
            plan.needs_search,
            states,
            plan.unique,
            plan.needs_a_repeat,
        )

    def _object(self, plan: ObjectPlan, owner: int) -> int:
        self._punctuation(plan.form, '{":,}')
        numbers = self._numbers
        left_out = self._unspellable(plan.form, [member.name for member in plan.members])
        members: list[tuple[str, int | None, bool, int | None]] = [
            (name, None, required, None)
            if name in left_out
            else (name, numbers[value], required, None if breaching is None else numbers[breaching])
            for name, value, required, breaching in plan.members
        ]
        if plan.extras and len(plan.reserved) > len(members):
            banned = set(plan.reserved).difference([member.name for member in plan.members])
            members += [(name, None, False, None) for name in banned]
        extras = [
            (
                self._string(plan.form, keys, True),
                numbers[value],
                None if breaching is None else numbers[breaching],
            )
            for keys, value, breaching in plan.extras
        ]
        checks = [numbers[check] for check in plan.checks]
        return self._builder.object(
            self._form(plan.form),
            owner,
            plan.least,
            plan.most,
            checks,
            plan.needs_search,
            members,
            extras,
            plan.order,
            plan.needs_a_breach,
        )


def _has_escapes(form: Form | None) -> bool:
    return form is None or form.has_escapes


def _sizes(low: int, high: int) -> tuple[str, str]:
    return (str(low), str(high)) if low <= high else ("", "")
