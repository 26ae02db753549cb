"""Which of the results in an output file still stand."""

import json
from collections.abc import Generator, Iterator

from ..answers.result import result_for_text
from ..constraint import parsers_of
from ..errors import UsageError
from .inputs.rows import Row
from .ledger import Ledger
from .outputs.journal import Journal, Record, encoded
from .outputs.records import EMPTY, kept_cells
from .requests import Job
from .settings import Stamps, first_change, has_more_tokens

_MARKER_TOKENS = 16


def match_results(journal: Journal, ledger: Ledger, stamps: Stamps) -> int:
    """Note in the ledger the rows that are answered. Gives how many of those were cut short.

    Raises `UsageError` if a finished result may not be what this job would give.
    """
    cut, has_texts, is_ours = 0, False, False

    def take(offset: int, record: Record, row: Row | None) -> None:
        nonlocal cut
        if change := _change(record, row, stamps):
            raise UsageError(
                f"{journal.path} has a result for line {record['line']} that was made with "
                f"{change}; undo that change, or name another file"
            )
        assert row
        stands = not _has_more_room(record, row, stamps) and _passes_validators(record, stamps.job)
        ledger.answer(row.line, offset if stands else None)
        cut += stands and not is_accepted(record, row, stamps.job)

    has_strays = False
    for offset, record in journal.records():
        own = ledger.row(record["line"])
        is_in_place = own is not None and _is_for(record, own, stamps)
        has_texts, is_ours = has_texts or bool(record.get("text")), is_ours or is_in_place
        is_free = is_in_place and not ledger.is_claimed(record["line"])
        if record["finish_reason"] == "stop" and is_free:
            take(offset, record, own)
        elif (
            record["finish_reason"] == EMPTY and is_free and own and stamps.job.is_empty(own.fields)
        ):
            ledger.answer(own.line, offset)
        elif not is_free:
            ledger.note_moved(record["line"], offset)
            has_strays = True
    # Rows are told by their content, since an edit to an unused column can move them to new lines.
    for row in ledger.unanswered() if has_strays else ():
        if not ledger.is_claimed(row.line):
            ledger.note_unclaimed(stamps.digest(row), row.line)
    for offset in ledger.moved():
        record = journal.record_at(offset)
        if record["finish_reason"] == "stop":
            take(offset, record, ledger.claim(record["digest"]))
            is_ours = True
        else:
            is_ours = is_ours or ledger.has_unclaimed(record["digest"])
    if has_texts and not is_ours:
        raise UsageError(f"{journal.path} has the results of another input; name another file")
    return cut


def tidy(journal: Journal, ledger: Ledger, job: Job) -> None:
    """Leave only the results that stand, each with its row's present line and kept cells."""

    def lines() -> Generator[tuple[int, int, bytes, bool], None, None]:
        for line, offset in ledger.answers_by_offset():
            record, row = (
                json.loads(stored := journal.line_at(offset)),
                ledger.row(line) if job.keep else None,
            )
            now = record | {"line": line} | (kept_cells(row.fields, job.keep) if row else {})
            is_the_same = now == record or encoded(now) == stored
            written = stored.rstrip(b"\n") + b"\n" if is_the_same else encoded(now)
            yield line, offset, written, written == stored

    end = 0
    for _, offset, written, is_the_same in (unchanged := lines()):
        if offset != end or not is_the_same:
            unchanged.close()
            break
        end += len(written)
    else:
        journal.truncate(end)  # That needs no room on the disk.
        return

    def noted() -> Iterator[bytes]:
        end = 0
        for line, _, written, _ in lines():
            ledger.answer(line, end)
            end += len(written)
            yield written

    journal.replace(noted())


def _is_for(record: Record, row: Row, stamps: Stamps) -> bool:
    if record["digest"] == stamps.digest(row):
        return True
    return "settings" not in record and record["digest"] == stamps.version_1_digest(row)


def _passes_validators(record: Record, job: Job) -> bool:
    """Those of a Python type may have changed, which its schema does not show."""
    constraint = job.defaults["constraint"]
    if not job.template or constraint is None or not parsers_of(constraint):
        return True
    return result_for_text(record.get("text", ""), constraint).error is None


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
