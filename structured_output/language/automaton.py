"""Regular expressions as lazily built deterministic automata, by Brzozowski's derivatives.

A state is itself an expression: the texts that may still follow. These answer questions while a
constraint is lowered, such as whether two patterns overlap. Decoding never uses them.
"""

from collections.abc import Iterator

from ..errors import ConstraintError
from . import charset
from .charset import CharSet
from .expr import (
    ANY_TEXT,
    EMPTY,
    NOTHING,
    Alt,
    And,
    Chars,
    Expr,
    Lexeme,
    Not,
    Repeat,
    Rule,
    Seq,
    Text,
    alt,
    both,
    chars,
    negate,
    optional,
    repeat,
    seq,
    text,
)
from .limits import MAX_AUTOMATON_STATES, checkpoint

FEW = 1_024
_MAX_FEW_LENGTH = 100

Edges = dict[Expr, CharSet]


class TooManyStatesError(ConstraintError):
    """An automaton outgrew its limit."""

    start: Expr | None = None


class Automaton:
    """Remembers the derivatives that it has computed, until there are `capacity` of them."""

    def __init__(self, capacity: int = 1_000_000) -> None:
        self._capacity = capacity
        self._steps: dict[tuple[Expr, int], Expr] = {}
        self._edges: dict[Expr, Edges] = {}
        self._counts: dict[Expr, int] = {}
        self._first: dict[Expr, frozenset[CharSet]] = {}

    def __len__(self) -> int:
        return len(self._steps)

    def step(self, state: Expr, code: int) -> Expr:
        """What may follow the character `code`."""
        result = self._steps.get((state, code))
        if result is None:
            if len(self._steps) >= self._capacity:
                self._steps, self._edges, self._first, self._counts = {}, {}, {}, {}
            result = self._steps[state, code] = self._derive(state, code)
        return result

    def matches(self, state: Expr, value: str) -> bool:
        return self.after(state, value).nullable

    def after(self, state: Expr, value: str) -> Expr:
        for character in value:
            if state is ANY_TEXT or state is NOTHING:
                break
            state = self.step(state, ord(character))
        return state

    def is_empty(self, start: Expr, limit: int = 2_000) -> bool:
        """Whether `start` provably holds no text, after a search of at most `limit` states."""
        seen, stack = {start}, [start]
        while stack:
            state = stack.pop()
            if state.nullable or len(seen) > limit:
                return False
            fresh = [target for target in self.edges(state) if target not in seen]
            seen.update(fresh)
            stack += fresh
        return True

    def edges(self, state: Expr) -> Edges:
        """The states that are one character away, each with the characters that lead to it."""
        edges = self._edges.get(state)
        if edges is None:
            checkpoint()
            edges = {}
            for part in charset.partition(self._first_sets(state)):
                target = self.step(state, part[0])
                if target is not NOTHING:
                    edges[target] = charset.union(edges[target], part) if target in edges else part
            self._edges[state] = edges
        return edges

    def few_texts(self, start: Expr) -> list[str] | None:
        """All the texts of `start`, or `None` if it may have more than `FEW`."""
        if self._count(start, 0) > FEW:
            return None
        found, pending = [], [("", start)]
        for prefix, state in pending:
            found += [prefix] if state.nullable else []
            for target, members in self.edges(state).items():
                spans = charset.ranges(members) if self._count(target, 0) else ()
                pending += [(prefix + chr(c), target) for a, b in spans for c in range(a, b + 1)]
        return found

    def _count(self, state: Expr, depth: int) -> int:
        """The number of texts, up to just over `FEW`. A loop or a very long text counts as many."""
        count = self._counts.get(state)
        if count is None:
            count = int(state.nullable) if depth < _MAX_FEW_LENGTH else FEW + 1
            for target, members in self.edges(state).items():
                if count > FEW:
                    break
                each = FEW + 1 if target is state else self._count(target, depth + 1)
                count = min(count + charset.size(members) * each, FEW + 1)
            self._counts[state] = count
        return count

    def table(self, start: Expr, limit: int = MAX_AUTOMATON_STATES) -> dict[Expr, Edges]:
        """The whole automaton, without the states from which no text can end."""
        table, order = {}, [start]
        for state in order:
            if state not in table:
                table[state] = self.edges(state)
                order += table[state]
            if len(table) > limit:
                error = TooManyStatesError(f"the pattern needs over {limit:,} states; simplify it")
                error.start = start
                raise error
        return _trimmed(table)

    def without_recursion(self, start: Expr, limit: int) -> Expr:
        """`start` rewritten with only sequences, alternatives and repeats."""
        table = self.table(start, limit)
        if not table:
            return NOTHING
        # Solve the equations `state = label target | ...` one state at a time. `None` is the end.
        rows: dict[Expr, dict[Expr | None, Expr]] = {
            state: {target: chars(on) for target, on in edges.items()}
            | {None: EMPTY if state.nullable else NOTHING}
            for state, edges in table.items()
        }
        for state in reversed(table):
            checkpoint()
            row = rows.pop(state)
            loop = repeat(row.pop(state, NOTHING))
            for other in rows.values():
                if way_in := other.pop(state, None):
                    for target, label in row.items():
                        other[target] = alt(other.get(target, NOTHING), seq(way_in, loop, label))
        return seq(loop, row[None])

    def _derive(self, state: Expr, code: int) -> Expr:
        match state:
            case Chars(members):
                return EMPTY if charset.contains(members, code) else NOTHING
            case Text(value):
                return text(value[1:]) if value and ord(value[0]) == code else NOTHING
            case Seq(items):
                return alt(
                    *[
                        seq(self.step(item, code), *items[index + 1 :])
                        for index, item in enumerate(_leading(items))
                    ]
                )
            case Alt(items):
                return alt(*[self.step(item, code) for item in items])
            case And(items):
                return both(*[self.step(item, code) for item in items])
            case Not(item):
                return negate(self.step(item, code))
            case Repeat(item, low, high):
                rest = repeat(item, max(low - 1, 0), None if high is None else high - 1)
                return seq(self.step(item, code), rest)
            case Rule(item) | Lexeme(item):
                return self.step(item, code)
        raise AssertionError(f"{type(state).__name__} is not regular")

    def _first_sets(self, state: Expr) -> frozenset[CharSet]:
        """The character sets that `state` tests its first character against."""
        sets = self._first.get(state)
        if sets is None:
            match state:
                case Chars(members):
                    sets = frozenset([members])
                case Text(value):
                    sets = frozenset([(ord(value[0]), ord(value[0]) + 1)] if value else [])
                case _:
                    parts = _leading(state.items) if type(state) is Seq else state.children
                    sets = frozenset().union(*[self._first_sets(part) for part in parts])
            self._first[state] = sets
        return sets


