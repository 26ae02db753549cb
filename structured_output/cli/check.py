"""`structured-output check`."""

import argparse
import json
import sys
from typing import Any

from ..bytewise import Bytewise
from ..chat.format import ChatFormat
from ..constraint import Constraint, with_source
from ..constraint.definitions.repairs import Repair
from ..constraint.definitions.tool_definitions import define
from ..constraint.definitions.tool_lists import SCHEMA_FIELDS, list_tools
from ..constraint.reading import read_data, read_text
from ..constraint.specs import Schema
from ..errors import ConstraintError, TokenizerError, UsageError
from ..schema.lowering import plan_of
from ..schema.read.keywords import FORMS
from ..schema.read.reader import Reader
from ..schema.report import describe
from ..tokenizer import load_tokenizer
from .formats import describe_format
from .generate import json_source, text_of, utf8_output


def run_check(arguments: argparse.Namespace) -> int:
    if arguments.model is None and (arguments.file is None or arguments.template_options):
        raise UsageError("give --model" + " or a FILE to check" * (not arguments.template_options))
    data = None if arguments.file is None else read_data(json_source(arguments.file))
    utf8_output()
    if arguments.model is not None:
        tokenizer = load_tokenizer(arguments.model)
        try:
            own = ChatFormat.of(tokenizer, **arguments.template_options or {})
        except TokenizerError as error:
            print(f"refused: {error}")
            return 1
        arguments.tool_format = arguments.tool_format or own
        if arguments.file is None:
            _show(describe_format(own))
            return 0
    tools, source = _tools_in(data), text_of(arguments.source)
    if tools is not None and arguments.explain is None:
        return _check_tools(tools, arguments, source)
    if tools is None:
        try:
            constraint = Constraint.json_schema(json.dumps(data), closed=arguments.closed)
        except ConstraintError as error:
            print(f"refused: {error}")
            return 1
    else:
        constraint = Constraint.tools(tools, format=arguments.tool_format, closed=arguments.closed)
    constraint = _quoting(constraint, source)
    if arguments.explain is not None:
        return _explain(constraint, arguments.explain)
    if not _compiles(constraint, arguments.backend):
        return 1
    assert isinstance(constraint.spec, Schema)
    rows = _verdicts(constraint.spec.schema, bool(arguments.closed))
    _show(rows)
    constrains = any(verdict == "grammar" or verdict == "guard" for _, verdict in rows)
    print("ok: the schema can be enforced" if constrains else "ok, but the schema allows any JSON")
    return 0


def _quoting(constraint: Constraint, source: str | None) -> Constraint:
    return constraint if source is None else with_source(constraint, source, replaces=True)


def _explain(constraint: Constraint, given: str) -> int:
    text = read_text(sys.stdin.buffer.read()).rstrip("\r\n") if given == "-" else text_of(given)
    explanation = constraint.explain(text or "")
    print(f"rejected: {explanation}" if explanation else "ok: the text is allowed")
    return int(explanation is not None)


def _tools_in(source: Any) -> Any:
    """The tools in a list, a request body or a single definition. `None` for a schema."""
    if not isinstance(source, dict):
        return source if isinstance(source, list) else None
    if isinstance(source.get("tools"), list) and not source.keys() & FORMS.keys():
        return source["tools"]
    is_named = "name" in source and source.keys() & {*SCHEMA_FIELDS, "format"} - {"schema"}
    is_tool = is_named and source.get("type") in (None, "function", "custom")
    return [source] if isinstance(source.get("function"), dict) or is_tool else None


def _check_tools(tools: list[Any], arguments: argparse.Namespace, source: str | None) -> int:
    repairs: list[Repair] = []
    try:
        entries = list_tools(tools)
        defined = [define(entry, repairs) for entry in entries]
        options = {"format": arguments.tool_format, "closed": arguments.closed}
        each = [Constraint.tools(tools, tool_choice={"name": e.name}, **options) for e in entries]
    except ConstraintError as error:
        print(f"refused: {error}")
        return 1
    rows = [(pointer, f"read as {meaning}") for pointer, meaning in repairs]
    for index in range(len(tools)):
        if not any(f"{entry.pointer}/".startswith(f"#/{index}/") for entry in entries):
            rows.append((f"#/{index}", "left out: a hosted tool has no schema"))
    if not all(_compiles(_quoting(one, source), arguments.backend) for one in each):
        return 1
    for tool in defined:
        if "grammar" in tool:
            rows.append((tool["pointer"], "grammar"))
        else:
            schema = tool["schema"] | ({} if source is None else {"x-source": source})
            verdicts = _verdicts(schema, arguments.closed is not False or tool["strict"])
            rows += ((tool["pointer"] + pointer[1:], verdict) for pointer, verdict in verdicts)
    _show(sorted(rows, key=lambda row: (int(row[0].split("/")[1]), row[0].split("/"))))
    print("ok: the tools can be enforced" if defined else "ok, but no tool can be called")
    return 0


def _compiles(constraint: Constraint, backend: str) -> bool:
    try:
        Bytewise(constraint, backend)
    except ConstraintError as error:
        print(f"refused: {error}")
        return False
    return True


def _verdicts(schema: Any, closed: bool) -> list[tuple[str, str]]:
    reader = Reader(schema, {}, listing=True)
    return describe(reader, plan_of(reader, closed))


def _show(rows: list[tuple[str, str]]) -> None:
    width = min(max((len(pointer) for pointer, _ in rows), default=0), 60)
    for pointer, verdict in rows:
        print(f"{pointer:{width}}  {verdict}")
