"""`structured-output generate`."""

import argparse
import io
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from .._util import checks
from ..answers.result import describe_cut
from ..answers.task import Options
from ..backend import check_backend_name
from ..constraint.choices import is_choice_of_texts
from ..constraint.reading import read_data, read_text
from ..decoding.reasoning import Reasoning
from ..engine import Engine
from ..errors import UsageError
from ..jobs.batch import Summary
from ..jobs.call import job_of, run_job
from ..jobs.flags import Flags
from ..jobs.inputs.files import is_a_table, read_rows
from ..jobs.inputs.rows import Row
from ..jobs.outputs.records import EMPTY
from ..jobs.requests import OPTION_FIELDS
from ..runtimes.loading import DEFAULT_MODEL, Settings
from ..runtimes.server import Server
from .python_types import type_named


def run_generate(arguments: argparse.Namespace) -> int:
    # Whatever can be checked without the model is checked before it loads.
    if (arguments.prompt is None) == (arguments.batch is None):
        raise UsageError("give either a prompt or --batch FILE")
    check_backend_name(arguments.backend)
    checks.integer("--max-tokens", arguments.max_tokens, 1)
    checks.integer("--batch-size", arguments.batch_size, 1)
    defaults = {name: getattr(arguments, name) for name in (*OPTION_FIELDS, "calibrate")}
    Options(**defaults)
    given = _given_constraint(arguments)
    flags = Flags(**{field.name: getattr(arguments, field.name) for field in fields(Flags)})
    defaults |= {"constraint": flags.constraint(given), "reasoning": _reasoning(arguments)}
    defaults["source"] = text_of(arguments.source)
    utf8_output()
    if arguments.batch is not None:
        return _run_many(arguments, defaults, given, flags)
    for name in ("template", "output", "logprobs", "keep", "encoding", "sheet"):
        if getattr(arguments, name):
            raise UsageError(f"--{name} needs --batch FILE")
    prompt = read_text(sys.stdin.buffer.read()) if arguments.prompt == "-" else arguments.prompt
    model, settings = _model(arguments)
    with Engine(model, **vars(settings)) as engine:
        return _run_one(engine, prompt, defaults)


def utf8_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def json_source(value: str) -> Path | str:
    return _file_or_text(value, r"^\s*[{\[]")


def text_of(value: str | None) -> str | None:
    """The text of the file `value`, less final line breaks, or `value` if it is not a file."""
    if value is None or not os.path.isfile(value):
        if value and re.fullmatch(r"[^\s{}]+\.(txt|md|json)", value):
            raise UsageError(f"cannot read {value}: there is no such file")
        return value
    return re.sub(r"\r\n?", "\n", read_text(Path(value))).rstrip("\n")


def _file_or_text(value: str, text_pattern: str) -> Path | str:
    is_text = re.search(text_pattern, value) and not os.path.exists(value)
    return value if is_text else Path(value)


def _given_constraint(arguments: argparse.Namespace) -> dict[str, Any]:
    """As a row of a batch would have it."""
    if arguments.schema is not None and (kind := type_named(arguments.schema)):
        return {"choice" if is_choice_of_texts(kind) else "schema": kind}
    for name in ("schema", "tools"):
        if (value := getattr(arguments, name)) is not None:
            return {name: read_data(json_source(value))}
    if arguments.grammar is not None:
        return {"grammar": read_text(_file_or_text(arguments.grammar, r"::=|start\s*:"))}
    return {n: value for n in ("regex", "choice") if (value := getattr(arguments, n)) is not None}


def _reasoning(arguments: argparse.Namespace) -> Reasoning | None:
    limit = arguments.max_thinking_tokens
    if limit is not None:
        checks.integer("--max-thinking-tokens", limit, 0)
    if arguments.reasoning is not None:
        return Reasoning.preset(arguments.reasoning, max_tokens=limit)
    if arguments.reasoning_end is not None:
        return Reasoning(arguments.reasoning_end, max_tokens=limit)
    if limit is not None:
        raise UsageError("--max-thinking-tokens needs --reasoning or --reasoning-end")
    return None


def _model(arguments: argparse.Namespace) -> tuple[Any, Settings]:
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        os.environ.setdefault("TQDM_DISABLE", "1")
    names = ("runtime", "threads", "dtype", "device", "backend")
    settings = Settings(
        max_batch_size=arguments.batch_size, **{n: getattr(arguments, n) for n in names}
    )
    if arguments.server is None:
        return arguments.model or DEFAULT_MODEL, settings
    return Server(arguments.server, model=arguments.model), settings


def _run_many(
    arguments: argparse.Namespace, defaults: dict[str, Any], given: dict[str, Any], flags: Flags
) -> int:
    name = arguments.batch
    template = text_of(arguments.template) or ("{prompt}" if is_a_table(name) else None)
    job = job_of(template, defaults, given, flags, arguments.keep or ())
    rows = read_rows(name, job.needed if template else None, arguments.encoding, arguments.sheet)
    summary = run_job(
        job, name, _some(name, rows), arguments.output, *_model(arguments), is_a_command=True
    )
    for line in _report_on(summary):
        print(f"structured-output: {line}", file=sys.stderr)
    return int(bool(summary.failed or summary.cut_earlier))


def _some(name: str, rows: Iterator[Row]) -> Iterator[Row]:
    if (first := next(rows, None)) is None:
        raise UsageError(f"{name} has no requests")
    yield first
    yield from rows


def _report_on(summary: Summary) -> Iterator[str]:
    reasons, usage = summary.reasons, summary.usage
    if reasons:
        yield (
            f"{reasons.total():,} requests in {summary.seconds:.1f} s: "
            f"{usage.prompt_tokens:,} prompt tokens ({usage.cached_tokens:,} of them cached) "
            f"and {usage.output_tokens:,} output tokens"
        )
    if reasons[EMPTY]:
        yield f"{reasons[EMPTY]:,} rows were empty, and have no answer"
    if summary.failed:
        cut = f", {reasons['length']} of them for want of tokens; raise --max-tokens"
        cut = cut if reasons["length"] else ""
        yield f"{summary.failed} of {summary.rows} requests failed{cut}"
    # Version 1 of the file has the finish reason `stop` for such answers.
    if summary.cut_earlier:
        yield (
            f"{summary.cut_earlier} of the earlier results were cut short, as their "
            "budget_overrides show; delete them to run their rows again, or accept them with "
            "--budget"
        )


def _run_one(engine: Engine, prompt: str, options: dict[str, Any]) -> int:
    engine.add_request(prompt, **options)
    while not (results := engine.step()):
        pass
    result = results[0]
    if result.error:
        raise result.error
    if result.finish_reason == "stop" or options["constraint"] is None:
        print(result.text)
    if result.budget_forced and result.budget_overrides:
        way_out = ", or accept it with --budget" * (result.finish_reason == "length")
        print(
            f"structured-output: {describe_cut(result)}; raise --max-tokens{way_out}",
            file=sys.stderr,
        )
    elif result.finish_reason == "length":
        print(
            f"structured-output: the output was cut off after {result.usage.output_tokens} tokens; "
            "raise --max-tokens",
            file=sys.stderr,
        )
    return int(result.finish_reason != "stop")
