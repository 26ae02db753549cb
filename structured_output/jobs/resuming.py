"""Which of the results in an output file still stand."""

from collections import defaultdict
from typing import Any

from ..errors import UsageError
from .requests import Job
from .rows import Row
from .settings import Stamps, first_change, has_more_tokens

Record = dict[str, Any]
_MARKER_TOKENS = 16


def rows_answered(
    name: str, records: list[Record], rows: list[Row], stamps: Stamps
) -> list[Row | None]:
    """For each record, the row that it answers, or `None` if that must be run again.

    Raises `UsageError` if a finished result may not be what this job would give.
    """
    by_line = {row.line: row for row in rows}
    # Rows are told by their content, since an edit to an unused column can move them to new lines.
    unmatched: defaultdict[str, dict[int, Row]] = defaultdict(dict)
    for row in reversed(rows) if records else ():
        unmatched[stamps.digest(row)][row.line] = row

    def digest_now(record: Record) -> str:
        own = by_line.get(record["line"])
        if own and "settings" not in record and record["digest"] == stamps.version_1_digest(own):
            return stamps.digest(own)
        return str(record["digest"])

    digests = list(map(digest_now, records))
    is_foreign = unmatched.keys().isdisjoint(digests)
    found: list[Row | None] = [None] * len(records)
    finished = [(at, r) for at, r in enumerate(records) if r["finish_reason"] == "stop"]
    for index, record in finished:
        found[index] = unmatched[digests[index]].pop(record["line"], None)
    for index, record in sorted(finished, key=lambda pair: pair[1]["line"]):
        moved = unmatched[record["digest"]]
        own = found[index] or (moved.popitem()[1] if moved else None)
        if change := _change(record, own, stamps):
            raise UsageError(
                f"{name} has a result for line {record['line']} that was made with {change}; "
                "undo that change, or name another file"
            )
        found[index] = None if own and _has_more_room(record, own, stamps) else own
    if is_foreign and any(record.get("text") for record in records):
        raise UsageError(f"{name} has the results of another input; name another file")
    return found


def is_accepted(record: Record, row: Row, job: Job) -> bool:
    """Whether a finished result is whole, or else the job takes answers that were cut short."""
    return not record.get("budget_overrides") or job.options(row.fields)["budget"] is True


def _change(record: Record, row: Row | None, stamps: Stamps) -> str | None:
    if "settings" not in record:  # Version 1 stored none.
        return None if row else "another input, template or constraint"
    if row is None:
        # These two say which cells a row's digest covers.
        both = record["settings"], stamps.settings({})
        stored, now = ({name: each.get(name) for name in ("template", "source")} for each in both)
        return first_change(stored, now) or "another input"
    if change := first_change(record["settings"], stamps.settings(row.fields)):
        return change
    if not record.get("budget_forced") or _has_more_room(record, row, stamps):
        return None
    is_steered = stamps.job.options(row.fields)["budget"] is not False
    return None if is_steered and is_accepted(record, row, stamps.job) else "another --budget"


def _has_more_room(record: Record, row: Row, stamps: Stamps) -> bool:
    """Whether the budget forced its ending, and would now allow more tokens."""
    if not record.get("budget_forced"):
        return False
    if "settings" not in record and is_accepted(record, row, stamps.job):
        return False
    # Version 1 stored no `max_tokens`, but an answer has no more tokens than bytes and markers.
    written = f"{record.get('reasoning') or ''}{record.get('text')}".encode(errors="replace")
    stored = record.get("settings", {"max_tokens": len(written) + _MARKER_TOKENS})
    return has_more_tokens(stored, stamps.settings(row.fields))
