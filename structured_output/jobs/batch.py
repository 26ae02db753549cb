"""Run a job's rows, and write each result as soon as it is known."""

import sqlite3
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ..answers.result import Result, Usage
from ..constraint.specs import document_of
from ..engine.blocking import Engine, results_of
from ..errors import ServerError, StructuredOutputError, UsageError
from ..runtimes.loading import Origin
from .calibrating import measured_correction, store, stored_correction
from .inputs.rows import Row
from .ledger import Ledger
from .outputs.destination import Destination
from .outputs.journal import Journal, Record, encoded
from .outputs.records import EMPTY, for_openai, kept_cells, record_of
from .outputs.table import Table
from .outputs.table_files import write_table
from .requests import LABELS, Job
from .resuming import match_results, tidy
from .settings import Stamps

#: After so many failures of a server with no answer between them, it may be down.
_FAILURES_BEFORE_A_PROBE = 16


@dataclass
class Summary:
    rows: int
    #: Of the rows that ran, by their finish reason.
    reasons: Counter[str] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    #: Results from an earlier run that were cut short, though they count as finished.
    cut_earlier: int = 0
    #: Unless the results were printed.
    table: Table | None = None

    @property
    def failed(self) -> int:
        return self.reasons.total() - self.reasons["stop"] - self.reasons[EMPTY]


class _EmptyRow(UsageError):
    """It is not asked about."""


@dataclass(frozen=True, kw_only=True)
class Batch:
    job: Job
    #: Each may load the model or connect to its server, so it is called as late as can be.
    engine: Callable[[], Engine]
    origin: Callable[[], Origin]
    #: With `None`, only if standard error is a terminal.
    shows_progress: bool | None

    def run(
        self, name: str, rows: Iterable[Row], output: Destination | None, prints: bool
    ) -> Summary:
        """With `prints`, the records go to standard output."""
        try:
            ledger = Ledger(name, rows, self.job.needed)
            if prints:
                job = self._calibrated(ledger) if self.job.defaults["calibrate"] else self.job
                return self._run_rows(job, ledger, _print, Summary(ledger.count))
            return self._run_into(ledger, output)
        except sqlite3.OperationalError as error:
            raise UsageError(
                f"cannot keep the rows on disk: {error}; set TMPDIR to a folder with room"
            ) from None

    def _run_into(self, ledger: Ledger, output: Destination | None) -> Summary:
        job, summary = self.job, Summary(ledger.count)
        with ExitStack() as stack:
            journal = stack.enter_context(closing(Journal(output.journal if output else None)))
            stamps = Stamps(job, self.origin())
            summary.cut_earlier = match_results(journal, ledger, stamps)
            if (answered := ledger.count_answered()) < ledger.count:
                self.engine()  # It loads first, so that the file stays as it is if that fails.
                if job.defaults["calibrate"] and output and answered:
                    job = _with_correction(job, stored_correction(output.calibration))
                elif job.defaults["calibrate"]:
                    job = self._calibrated(ledger)
                    if output:
                        store(job.defaults["calibrate"], output.calibration)
            tidy(journal, ledger, job)

            def write(row: Row, record: Record) -> None:
                stamp = {"digest": stamps.digest(row), "settings": stamps.settings(row.fields)}
                ledger.answer(row.line, journal.write(record | stamp))

            if answered < ledger.count:
                self._run_rows(job, ledger, write, summary)
            journal.refresh()
            document = document_of(job.defaults["constraint"] and job.defaults["constraint"].spec)
            schema, failed = document and document.schema, summary.failed + summary.cut_earlier
            summary.table = Table(ledger, journal, job.keep, schema, failed, summary.usage)
            if output and output.table:
                output.separate()
                write_table(summary.table, output.table, output.suffix)
            journal.release()
            stack.pop_all()
        return summary

    def _calibrated(self, ledger: Ledger) -> Job:
        return _with_correction(self.job, measured_correction(self.job, ledger, self.engine()))

    def _run_rows(
        self, job: Job, ledger: Ledger, write: Callable[[Row, Record], None], summary: Summary
    ) -> Summary:
        from tqdm import tqdm

        engine, began = self.engine(), time.monotonic()
        requests = ((row, partial(_request, job, row)) for row in ledger.unanswered())
        is_hidden = None if self.shows_progress is None else not self.shows_progress
        options: dict[str, Any] = {"unit": "request", "file": sys.stderr, "disable": is_hidden}
        with (
            tqdm(total=ledger.count, initial=ledger.count_answered(), **options) as bar,
            closing(results_of(engine, requests)) as results,
        ):
            for row, result in _while_the_server_is_up(results, engine):
                write(row, record := _record(job, row, result))
                summary.reasons[record["finish_reason"]] += 1
                summary.usage += result.usage
                bar.update()
        summary.seconds = time.monotonic() - began
        return summary


def _with_correction(job: Job, correction: Any) -> Job:
    return replace(job, defaults=job.defaults | {"calibrate": correction})


def _request(job: Job, row: Row) -> dict[str, Any]:
    if row.problem:
        raise UsageError(row.problem)
    if job.is_empty(row.fields):
        raise _EmptyRow
    return job.request(row.fields)


def _while_the_server_is_up(
    results: Iterable[tuple[Row, Result]], engine: Engine
) -> Iterator[tuple[Row, Result]]:
    """A server's failure counts as the row's own only once the server has answered again."""
    held: list[tuple[Row, Result]] = []
    for row, result in results:
        held.append((row, result))
        if len(held) >= _FAILURES_BEFORE_A_PROBE:
            _probe(engine)
        elif isinstance(result.error, ServerError):
            continue
        elif result.request_id < 0:  # It was never sent.
            yield held.pop()
            continue
        yield from held
        held.clear()
    if held:
        _probe(engine)
    yield from held


def _probe(engine: Engine) -> None:
    """Raises `ServerError` unless the server answers a request that it can have no trouble with."""
    try:
        engine.generate("Hi", max_tokens=1)
    except ServerError as error:
        raise ServerError(
            f"the job has stopped, since {error}. With an output file, it can be resumed"
        ) from None
    except StructuredOutputError:
        pass  # That is an answer too.


def _record(job: Job, row: Row, result: Result) -> Record:
    labels = {name: row.fields[name] for name in LABELS if row.fields.get(name) is not None}
    record = {"line": row.line} | labels | kept_cells(row.fields, job.keep)
    if isinstance(result.error, _EmptyRow):
        return record | {"finish_reason": EMPTY}
    if result.request_id < 0:
        record |= {"finish_reason": "error", "error": str(result.error)}
    else:
        record |= record_of(result)
    return for_openai(record) if job.is_for_openai(row.fields) else record


def _print(_: Row, record: Record) -> None:
    from tqdm import tqdm

    with tqdm.external_write_mode(sys.stdout):
        print(encoded(record).decode(), end="", flush=True)
