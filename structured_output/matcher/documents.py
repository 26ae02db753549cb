"""Hand the plan of a schema to the matcher."""

from typing import NamedTuple

from ..errors import ConstraintError
from ..language.expr import ANY_CHAR, ANY_TEXT, both, repeat
from ..language.limits import checkpoint
from ..schema.formulas import pointer_of
from ..schema.lowering import unsatisfiable
from ..schema.plan import ArrayPlan, ObjectPlan, Plan, Scalar, Value
from ..schema.shapes import String
from . import native
from .automata import pattern_automaton


class CompiledDocument(NamedTuple):
    document: native.Document
    automata: tuple[native.Automaton, ...]
    #: The control token that stands for a quote, if one does.
    quote: int | None

    @property
    def size(self) -> int:
        """In bytes. It grows as outputs reach new states of the automata."""
        return self.document.bytes + sum([automaton.bytes for automaton in self.automata])


def compile_document(plan: Plan, vocabulary: native.Vocabulary) -> CompiledDocument:
    """Raises `ConstraintError` if it turns out that no document can be written."""
    return _Writer(plan).write(vocabulary)


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._is_json = plan.quote is None
        quote = ord('"') if plan.quote is None else native.CONTROL + plan.quote.token
        self._builder = native.DocumentBuilder(
            len(plan.values), quote, self._is_json, self._is_json, plan.whitespace
        )
        self._numbers = {value: number for number, value in enumerate(plan.values)}
        self._lexemes: dict[tuple[String, bool] | Scalar, int] = {}
        self._automata: set[native.Automaton] = set()
        #: The containers that only a search can show to be possible, each with its value.
        self._unproven: list[tuple[int, Value]] = []

    def write(self, vocabulary: native.Vocabulary) -> CompiledDocument:
        builder = self._builder
        for value, number in self._numbers.items():
            try:
                self._value(value, number)
            except ConstraintError as error:
                raise ConstraintError(f"{pointer_of(value.formula)}: {error}") from None
        builder.seal()
        blamed, undecided = self._plan.root, None
        for container, value in self._unproven:
            checkpoint()
            is_possible = builder.prove(vocabulary, container)
            if is_possible is None:
                undecided = value
            elif not is_possible:
                blamed = value
        if self._unproven:
            builder.seal()
        document = builder.finish()
        if document.cost is None and undecided is not None:
            where = pointer_of(undecided.formula)
            raise ConstraintError(f"{where}: too complex to find even one value that satisfies it")
        if document.cost is None:
            raise unsatisfiable(blamed)
        quote = self._plan.quote
        return CompiledDocument(document, tuple(self._automata), quote.token if quote else None)

    def _value(self, value: Value, number: int) -> None:
        if value.strings or value.scalars:
            strings = [self._string(string, is_key=False) for string in value.strings]
            self._builder.lexemes(number, strings, [self._scalar(s) for s in value.scalars])
        for plan in value.containers:
            checkpoint()
            if isinstance(plan, ObjectPlan):
                container = self._object(plan, number)
            else:
                container = self._array(plan, number)
            if plan.needs_search or plan.must_invent:
                self._unproven.append((container, value))

    def _string(self, shape: String, is_key: bool) -> int:
        lexeme = self._lexemes.get((shape, is_key))
        if lexeme is None:
            if shape.values is not None:
                lexeme = self._builder.words(shape.values)
            else:
                # The greatest length is a counter in the matcher, and so costs no states.
                language = shape.language
                if shape.shortest:
                    language = both(language, repeat(ANY_CHAR, shape.shortest))
                automaton = pattern_automaton(language, self._is_json)
                self._automata.add(automaton)
                any_spelling = shape.language is ANY_TEXT and not is_key
                lexeme = self._builder.pattern(automaton, shape.longest, any_spelling, None)
            self._lexemes[shape, is_key] = lexeme
        return lexeme

    def _scalar(self, scalar: Scalar) -> int:
        lexeme = self._lexemes.get(scalar)
        if lexeme is None:
            automaton = pattern_automaton(scalar.language, False)
            self._automata.add(automaton)
            multiples = None
            if wanted := scalar.multiples:
                multiples = native.Multiples(
                    wanted.step,
                    wanted.off_steps,
                    wanted.places,
                    _sizes(max(wanted.first, 0), wanted.last),
                    _sizes(max(-wanted.last, 1), -wanted.first),
                )
            lexeme = self._lexemes[scalar] = self._builder.pattern(
                automaton, None, False, multiples
            )
        return lexeme

    def _array(self, plan: ArrayPlan, owner: int) -> int:
        numbers, least, most = self._numbers, plan.least, plan.most
        if plan.contains:
            # These states count the items themselves.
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
            owner, least, most, checks, plan.needs_search, states, plan.unique, plan.needs_a_repeat
        )

    def _object(self, plan: ObjectPlan, owner: int) -> int:
        numbers = self._numbers
        members: list[tuple[str, int | None, bool, int | None]] = [
            (name, numbers[value], required, None if marked is None else numbers[marked])
            for name, value, required, marked in plan.members
        ]
        if plan.extras and len(plan.reserved) > len(members):
            banned = set(plan.reserved).difference([member.name for member in plan.members])
            members += [(name, None, False, None) for name in banned]
        extras = [
            (self._string(keys, True), numbers[value], None if marked is None else numbers[marked])
            for keys, value, marked in plan.extras
        ]
        checks = [numbers[check] for check in plan.checks]
        return self._builder.object(
            owner,
            plan.least,
            plan.most,
            checks,
            plan.needs_search,
            members,
            extras,
            plan.order,
            plan.needs_a_mark,
        )


def _sizes(low: int, high: int) -> tuple[str, str]:
    return (str(low), str(high)) if low <= high else ("", "")
