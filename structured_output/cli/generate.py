"""`structured-output generate`."""

import argparse
import io
import os
import re
import sys
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from .._util import checks
from ..answers.result import describe_cut
from ..answers.task import Options
from ..backend import check_backend_name
from ..constraint.reading import read_data, read_text
from ..decoding.reasoning import Reasoning
from ..engine import Engine
from ..errors import UsageError
from ..jobs.batch import run_batch
from ..jobs.flags import Flags
from ..jobs.requests import OPTION_FIELDS, Job
from ..jobs.rows import is_csv, read_rows
from ..jobs.template import Template
from ..runtimes.loading import runtime_for


def run_generate(arguments: argparse.Namespace) -> int:
    # Whatever can be checked without the model is checked before it loads.
    if (arguments.prompt is None) == (arguments.batch is None):
        raise UsageError("give either a prompt or --batch FILE")
    check_backend_name(arguments.backend)
    checks.integer("--max-tokens", arguments.max_tokens, 1)
    checks.integer("--batch-size", arguments.batch_size, 1)
    defaults = {name: getattr(arguments, name) for name in OPTION_FIELDS}
    Options(**defaults)
    given = _given_constraint(arguments)
    flags = Flags(**{field.name: getattr(arguments, field.name) for field in fields(Flags)})
    defaults |= {"constraint": flags.constraint(given), "reasoning": _reasoning(arguments)}
    defaults["source"] = text_of(arguments.source)
    utf8_output()
    if arguments.batch is not None:
        return _run_many(arguments, defaults, given, flags)
    for name in ("template", "output", "logprobs"):
        if getattr(arguments, name):
            raise UsageError(f"--{name} needs --batch FILE")
    prompt = read_text(sys.stdin.buffer.read()) if arguments.prompt == "-" else arguments.prompt
    with _engine(arguments) as engine:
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


def _engine(arguments: argparse.Namespace) -> Engine:
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        os.environ.setdefault("TQDM_DISABLE", "1")
    return Engine(
        arguments.model,
        runtime=arguments.runtime,
        threads=arguments.threads,
        dtype=arguments.dtype,
        device=arguments.device,
        backend=arguments.backend,
        max_batch_size=arguments.batch_size,
    )


def _run_many(
    arguments: argparse.Namespace, defaults: dict[str, Any], given: dict[str, Any], flags: Flags
) -> int:
    text = text_of(arguments.template) or ("{prompt}" if is_csv(arguments.batch) else None)
    template = Template(text) if text else None
    if template and not template.names:
        raise UsageError("the template is the same for every row; name a column, as in {text}")
    source = Template(defaults["source"]) if template and defaults["source"] else None
    runtime = runtime_for(arguments.model, arguments.runtime, arguments.device, arguments.dtype)
    job = Job(
        defaults=defaults,
        given=given,
        flags=flags,
        model=arguments.model,
        engine={
            "runtime": runtime if runtime != "transformers" else None,
            "dtype": arguments.dtype,
        },
        template=template,
        source=source,
    )
    rows, window = read_rows(arguments.batch, job.columns), 4 * arguments.batch_size
    return run_batch(job, rows, arguments.output, partial(_engine, arguments), window)


def _run_one(engine: Engine, prompt: str, options: dict[str, Any]) -> int:
    engine.add_request(prompt, **options)
    while not (results := engine.step()):
        pass
    result = results[0]
    if result.error:
        raise result.error
    if result.finish_reason == "stop" or options["constraint"] is None:
        print(result.text)
    if result.budget_overrides:
        way_out = ", or accept it with --budget" * (result.finish_reason == "length")
        print(
            f"structured-output: {describe_cut(result)}; raise --max-tokens{way_out}",
            file=sys.stderr,
        )
    elif result.finish_reason == "length":
        print(
            f"structured-output: the output was cut off after {len(result.token_ids)} tokens; "
            "raise --max-tokens",
            file=sys.stderr,
        )
    return int(result.finish_reason != "stop")
