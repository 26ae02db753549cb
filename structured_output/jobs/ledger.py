"""A job's rows, and where the result of each stands. They are on disk, so memory stays flat."""

import pickle
import sqlite3
import weakref
from collections.abc import Collection, Iterable, Iterator

from ..errors import UsageError, summarise
from .inputs.rows import Row

_PAGE = 1000
_TABLES = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE rows (line INTEGER PRIMARY KEY, data BLOB);
    -- A row with a null offset has had its result taken away, and must run again.
    CREATE TABLE answers (line INTEGER PRIMARY KEY, offset INTEGER);
    CREATE TABLE unclaimed (digest TEXT, line INTEGER, PRIMARY KEY (digest, line)) WITHOUT ROWID;
    CREATE TABLE moved (line INTEGER, offset INTEGER);
"""


class Ledger:
    """It reads all the rows at once, so a fault in the file shows before any runs."""

    def __init__(self, name: str, rows: Iterable[Row], columns: Collection[str]) -> None:
        # With no name, SQLite makes a temporary file that not even a killed process leaves behind.
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(_TABLES)
        self.count, unseen, has_whole_rows = 0, list(columns), False
        for row in rows:
            self._database.execute("INSERT INTO rows VALUES (?, ?)", (row.line, _packed(row)))
            self.count += 1
            if unseen and not row.problem:
                unseen, has_whole_rows = [c for c in unseen if c not in row.fields], True
        if unseen and has_whole_rows:
            raise UsageError(f"no row of {name} has {unseen[0]!r}; check its spelling")

    def row(self, line: int) -> Row | None:
        found = self._database.execute("SELECT data FROM rows WHERE line = ?", (line,)).fetchone()
        return found and _unpacked(line, found[0])

    def in_order(self) -> Iterator[tuple[Row, int | None]]:
        """Each row, with the offset of its result in the journal."""
        return self._paged("1")

    def unanswered(self) -> Iterator[Row]:
        return (row for row, _ in self._paged("offset IS NULL"))

    def count_answered(self) -> int:
        return int(self._database.execute("SELECT count(offset) FROM answers").fetchone()[0])

    def answer(self, line: int, offset: int | None) -> None:
        self._database.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", (line, offset))

    def is_claimed(self, line: int) -> bool:
        return bool(
            self._database.execute("SELECT 1 FROM answers WHERE line = ?", (line,)).fetchone()
        )

    def answers_by_offset(self) -> Iterator[tuple[int, int]]:
        """Lines and offsets. SQLite sorts them all first, so they may be changed meanwhile."""
        yield from self._database.execute(
            "SELECT * FROM answers WHERE offset NOT NULL ORDER BY offset"
        )

    # A result whose row has moved is matched to it by their digest.

    def note_moved(self, line: int, offset: int) -> None:
        self._database.execute("INSERT INTO moved VALUES (?, ?)", (line, offset))

    def moved(self) -> Iterator[int]:
        return (
            found[0] for found in self._database.execute("SELECT offset FROM moved ORDER BY line")
        )

    def note_unclaimed(self, digest: str, line: int) -> None:
        self._database.execute("INSERT INTO unclaimed VALUES (?, ?)", (digest, line))

    def has_unclaimed(self, digest: str) -> bool:
        query = "SELECT 1 FROM unclaimed WHERE digest = ?"
        return bool(self._database.execute(query, (digest,)).fetchone())

    def claim(self, digest: str) -> Row | None:
        """The first unclaimed row with that digest."""
        query = "SELECT min(line) FROM unclaimed WHERE digest = ?"
        if (line := self._database.execute(query, (digest,)).fetchone()[0]) is None:
            return None
        self._database.execute(
            "DELETE FROM unclaimed WHERE digest = ? AND line = ?", (digest, line)
        )
        return self.row(line)

    def _paged(self, condition: str) -> Iterator[tuple[Row, int | None]]:
        """Answers may be added between its pages."""
        query = (
            "SELECT line, data, offset FROM rows LEFT JOIN answers USING (line) "
            f"WHERE line > ? AND {condition} ORDER BY line LIMIT {_PAGE}"
        )
        last = 0
        while page := self._database.execute(query, (last,)).fetchall():
            for last, data, offset in page:
                yield _unpacked(last, data), offset


def _packed(row: Row) -> bytes:
    try:
        return pickle.dumps((row.fields, row.problem))
    except Exception as error:
        return pickle.dumps(({}, f"the row is not plain data: {summarise(error)}"))


def _unpacked(line: int, data: bytes) -> Row:
    return Row(line, *pickle.loads(data))
