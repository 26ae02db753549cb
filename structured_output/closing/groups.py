"""Sort the tokens of a mask by where they lead, without following each one on its own."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..cursor.cursor import BARE, KEY, STRING, TEXT, Cursor, Position
from ..cursor.token_index import TokenIndex
from ..language import charset
from ..language.automaton import SHARED, Edges
from ..language.expr import Expr
from .closer import missing_bytes

Tokens = NDArray[np.intp]

_NOT_ASCII = charset.complement((0, 0x80))
#: For a state that treats all characters outside ASCII alike, a byte that stands for each.
_WIDE = bytes([*range(0x80), *[0x80] * 0x40, *[0xC2] * 0x20, *[0xE1] * 0x10, *[0xF1] * 0x10])
_FREE = bytes(byte if byte < 0x20 or byte >= 0x80 or byte in b'"\\' else 97 for byte in _WIDE)
_EXACT = bytes(range(256))
#: The kinds of token that can leave a state as it is.
_PLAIN, _BLANK = 1, 2


class TokenBytes:
    """A vocabulary as arrays."""

    def __init__(self, tokens: Any, index: TokenIndex) -> None:
        self.data = np.frombuffer(b"".join(tokens), np.uint8)
        self.lengths = np.array(list(map(len, tokens)), np.int32)
        self.starts = np.cumsum(self.lengths) - self.lengths
        blank = np.array([not token.strip(b" \t\n\r") for token in tokens])
        self.kinds = ((np.array(index.plain_length) > 0) * _PLAIN + blank * _BLANK).astype(np.int8)


def coarse(cursor: Cursor, position: Position) -> Position:
    """A position that closes as this one does, without what a closing does not depend on."""
    stack, frame, phase, detail, pending = position
    if phase == STRING or phase == KEY:
        shapes = frame.lexer.shapes
        if len(shapes) == 1 and detail[1] is None:
            detail = min(detail[0], shapes[0].shortest), None, detail[2]
    elif phase != TEXT and phase != BARE:
        detail = 0
    if missing_bytes(pending) and _stand_ins(cursor, position) is not _EXACT:
        pending = pending.translate(_WIDE)
    return stack, frame, phase, detail, pending


def group_tokens(
    cursor: Cursor, start: Position, tokens: Tokens, table: TokenBytes
) -> list[tuple[Position, Tokens]]:
    """Each coarse position that some of `tokens` lead to, with those tokens."""
    states = _States(cursor, start)
    ends = np.zeros(len(tokens), np.int32)
    kinds = table.kinds[tokens]
    rows = np.flatnonzero((kinds & states.idle[0]) == 0)
    at, left, current = table.starts[tokens[rows]], table.lengths[tokens[rows]], ends[rows]
    kinds = kinds[rows]
    while len(rows):
        ends[rows] = current = states.after(current, table.data[at])
        going = (left > 1) & ((kinds & states.idle[current]) == 0)
        rows, current, kinds = rows[going], current[going], kinds[going]
        at, left = at[going] + 1, left[going] - 1
    counts = np.bincount(ends)
    is_common = ends == (common := counts.argmax())
    rare = np.flatnonzero(~is_common)
    rare = tokens[rare[np.argsort(ends[rare], kind="stable")]]
    counts[common] = 0
    parts = np.split(rare, np.cumsum(counts)[:-1])
    parts[common] = tokens[is_common]
    return [(states.positions[state], part) for state, part in enumerate(parts) if len(part)]


class _States:
    """An automaton over bytes, built as far as the tokens go."""

    def __init__(self, cursor: Cursor, start: Position) -> None:
        self.positions: list[Position] = []
        #: For each state, the kinds of token whose rest would leave it as it is.
        self.idle = np.zeros(16, np.int8)
        self._cursor = cursor
        self._next = np.full(16 * 256, -1, np.int32)
        self._numbers: dict[Position, int] = {}
        self._stand_ins: list[bytes] = []
        self._number(start)

    def after(self, states: NDArray[np.int32], data: NDArray[np.uint8]) -> NDArray[np.int32]:
        keys = states * 256 + data
        result: NDArray[np.int32] = self._next[keys]
        if len(unknown := keys[result < 0]):
            found: dict[tuple[int, int], int] = {}
            for key in np.flatnonzero(np.bincount(unknown)).tolist():
                state = key >> 8
                byte = self._stand_ins[state][key & 255]
                if (target := found.get((state, byte))) is None:
                    position, _ = self._cursor.after_bytes(self.positions[state], bytes([byte]))
                    target = found[state, byte] = self._number(coarse(self._cursor, position))
                self._next[key] = target
            result = self._next[keys]
        return result

    def _number(self, position: Position) -> int:
        number = self._numbers.setdefault(position, len(self.positions))
        if number == len(self.positions):
            if number == len(self.idle):
                self.idle = np.concatenate([self.idle, np.zeros_like(self.idle)])
                self._next = np.concatenate([self._next, np.full_like(self._next, -1)])
            self.positions.append(position)
            self._stand_ins.append(_stand_ins(self._cursor, position))
            _, frame, phase, detail, pending = position
            if self._stand_ins[-1] is _FREE and not pending:
                shapes = frame.lexer.shapes
                self.idle[number] = _PLAIN * (len(shapes) == 1 and detail[0] >= shapes[0].shortest)
            elif phase not in (TEXT, BARE, STRING, KEY):
                self.idle[number] = _BLANK
        return number


def _stand_ins(cursor: Cursor, position: Position) -> bytes:
    _, frame, phase, detail, pending = position
    if phase == TEXT:
        return _WIDE if _ignores_script(cursor.frames.automaton.edges(frame)) else _EXACT
    if (phase != STRING and phase != KEY) or pending[:1] == b"\\":
        return _EXACT
    lexer = frame.lexer
    if lexer.only_length_matters(detail):
        return _FREE
    is_ascii = detail[1] is None or lexer.is_ascii
    return _WIDE if is_ascii and all(map(_is_wide, detail[2])) else _EXACT


@lru_cache(maxsize=4096)
def _is_wide(state: Expr) -> bool:
    return _ignores_script(SHARED.edges(state))


def _ignores_script(edges: Edges) -> bool:
    return all(charset.intersection(on, _NOT_ASCII) in ((), _NOT_ASCII) for on in edges.values())
