"""Run a file of requests, and write each result as soon as it is known."""

import json
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import Any

from ..engine import Engine
from ..errors import StructuredOutputError, UsageError
from .records import for_openai, record_of
from .requests import LABELS, Job
from .resuming import is_accepted, rows_answered
from .rows import Row
from .settings import Stamps


def run_batch(
    job: Job, rows: list[Row], output: str | None, new_engine: Callable[[], Engine], window: int
) -> int:
    """At most `window` requests are in the engine at a time. Returns the exit status."""
    with ExitStack() as stack:
        if output is None:
            return _run(stack.enter_context(new_engine()), job, rows, len(rows), window, _print)
        from .output_file import OutputFile

        file, stamps = stack.enter_context(closing(OutputFile(output))), Stamps(job)
        answered = rows_answered(output, file.records, rows, stamps)
        done = [(record, row) for record, row in zip(file.records, answered, strict=True) if row]
        lines = {row.line for _, row in done}
        left = [row for row in rows if row.line not in lines]
        # The model loads first, so that the file stays as it is if that fails.
        engine = stack.enter_context(new_engine()) if left else None
        file.keep([row.line if row else None for row in answered])

        def write(row: Row, record: dict[str, Any]) -> None:
            file.write(
                record | {"digest": stamps.digest(row), "settings": stamps.settings(row.fields)}
            )

        status = _run(engine, job, left, len(rows), window, write) if engine else 0
    # Version 1 of the file has the finish reason `stop` for such answers.
    if cut := sum(not is_accepted(record, row, job) for record, row in done):
        _report(
            f"{cut} of the earlier results were cut short, as their budget_overrides show; delete "
            "them to run their rows again, or accept them with --budget"
        )
    return status or int(cut > 0)


def _run(
    engine: Engine,
    job: Job,
    rows: list[Row],
    total: int,
    window: int,
    write: Callable[[Row, dict[str, Any]], None],
) -> int:
    from tqdm import tqdm

    reasons, usage, began = Counter[str](), Counter[str](), time.monotonic()
    done = total - len(rows)
    with tqdm(total=total, initial=done, unit="request", file=sys.stderr, disable=False) as bar:
        for row, outcome in _outcomes(engine, job, rows, window):
            write(row, _labelled(job, row, outcome))
            reasons[outcome["finish_reason"]] += 1
            usage.update(outcome.get("usage", {}))
            bar.update()
    _report(
        f"{len(rows):,} requests in {time.monotonic() - began:.1f} s: "
        f"{usage['prompt_tokens']:,} prompt tokens ({usage['cached_tokens']:,} of them cached) "
        f"and {usage['output_tokens']:,} output tokens"
    )
    if failures := reasons.total() - reasons["stop"]:
        cut = f", {reasons['length']} of them for want of tokens; raise --max-tokens"
        _report(f"{failures} of {total} requests failed{cut if reasons['length'] else ''}")
    return int(failures > 0)


def _print(_: Row, record: dict[str, Any]) -> None:
    from tqdm import tqdm

    with tqdm.external_write_mode(sys.stdout):
        print(json.dumps(record, ensure_ascii=False), flush=True)


def _report(message: str) -> None:
    print(f"structured-output: {message}", file=sys.stderr)


def _outcomes(
    engine: Engine, job: Job, rows: list[Row], window: int
) -> Iterator[tuple[Row, dict[str, Any]]]:
    queue = deque(rows)
    running: dict[int, Row] = {}
    while queue or running:
        while queue and len(running) < window:
            row = queue.popleft()
            try:
                if row.problem:
                    raise UsageError(row.problem)
                request = job.request(row.fields)
                running[engine.add_request(**request)] = row
            except StructuredOutputError as error:
                yield row, {"finish_reason": "error", "error": str(error)}
        for result in engine.step():
            yield running.pop(result.request_id), record_of(result)


def _labelled(job: Job, row: Row, outcome: dict[str, Any]) -> dict[str, Any]:
    labels = {name: row.fields[name] for name in LABELS if row.fields.get(name) is not None}
    record = {"line": row.line} | labels | outcome
    return for_openai(record) if job.is_for_openai(row.fields) else record
