"""A cursor for documents whose quote is a control token, as FunctionGemma writes them.

Their keys have no quotes and their strings no escapes. They are turned into JSON as they come, so
that frames, the guard and closings know only JSON.
"""

import json
from codecs import utf_8_decode

from ..language.expr import Expr
from ..schema.strings import spell
from .cursor import AFTER_COMMA, KEY, OPENED, STRING, TEXT, Cursor, Event, Position
from .script import CONTROL, UNIT, control


class QuoteTokenCursor(Cursor):
    quote: int
    inflation = 2

    def __init__(self, language: Expr, watched: bool, quote: int) -> None:
        super().__init__(language, watched)
        self.quote = quote

    def after_bytes(self, position: Position, data: bytes) -> tuple[Position, list[Event]]:
        data = position[4] + data
        text, used = utf_8_decode(data, "strict", False)
        events: list[Event] = []
        for at, character in enumerate(text):
            if _is_json(position):
                position, more = self.after_json(position, text[at:], data[used:])
                return position, events + more
            position, more = self.after_json(position, _as_json(position, character))
            events += more
        opening = '"' * (used < len(data) and _awaits_key(position) and not _is_json(position))
        position, more = self.after_json(position, opening, data[used:])
        return position, events + more

    def after_control(self, position: Position, token_id: int) -> tuple[Position, list[Event]]:
        if token_id == self.quote:
            return self.after_json(position, '"')
        return super().after_control(position, token_id)

    def from_json(self, position: Position, text: str) -> str:
        spelled = []
        for unit in UNIT.findall(text):
            if found := CONTROL.fullmatch(unit):
                position = self.after_control(position, int(found[1]))[0]
                spelled.append(unit)
                continue
            before, position = position, self.after_json(position, unit)[0]
            if before[2] == TEXT or _is_json(before):
                spelled.append(unit)
            elif unit == '"':
                spelled.append("" if KEY in (before[2], position[2]) else control(self.quote))
            else:
                spelled.append(json.loads(f'"{unit}"') if unit[0] == "\\" else unit)
        return "".join(spelled)


def _is_json(position: Position) -> bool:
    stack, slot, phase, _, _ = position
    while stack:
        slot, stack = stack
    return phase != TEXT and slot.ways[0][1].plan.quote is None


def _awaits_key(position: Position) -> bool:
    return position[2] in (OPENED, AFTER_COMMA) and position[1].lexer is not None


def _as_json(position: Position, character: str) -> str:
    if position[2] == STRING:
        return spell(character)[1:-1]
    if position[2] == KEY and character == ":":
        return '":'
    return f'"{character}' if character != "}" and _awaits_key(position) else character