def _leading(items: tuple[Expr, ...]) -> Iterator[Expr]:
    """The items of a sequence that can hold its first character."""
    for item in items:
        yield item
        if not item.nullable:
            return


def _trimmed(table: dict[Expr, Edges]) -> dict[Expr, Edges]:
    """Without the states from which no text can end."""
    sources: dict[Expr, list[Expr]] = {state: [] for state in table}
    for state, edges in table.items():
        for target in edges:
            sources[target].append(state)
    pending = [state for state in table if state.nullable]
    live = set(pending)
    while pending:
        fresh = set(sources[pending.pop()]) - live
        live |= fresh
        pending += fresh
    return {
        state: {target: on for target, on in edges.items() if target in live}
        for state, edges in table.items()
        if state in live
    }


def as_rules(table: dict[Expr, Edges]) -> Expr:
    """An automaton as a right-linear grammar, for a backend that has no `and` or `not`."""
    rules = {state: Rule(nullable=state.nullable) for state in table}
    for state, edges in table.items():
        checkpoint()
        onward = alt(*(seq(chars(on), rules[t]) for t, on in edges.items() if t != state))
        loop = repeat(chars(edges.get(state, ())))
        rules[state].item = seq(loop, optional(onward) if state.nullable else onward)
    return next(iter(rules.values()), NOTHING)


#: One for the whole process. It only caches results, so sharing it changes no answer.
SHARED = Automaton(capacity=50_000)
