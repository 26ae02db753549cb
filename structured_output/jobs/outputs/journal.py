"""A job's results as JSON Lines, each written as it ends. They let a stopped job be resumed."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from ...errors import UsageError
from ..inputs.rows import as_data

Record = dict[str, Any]

_START = b'{"line": '
_FIELDS = {"line": int, "finish_reason": str, "digest": str}


class Journal:
    """It is locked until `release`. Opening it changes nothing. With no path, it is temporary."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._file: BinaryIO = _locked(path) if path else tempfile.TemporaryFile()  # noqa: SIM115

    def records(self) -> Iterator[tuple[int, Record]]:
        """Each after its offset. One that was cut off when the process was killed is left out."""
        self._file.seek(offset := 0)
        for number, line in enumerate(self._file, 1):
            if record := self._read(number, line):
                yield offset, record
            offset += len(line)

    def line_at(self, offset: int) -> bytes:
        self._file.seek(offset)
        return self._file.readline()

    def record_at(self, offset: int) -> Record:
        return dict(json.loads(self.line_at(offset)))

    def write(self, record: Record) -> int:
        """Gives its offset."""
        data, descriptor = encoded(record), self._file.fileno()
        offset = os.lseek(descriptor, 0, os.SEEK_END)
        # With a buffer, a write that failed for want of room would be tried again on closing.
        with writing(self.path or "the results"):
            while data:
                data = data[os.write(descriptor, data) :]
        return offset

    def truncate(self, size: int) -> None:
        if os.fstat(self._file.fileno()).st_size > size:
            self._file.truncate(size)
        self.refresh()

    def replace(self, lines: Iterable[bytes]) -> None:
        """Atomically, so that nothing is lost if the process is killed."""
        assert self.path
        with replacing(self.path) as spare:
            with spare.open("wb") as file:
                file.writelines(lines)
            new = _locked(spare)
        self._file.close()
        self._file = new

    def release(self) -> None:
        """It can still be read, as it stood."""
        if self.path:
            import fcntl

            fcntl.flock(self._file, fcntl.LOCK_UN)

    def close(self) -> None:
        self._file.close()

    def refresh(self) -> None:
        """Call it between writing and reading, since `write` goes past the buffer."""
        with self._file as old:
            self._file = open(os.dup(old.fileno()), "a+b")  # noqa: SIM115

    def _read(self, number: int, line: bytes) -> Record | None:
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
                f"{self.path}, line {number}: this is not a result of --output; name another file"
            )
        return record


def is_a_journal(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_START)) == _START


def encoded(record: Record) -> bytes:
    text = json.dumps(record, ensure_ascii=False, default=as_data)
    return text.encode(errors="backslashreplace") + b"\n"


@contextmanager
def writing(name: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise UsageError(f"cannot write {name}: {cause}. The finished rows are kept") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """The name of a file to write, which takes the place of `path` once it is whole."""
    spare = path.with_name(f".{path.name}.unfinished")
    try:
        with writing(path):
            spare.unlink(missing_ok=True)
            spare.touch(path.stat().st_mode & 0o777 if path.exists() else 0o666)
            yield spare
            with spare.open("rb") as file:
                os.fsync(file.fileno())
            spare.replace(path)
    finally:
        spare.unlink(missing_ok=True)


def _locked(path: Path) -> BinaryIO:
    import fcntl

    try:
        file = path.open("a+b")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise UsageError(f"another run is writing {path}; wait for it") from None
    return file
