"""Read the header of a GGUF file: its metadata and, on request, its table of tensors."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from ...errors import TokenizerError

MAX_HEADER_BYTES = 128 << 20
MAX_VALUES = 4_000_000
MAX_KEYS = 65_536
MAX_DEPTH = 8

_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9


@dataclass(frozen=True)
class Tensor:
    name: str
    dimensions: tuple[int, ...]
    type: int
    offset: int


class Reader:
    """Takes chunks only as far as it has to, and believes no count that the file cannot hold."""

    def __init__(self, name: str, chunks: Iterator[bytes], size: int) -> None:
        self._name = name
        self._chunks = chunks
        self._size = size
        self._buffer = b""
        self._buffer_start = 0
        self._at = 0
        self._values_left = MAX_VALUES
        self._order = "<"
        self._tensor_count = 0
        #: Where in the file each entry of the metadata starts and ends.
        self.spans: dict[str, tuple[int, int]] = {}

    @property
    def position(self) -> int:
        return self._buffer_start + self._at

    def metadata(self) -> dict[str, Any]:
        magic = self._take(4) if self._size >= 4 else b""
        if magic != b"GGUF":
            hint = "; it looks like a Git LFS pointer" if magic == b"vers" else ""
            self._fail(f"it does not start with the magic number 'GGUF'{hint}")
        (version,) = self._unpack("I")
        if version in (2 << 24, 3 << 24):
            self._order = ">"
        elif version not in (2, 3):
            self._fail(f"it is version {version}, and only 2 and 3 are supported")
        self._tensor_count, count = self._unpack("QQ")
        self._check_count(self._tensor_count, 24, MAX_VALUES, "tensors")
        self._check_count(count, 13, MAX_KEYS, "metadata keys")
        entries = {}
        for _ in range(count):
            start = self.position
            (key,) = self._strings(1)
            if key in entries:
                self._fail(f"the key {key[:80]!r} appears twice")
            entries[key] = self._value(*self._unpack("I"))
            self.spans[key] = start, self.position
        return entries

    def tensors(self) -> list[Tensor]:
        """The table that follows the metadata."""
        table = []
        for _ in range(self._tensor_count):
            (name,), (rank,) = self._strings(1), self._unpack("I")
            self._check_count(rank, 8, 8, "dimensions")
            table.append(Tensor(name, self._unpack(f"{rank}Q"), *self._unpack("IQ")))
        return table

    def _value(self, kind: int) -> Any:
        return self._values(kind, 1, 0)[0]

    def _values(self, kind: int, count: int, depth: int) -> list[Any]:
        if kind not in (*_SCALARS, _STRING, _ARRAY) or depth > MAX_DEPTH:
            self._fail(f"a value has the unknown type {kind}, or is nested too deeply")
        smallest = struct.calcsize(_SCALARS.get(kind, "Q"))
        self._check_count(count, smallest, self._values_left, "values")
        self._values_left -= count
        if kind == _STRING:
            return self._strings(count)
        if kind == _ARRAY:
            self._check_count(count, 12, MAX_KEYS, "arrays")
            return [self._values(*self._unpack("IQ"), depth=depth + 1) for _ in range(count)]  # type: ignore[misc]
        return list(self._unpack(f"{count}{_SCALARS[kind]}"))

    def _strings(self, count: int) -> list[str]:
        """Nearly all of a header is strings, so this loop calls no method while data lasts."""
        strings: list[str] = []
        length_at, append = struct.Struct(self._order + "Q").unpack_from, strings.append
        buffer, at, limit = self._buffer, self._at, len(self._buffer)
        for _ in range(count):
            start = at + 8
            if start > limit or (end := start + length_at(buffer, at)[0]) > limit:
                self._at = at
                append(self._take(*self._unpack("Q")).decode(errors="replace"))
                buffer, at, limit = self._buffer, self._at, len(self._buffer)
            else:
                append(buffer[start:end].decode("utf-8", "replace"))
                at = end
        self._at = at
        return strings

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        layout = self._order + layout
        return struct.unpack(layout, self._take(struct.calcsize(layout)))

    def _take(self, count: int) -> bytes:
        if self._at + count > len(self._buffer):
            self._check_count(count, 1, MAX_HEADER_BYTES - self.position, "bytes")
            parts = [self._buffer[self._at :]]
            missing = count - len(parts[0])
            while missing > 0:
                parts.append(next(self._chunks, b"") or self._fail("it is truncated"))
                missing -= len(parts[-1])
            self._buffer_start, self._buffer, self._at = self.position, b"".join(parts), 0
        self._at += count
        return self._buffer[self._at - count : self._at]

    def _check_count(self, count: int, item_size: int, limit: int, what: str) -> None:
        if count * item_size > self._size - self.position:
            self._fail(f"it is truncated or corrupt: {count:,} {what} do not fit in what is left")
        if count > limit:
            self._fail(f"it declares {count:,} {what}, and the limit is {limit:,}")

    def _fail(self, problem: str) -> NoReturn:
        raise TokenizerError(f"cannot read {self._name} at byte {self.position:,}: {problem}")
