"""Run a JSON Lines file of requests, and write each result as soon as it is known."""

import json
import re
import sys
from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..constraint import Constraint
from ..constraint.reading import decode, parse_json
from ..engine import Engine, Result
from ..errors import StructuredOutputError, UsageError

OPTION_FIELDS = ("max_tokens", "temperature", "top_p", "seed", "budget", "bad_words")
_CONSTRAINTS: dict[str, Callable[[Any], Constraint]] = {
    "schema": Constraint.json_schema,
    "regex": Constraint.regex,
    "choice": Constraint.choice,
    "grammar": Constraint.grammar,
    "structural_tag": Constraint.structural_tag,
}
_FIELDS = ("id", "prompt", "messages", *_CONSTRAINTS, *OPTION_FIELDS)


def read_lines(name: str) -> list[tuple[int, str]]:
    """The lines that are not blank, with their numbers. A bad byte spoils only its own line."""
    try:
        data = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        content = decode(data, "surrogateescape")
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not text; save it as UTF-8") from None
    # Not `splitlines`, which also splits at characters that a JSON string may hold.
    lines = (line.removeprefix("\ufeff") for line in re.split("\r\n|\r|\n", content))
    numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    if not numbered:
        raise UsageError(f"{name} has no requests")
    return numbered


def run_batch(
    engine: Engine, lines: list[tuple[int, str]], defaults: dict[str, Any], window: int
) -> int:
    """At most `window` requests are in the engine at a time. Returns the exit status."""
    from tqdm import tqdm

    queue = deque(lines)
    labels: dict[int, dict[str, Any]] = {}
    failures = 0
    with tqdm(total=len(lines), unit="request", file=sys.stderr, disable=False) as progress:

        def write(record: dict[str, Any]) -> None:
            nonlocal failures
            failures += record["finish_reason"] != "stop"
            with tqdm.external_write_mode(sys.stdout):
                print(json.dumps(record, ensure_ascii=False), flush=True)
            progress.update()

        while queue or labels:
            while queue and len(labels) < window:
                number, line = queue.popleft()
                label: dict[str, Any] = {"line": number}
                try:
                    fields = _fields(line)
                    label |= {"id": fields["id"]} if "id" in fields else {}
                    labels[engine.add_request(**defaults | _request(fields))] = label
                except StructuredOutputError as error:
                    write(label | {"finish_reason": "error", "error": str(error)})
            for result in engine.step():
                write(labels.pop(result.request_id) | _record(result))
    if failures:
        print(f"structured-output: {failures} of {len(lines)} requests failed", file=sys.stderr)
    return int(failures > 0)


def _fields(line: str) -> dict[str, Any]:
    if re.search("[\udc80-\udcff]", line):
        raise UsageError("the line is not UTF-8; save the file as UTF-8")
    try:
        fields = parse_json(line)
    except StructuredOutputError as error:
        raise UsageError(str(error).replace("line 1, ", "")) from None
    if not isinstance(fields, dict):
        raise UsageError('a request is an object, such as {"prompt": "..."}')
    return {name: value for name, value in fields.items() if value is not None}


def _request(fields: dict[str, Any]) -> dict[str, Any]:
    # A misspelt constraint must not turn into a free request.
    if unknown := [name for name in fields if name not in _FIELDS]:
        raise UsageError(f"unknown field {unknown[0]!r}; the fields are {', '.join(_FIELDS)}")
    if ("prompt" in fields) == ("messages" in fields):
        raise UsageError("give either 'prompt' or 'messages'")
    request = {name: fields[name] for name in OPTION_FIELDS if name in fields}
    request["prompt"] = fields.get("prompt", fields.get("messages"))
    kinds = [name for name in _CONSTRAINTS if name in fields]
    if len(kinds) > 1:
        raise UsageError(f"give one constraint, not {' and '.join(kinds)}")
    if kinds:
        request["constraint"] = _CONSTRAINTS[kinds[0]](fields[kinds[0]])
    return request


def _record(result: Result) -> dict[str, Any]:
    record: dict[str, Any] = {"finish_reason": result.finish_reason, "text": result.text}
    record |= {"budget_forced": True} if result.budget_forced else {}
    record |= {} if result.reasoning is None else {"reasoning": result.reasoning}
    record |= {"tool_calls": list(map(asdict, result.tool_calls))} if result.tool_calls else {}
    return record | ({"error": str(result.error)} if result.error else {"value": result.value})
