"""A batch's output file, which lets a stopped run be resumed."""

import fcntl
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import UsageError

_START = b'{"line": '


class OutputFile:
    """Each record has its request's digest, so that another job's results are not reused.

    Args:
        digests: That of each row, by its line.
    """

    def __init__(self, name: str, digests: Mapping[int, str]) -> None:
        self._path, self._digests = Path(name).resolve(), digests
        #: The finish reason of each row that has a record, by its line.
        self.done: dict[int, str] = {}
        if self._path.exists() and not self._path.is_file():
            raise UsageError(f"{name} is not a plain file; leave --output out to print the results")
        self._file = self._locked(self._path)
        try:
            self._file.seek(0)
            content = self._file.read()
            lines = enumerate(content.split(b"\n"), 1)
            kept = b"".join(line + b"\n" for number, line in lines if self._keeps(number, line))
            if kept != content:
                self._replace(kept)
        except BaseException:
            self.close()
            raise

    def write(self, record: dict[str, Any]) -> None:
        text = json.dumps(record | {"digest": self._digests[record["line"]]}, ensure_ascii=False)
        self._file.write(text.encode(errors="backslashreplace") + b"\n")
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def _keeps(self, number: int, line: bytes) -> bool:
        """Whether to keep a line of the file, which is then noted in `done`.

        Two kinds are dropped: a record that was cut off when the process was killed, and the
        failure of a row that has changed since.
        """
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            if _START.startswith(line.strip()[: len(_START)]):
                return False
            record = None
        if not isinstance(record, dict) or not record.keys() >= {"line", "finish_reason", "digest"}:
            raise UsageError(
                f"{self._path}, line {number}: this is not a result of --output; name another file"
            )
        row, reason = record["line"], record["finish_reason"]
        is_same = isinstance(row, int) and record["digest"] == self._digests.get(row)
        if is_same:
            self.done[row] = reason
        elif reason == "stop":
            raise UsageError(
                f"{self._path} has a result for line {row} of another input, template or "
                "constraint; name another file, or delete this one"
            )
        return bool(is_same)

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
