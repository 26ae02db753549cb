"""`structured-output generate`."""

import argparse
import io
import os
import re
import sys
from pathlib import Path
from typing import Any

from .._util import checks
from ..backend import check_backend_name
from ..constraint import Constraint
from ..constraint.reading import read_text
from ..decoding.reasoning import Reasoning
from ..engine import Engine
from ..engine.request import Sampling
from ..errors import UsageError
from .batch import OPTION_FIELDS, read_lines, run_batch


def run_generate(arguments: argparse.Namespace) -> int:
    # Whatever can be checked without the model is checked before it loads.
    if (arguments.prompt is None) == (arguments.batch is None):
        raise UsageError("give either a prompt or --batch FILE")
    check_backend_name(arguments.backend)
    checks.integer("--max-tokens", arguments.max_tokens, 1)
    checks.integer("--batch-size", arguments.batch_size, 1)
    Sampling(arguments.temperature, arguments.top_p, arguments.seed)
    defaults = {name: getattr(arguments, name) for name in OPTION_FIELDS}
    defaults |= {"constraint": _constraint(arguments), "reasoning": _reasoning(arguments)}
    utf8_output()
    if arguments.batch is not None:
        lines = read_lines(arguments.batch)
        with _engine(arguments) as engine:
            return run_batch(engine, lines, defaults, window=4 * arguments.batch_size)
    prompt = read_text(sys.stdin.buffer.read()) if arguments.prompt == "-" else arguments.prompt
    with _engine(arguments) as engine:
        return _run_one(engine, prompt, defaults)


def utf8_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def json_source(value: str) -> Path | str:
    return _file_or_text(value, r"^\s*[{\[]")


def _file_or_text(value: str, text_pattern: str) -> Path | str:
    is_text = re.search(text_pattern, value) and not os.path.exists(value)
    return value if is_text else Path(value)


def _constraint(arguments: argparse.Namespace) -> Constraint | None:
    if arguments.schema is not None:
        source = json_source(arguments.schema)
        return Constraint.json_schema(source, closed=arguments.closed, compact=arguments.compact)
    if arguments.tools is not None:
        return Constraint.tools(
            json_source(arguments.tools),
            format=arguments.tool_format,
            tool_choice=arguments.tool_choice,
            closed=arguments.closed,
            compact=arguments.compact,
        )
    if arguments.grammar is not None:
        return Constraint.grammar(_file_or_text(arguments.grammar, r"::=|start\s*:"))
    if arguments.regex is not None:
        return Constraint.regex(arguments.regex)
    return None if arguments.choice is None else Constraint.choice(arguments.choice)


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
        device=arguments.device,
        backend=arguments.backend,
        max_batch_size=arguments.batch_size,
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
    if result.finish_reason == "stop":
        if result.budget_forced:
            print(
                f"structured-output: the budget of {options['max_tokens']} tokens forced the "
                "ending, so the output is valid but may be incomplete; raise --max-tokens",
                file=sys.stderr,
            )
        return 0
    print(
        f"structured-output: the output was cut off after {len(result.token_ids)} tokens; "
        "raise --max-tokens",
        file=sys.stderr,
    )
    return 1
