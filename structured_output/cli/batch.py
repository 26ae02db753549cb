"""Run a file of requests, and write each result as soon as it is known."""

import hashlib
import json
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from ..constraint import source_of
from ..engine import Engine
from ..engine.core import as_text
from ..errors import StructuredOutputError, UsageError
from .records import for_openai, record_of
from .requests import Job
from .rows import Row


def run_batch(
    job: Job, rows: list[Row], output: str | None, new_engine: Callable[[], Engine], window: int
) -> int:
    """At most `window` requests are in the engine at a time. Returns the exit status."""
    from tqdm import tqdm

    with ExitStack() as stack:
        reasons: dict[int, str] = {}
        file = None
        if output is not None:
            from .output_file import OutputFile

            file = stack.enter_context(closing(OutputFile(output, _digests(job, rows))))
            reasons = file.done
        if left := [row for row in rows if row.line not in reasons]:
            engine = stack.enter_context(new_engine())
            bar = tqdm(
                total=len(rows),
                initial=len(reasons),
                unit="request",
                file=sys.stderr,
                disable=False,
            )
            stack.enter_context(bar)
            for row, outcome in _outcomes(engine, job, left, window):
                record = _labelled(job, row, outcome)
                reasons[row.line] = record["finish_reason"]
                if file:
                    file.write(record)
                else:
                    with tqdm.external_write_mode(sys.stdout):
                        print(json.dumps(record, ensure_ascii=False), flush=True)
                bar.update()
    if failures := sum(reason != "stop" for reason in reasons.values()):
        print(f"structured-output: {failures} of {len(rows)} requests failed", file=sys.stderr)
    return int(failures > 0)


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
                request = job.request(row.fields, partial(as_text, engine))
                running[engine.add_request(**request)] = row
            except StructuredOutputError as error:
                yield row, {"finish_reason": "error", "error": str(error)}
        for result in engine.step():
            yield running.pop(result.request_id), record_of(result)


def _labelled(job: Job, row: Row, outcome: dict[str, Any]) -> dict[str, Any]:
    labels = {
        name: row.fields[name] for name in ("id", "custom_id") if row.fields.get(name) is not None
    }
    record = {"line": row.line} | labels | outcome
    return for_openai(record) if job.is_for_openai(row.fields) else record


def _digests(job: Job, rows: list[Row]) -> dict[int, str]:
    constraint = job.defaults["constraint"]
    shared = [constraint and source_of(constraint), job.template and job.template.text]
    start = hashlib.sha256(json.dumps(shared).encode()).hexdigest()
    texts = ((row.line, json.dumps([start, row.fields, row.problem])) for row in rows)
    return {line: hashlib.sha256(text.encode()).hexdigest()[:12] for line, text in texts}
