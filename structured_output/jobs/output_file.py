"""A batch's output file, which lets a stopped run be resumed."""

import fcntl
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import UsageError

_START = b'{"line": '
_FIELDS = {"line": int, "finish_reason": str, "digest": str}


class OutputFile:
    """JSON Lines, locked while it is open. Opening it changes nothing."""

    def __init__(self, name: str) -> None:
        self._path = Path(name).resolve()
        if self._path.exists() and not self._path.is_file():
            raise UsageError(f"{name} is not a plain file; leave --output out to print the results")
        self._file = self._locked(self._path)
        self.records: list[dict[str, Any]] = []
        self._lines: list[bytes] = []
        try:
            self._file.seek(0)
            for number, line in enumerate(self._file, 1):
                if record := self._read(number, line):
                    self.records.append(record)
                    self._lines.append(line.rstrip(b"\n") + b"\n")
        except BaseException:
            self.close()
            raise

    def keep(self, lines: Sequence[int | None]) -> None:
        """`lines` has the line of each record's row, which may have moved, or `None` to drop it."""
        kept = b"".join(
            stored if line == record["line"] else _encoded(record | {"line": line})
            for record, stored, line in zip(self.records, self._lines, lines, strict=True)
            if line is not None
        )
        self._file.seek(0)
        if kept != self._file.read():
            self._replace(kept)

    def write(self, record: dict[str, Any]) -> None:
        self._file.write(_encoded(record))
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def _read(self, number: int, line: bytes) -> dict[str, Any] | None:
        """`None` for a record that was cut off when the process was killed."""
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            if _START.startswith(line.strip()[: len(_START)]):
                return None
            record = None
        if not (
            isinstance(record, dict)
            and all(isinstance(record.get(name), kind) for name, kind in _FIELDS.items())
            and isinstance(record.get("settings", {}), dict)
        ):
            raise UsageError(
                f"{self._path}, line {number}: this is not a result of --output; name another file"
            )
        return record

    def _replace(self, content: bytes) -> None:
        """Replace the file atomically, so that nothing is lost if the process is killed."""
        spare = self._path.with_name(self._path.name + ".new")
        file = self._locked(spare)
        file.truncate(0)
        file.write(content)
        file.flush()
        os.fchmod(file.fileno(), self._path.stat().st_mode)
        spare.replace(self._path)
        self._file.close()
        self._file = file

    def _locked(self, path: Path) -> BinaryIO:
        try:
            file = path.open("a+b")
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise UsageError(f"another run is writing {self._path}; wait for it") from None
        return file


def _encoded(record: dict[str, Any]) -> bytes:
    return json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
