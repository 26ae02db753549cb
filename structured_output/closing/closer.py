"""A short text that takes an output from a position to its end, if the guard does not object."""

from collections.abc import Iterator
from typing import Any

from ..cursor.cursor import (
    AFTER_COMMA,
    AFTER_VALUE,
    BARE,
    BEFORE_COLON,
    KEY,
    OPENED,
    STRING,
    TEXT,
    Cursor,
    Position,
)
from ..cursor.frames import Container, Slot
from ..cursor.lexing import Progress
from ..cursor.script import control
from ..language import charset
from ..language.automaton import SHARED
from ..language.expr import Alt, Chars, Expr, Island, Lexeme, Repeat, Seq, Token
from ..language.walking import documents_in
from ..schema.plan import ArrayPlan, Value
from ..schema.strings import spell
from .spelling import Speller
from .texts import joined, pick, repeated, shortest_text
from .values import ShortValues

_ESCAPES = [spell(chr(code))[1:-1] for code in (*range(0x20), *b'"\\')]
_MAX_TEXT_STATES = 4_096

#: Texts that close a level, each with the plan that it takes the level to have.
_Readings = list[tuple[Any, str | None]]


class Closer:
    def __init__(self, cursor: Cursor, speller: Speller) -> None:
        self.cursor = cursor
        self.documents = sorted(documents_in(cursor.start[1]), key=lambda island: island.serial)
        every = [value for document in self.documents for value in document.plan.values]
        self.values = ShortValues(every, speller.count)
        self._texts: dict[Expr, str | None] = {}

    def closing(self, position: Position) -> str | None:
        """Documents are in JSON, and a character that is under way is given whole."""
        stack, frame, phase, detail, pending = position
        if pending:
            whole = stack, frame, phase, detail, b""
            return self.values.best(
                joined(text, self.closing(self.cursor.after_json(whole, text)[0]))
                for text in self._characters(position)
            )
        if phase == TEXT:
            return self.text(frame)
        if isinstance(frame, Slot):
            readings = self._after_values(frame, list(self._in_a_slot(frame, phase, detail)))
            slot = frame
        else:
            readings = [
                (t[0], self._in_a_container(frame, t[0], t[1], phase, detail))
                for t in frame.threads
            ]
        while stack:
            slot, stack = stack
            texts = [
                self.values.best(text for plan, text in readings if plan in value.containers)
                for value, _ in slot.ways
            ]
            readings = self._after_values(slot, texts)
        return self.values.best(text for _, text in readings)

    def text(self, state: Expr) -> str | None:
        """A text of the language outside documents."""
        text = self._texts.get(state, ...)
        if text is ...:
            if len(self._texts) > _MAX_TEXT_STATES:
                self._texts = {}
            text = self._texts[state] = self._find_text(state)
        return text

    def _find_text(self, state: Expr) -> str | None:
        match state:
            case _ if state.nullable:
                return ""
            case Token(token):
                return control(token)
            case Island():
                return self.values.text(state.plan.root)
            case Lexeme(item):
                return self.text(item)
            case Seq(items):
                return joined(*map(self.text, items))
            case Alt(items):
                return self.values.best(map(self.text, items))
            case Repeat(item, low, _) if type(item) is not Chars:
                return repeated(self.text(item), low)
        return shortest_text(state)

    def _after_values(self, slot: Slot, texts: list[str | None]) -> _Readings:
        """`texts` finish the value, one for each of the slot's ways."""
        ways = [
            (i, then, text)
            for i, ((_, then), text) in enumerate(zip(slot.ways, texts, strict=True))
            if text is not None
        ]
        if slot.is_root:
            return [(None, joined(text, self.text(slot.after(1 << i)))) for i, _, text in ways]
        return [(then[0], joined(text, self.values.tail(*then))) for _, then, text in ways]

    def _in_a_slot(self, slot: Slot, phase: int, detail: Any) -> Iterator[str | None]:
        for way, (value, _) in enumerate(slot.ways):
            if phase == STRING:
                yield self.values.best(self._rests_of_string(slot, value, detail))
            elif phase == BARE:
                pairs = zip(slot.choices.bare, detail, strict=True)
                yield self.values.best(shortest_text(s) for (_, bit), s in pairs if bit == 1 << way)
            else:
                yield joined(":" * (phase == BEFORE_COLON), self.values.text(value))

    def _rests_of_string(
        self, slot: Slot, value: Value, progress: Progress
    ) -> Iterator[str | None]:
        (count, begun, states), lexer = progress, slot.lexer
        for shape in value.strings:
            if shape.values is None:
                room = None if shape.longest is None else shape.longest - count
                rest = self.values.string(
                    states[lexer.shapes.index(shape)], shape.shortest - count, room
                )
                yield None if rest is None else spell(rest)[1:]
            elif begun is not None:
                words = shape.values.intersection(lexer.starting_with(begun))
                yield self.values.best_word(words, len(begun))

    def _in_a_container(
        self, frame: Container, plan: Any, state: Any, phase: int, detail: Any
    ) -> str | None:
        values = self.values
        if phase == KEY:
            assert frame.lexer
            count, begun, states = detail
            by_shape = dict(zip(frame.lexer.shapes, states, strict=True))
            extras = [
                (
                    values.rest_of_extra(
                        plan, keys, begun, count, by_shape.get(keys, keys.language)
                    ),
                    v,
                )
                for keys, v in plan.extras
            ]
            return values.from_key(plan, state, begun, extras)
        tail = values.tail(plan, state)
        if tail is None or phase == AFTER_VALUE:
            return tail
        if phase == OPENED or tail[0] == ",":
            return tail.removeprefix(",")
        assert phase == AFTER_COMMA
        if isinstance(plan, ArrayPlan):
            return values.from_item(plan, state)
        return joined('"', values.from_key(plan, state, "", values.fresh_extras(plan)))

    def _characters(self, position: Position) -> set[str]:
        """Spellings of characters that start with the pending bytes."""
        _, frame, phase, detail, pending = position
        if phase == TEXT:
            sets = list(self.cursor.frames.automaton.edges(frame).values())
        else:
            lexer = frame.lexer
            if pending[0] == ord("\\"):
                begun = pending.decode()
                exact = [] if lexer.only_length_matters(detail) else _ESCAPES
                return {_any_escape(begun), *(text for text in exact if text.startswith(begun))}
            sets = [members for state in detail[2] for members in SHARED.edges(state).values()]
            words = [] if detail[1] is None else lexer.starting_with(detail[1])
            sets += map(charset.of, {word[len(detail[1]) :][:1] for word in words})
        span = _code_points(pending)
        return {pick(found) for members in sets if (found := charset.intersection(members, span))}


def _any_escape(begun: str) -> str:
    is_pair = len(begun) > 3 and begun[2] in "dD" and begun[3] in "89abAB"
    template = "\\n" if len(begun) == 1 else "\\ud800\\udc00" if is_pair else "\\u0000"
    return begun + template[len(begun) :]


def missing_bytes(pending: bytes) -> int:
    """How many more bytes a UTF-8 sequence needs; 0 for an escape."""
    lead = pending[0] if pending else 0
    return 0 if lead < 0xC0 else 2 + (lead >= 0xE0) + (lead >= 0xF0) - len(pending)


def _code_points(pending: bytes) -> charset.CharSet:
    more = missing_bytes(pending)
    size = len(pending) + more
    code = pending[0] & 0xFF >> size + 1
    for byte in pending[1:]:
        code = code << 6 | byte & 0x3F
    lowest = (0x80, 0x800, 0x10000)[size - 2]
    return charset.from_ranges([(max(code << 6 * more, lowest), (code + 1 << 6 * more) - 1)])
