"""A batch job as one call."""

import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import fields
from functools import cache
from typing import Any

from ..answers.inquiry import first_try
from ..answers.task import Options, Task, as_constraint
from ..constraint import Constraint, key_of
from ..engine.blocking import Engine, origin_of_engine
from ..errors import ConstraintError, UsageError
from ..runtimes.loading import DEFAULT_MODEL, Origin, Settings, origin_of
from ..runtimes.server import Server
from .batch import Batch, Summary
from .flags import Flags
from .inputs.files import is_a_table, read_rows
from .inputs.objects import is_a_frame, object_rows
from .inputs.rows import Row
from .outputs.destination import Destination
from .outputs.table import Table
from .requests import Job
from .template import Template


def run_batch(
    rows: Any,
    constraint: Any = None,
    *,
    template: str | None = None,
    model: Any = DEFAULT_MODEL,
    output: str | os.PathLike[str] | None = None,
    keep: str | Iterable[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    **options: Any,
) -> Table:
    """Answer every row, as `structured-output generate --batch` does. A row fails alone.

    Args:
        rows: A file's name, a data frame of pandas, Polars or Arrow, or any iterable of mappings
            or texts.
        constraint: A `Constraint`, or a Python type.
        template: A prompt with `{column}` for each cell. Without one, a row is a request.
        model: An `Engine`, or whatever an `Engine` takes as its model.
        output: A `.jsonl`, `.csv` or `.parquet` file. The same call then resumes the job.
        keep: Columns to copy into the results.
        encoding: Of a text file that is not UTF-8.
        sheet: Of an Excel workbook.
        options: Those of `Engine.add_request`. `source` is a template too.
    """
    if unknown := options.keys() - {field.name for field in fields(Options)}:
        raise UsageError(
            f"run_batch takes no {min(unknown)}; give an engine's settings to an Engine"
        )
    if not isinstance(constraint := as_constraint(constraint), Constraint | None):
        raise ConstraintError(f"expected a Constraint or a type, not {type(constraint).__name__}")
    name = os.fspath(rows) if isinstance(rows, str | os.PathLike) else None
    has_a_header = is_a_frame(rows) or (name is not None and is_a_table(name))
    job = job_of(
        template or ("{prompt}" if has_a_header else None),
        dict(vars(Options(**options))) | {"constraint": constraint},
        {"constraint": constraint and key_of(constraint)},
        Flags(),
        [keep] if isinstance(keep, str) else keep,
    )
    if name is None:
        text_column = job.template.names[0] if job.template else "prompt"
        source = object_rows(rows, job.needed, text_column)
    else:
        source = read_rows(name, job.needed if job.template else None, encoding, sheet)
    table = run_job(
        job, name or "the rows", source, output, model, Settings(), is_a_command=False
    ).table
    assert table is not None
    return table


def job_of(
    template: str | None,
    defaults: dict[str, Any],
    given: dict[str, Any],
    flags: Flags,
    keep: Iterable[str],
) -> Job:
    if (words := defaults["bad_words"]) is not None and not isinstance(words, str):
        defaults = defaults | {"bad_words": list(words)}
    return Job(
        defaults=defaults,
        given=given,
        flags=flags,
        template=Template(template) if template else None,
        source=Template(defaults["source"]) if template and defaults["source"] else None,
        keep=tuple(dict.fromkeys(keep)),
    )


def run_job(
    job: Job,
    name: str,
    rows: Iterable[Row],
    output: str | os.PathLike[str] | None,
    model: Any,
    settings: Settings,
    is_a_command: bool,
) -> Summary:
    """The command prints the records if they have no file."""
    if job.template:
        first_try(
            Task("", job.defaults["constraint"], Options(calibrate=job.defaults["calibrate"]))
        )
    with suppress(OSError):  # One of them is no file.
        if output is not None and os.path.samefile(name, output):
            raise UsageError(f"{name} is the input; name another file for the output")
    destination = None if output is None else Destination(output)
    with ExitStack() as stack:

        @cache
        def engine() -> Engine:
            is_given = isinstance(model, Engine)
            return model if is_given else stack.enter_context(Engine(model, **vars(settings)))

        def origin() -> Origin:
            must_ask = isinstance(model, Engine) or (isinstance(model, Server) and not model.model)
            return origin_of_engine(engine()) if must_ask else origin_of(model, settings)

        batch = Batch(job=job, engine=engine, origin=origin, shows_progress=is_a_command or None)
        return batch.run(name, rows, destination, prints=is_a_command and output is None)
