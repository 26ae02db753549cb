"""The files of a job's output, by the suffix of its name."""

import os
from pathlib import Path

from ..._util.extras import require
from ...errors import UsageError
from .journal import is_a_journal

_TABLES = (".csv", ".tsv", ".parquet")
_UNWRITTEN = (".xlsx", ".xls", ".ods", ".gz", ".zip")


class Destination:
    """JSON Lines are their own journal. A table has one beside it."""

    def __init__(self, name: str | os.PathLike[str]) -> None:
        path, suffix = Path(name).resolve(), Path(name).suffix.lower()
        if path.exists() and not path.is_file():
            raise UsageError(f"{name} is not a plain file; leave --output out to print the results")
        if suffix in _UNWRITTEN and not is_a_journal(path):
            raise UsageError(f"cannot write a {suffix} file; name a .jsonl, .csv or .parquet file")
        if suffix == ".parquet":
            require("pyarrow", "a Parquet file")
        self.suffix, self.table = suffix, path if suffix in _TABLES else None
        self.journal = path.with_name(f"{path.name}.journal") if self.table else path
        self.calibration = path.with_name(f"{path.name}.calibration")
        if not (self.table and path.exists() and path.stat().st_size) or is_a_journal(self.journal):
            return
        if self.journal.is_file() and not self.journal.stat().st_size and not is_a_journal(path):
            return  # Every row is to run again.
        if not is_a_journal(path):
            raise UsageError(
                f"{name} exists, and has no {self.journal.name} to show that it is this job's; "
                "delete it, or name another file"
            )
        # Version 1 of the output is JSON Lines under any name.
        self.journal = path

    def separate(self) -> None:
        """Move a journal away from its table's name."""
        if self.table and self.journal == self.table:
            self.journal = self.table.replace(self.table.with_name(f"{self.table.name}.journal"))
