"""The command line's grammar."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NoReturn

from ..answers.task import DEFAULT_MAX_TOKENS
from ..constraint.reading import parse_json
from ..errors import ConstraintError, UsageError
from ..formats.named import FORMATS
from ..runtimes.loading import DEFAULT_MODEL, RUNTIMES
from ..runtimes.server.address import KEY_VARIABLE
from .check import run_check
from .generate import run_generate

_CLOSED = "objects take only the properties that they list (default: for tools only)"
_SOURCE = "what x-verbatim strings quote: a file, or the text itself"
_BACKEND = "auto, xgrammar or llguidance (default: auto)"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if "expected one argument" in message:
            message += "; write a value that starts with '-' as --option=VALUE"
        raise UsageError(f"{message} (see {self.prog} --help)")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="structured-output", description="Make a language model's output obey a constraint."
    )
    parser.add_argument("--version", action="version", version=version("structured-output"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    summary = "generate under a schema, a regex, a list of choices or a grammar"
    _add_generate(commands.add_parser("generate", help=summary, description=summary))
    summary = "say how a JSON Schema or tools are enforced, or how a model writes calls"
    _add_check(commands.add_parser("check", help=summary, description=summary))
    return parser


def _add_tool_format(add: Callable[..., object]) -> None:
    summary = f"one of {', '.join(FORMATS)} (default: the model's own)"
    add("--tool-format", choices=list(FORMATS), metavar="NAME", help=summary)


def _add_template_options(add: Callable[..., object]) -> None:
    summary = "given to the chat template, such as '{\"enable_thinking\": false}'"
    add("--template-options", metavar="JSON", type=_json_object, help=summary)


def _json_object(text: str) -> dict[str, Any]:
    try:
        found = parse_json(text)
    except ConstraintError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if not isinstance(found, dict):
        raise argparse.ArgumentTypeError("give a JSON object")
    return found


def _add_check(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run_check)
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        help="a JSON Schema or tools: a JSON or YAML file, or the JSON itself",
    )
    summary = "show what its chat template says, and check tools in its format"
    parser.add_argument("--model", help=summary)
    _add_template_options(parser.add_argument)
    _add_tool_format(parser.add_argument)
    parser.add_argument("--closed", action=argparse.BooleanOptionalAction, help=_CLOSED)
    parser.add_argument("--backend", default="auto", help=_BACKEND)
    parser.add_argument("--source", metavar="TEXT", help=_SOURCE)
    summary = "say instead why this output is rejected: a file, the text itself, or -"
    parser.add_argument("--explain", metavar="TEXT", help=summary)


def _add_generate(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run_generate)
    parser.add_argument("prompt", nargs="?", help="the prompt, or - to read standard input")
    add = parser.add_argument_group("batches").add_argument
    add(
        "--batch",
        metavar="FILE",
        help="run the rows of a CSV, TSV, JSON Lines, Parquet or Excel file, or - for standard "
        "input; the other options are their defaults",
    )
    add("--template", metavar="TEXT", help="a prompt with {column} for each cell, or a file of it")
    add("--output", metavar="FILE", help="a .jsonl, .csv or .parquet file; rerun to resume")
    add("--keep", metavar="COLUMN", action="append", help="copy it to the results; repeat for each")
    add("--encoding", metavar="NAME", help="of the file, such as cp1252 (default: UTF-8)")
    add("--sheet", metavar="NAME", help="of a workbook (default: the one that has the columns)")
    add("--logprobs", action="store_true", help="add probabilities to the results")
    add = parser.add_argument_group("constraint").add_mutually_exclusive_group().add_argument
    add(
        "--schema",
        metavar="FILE",
        help="a JSON Schema as a file or as text, or a Python type as in models.py:Ticket",
    )
    add("--regex", metavar="PATTERN", help="a regular expression, in Python's syntax")
    add("--choice", metavar="TEXT", action="append", help="an allowed output; repeat it for each")
    add("--grammar", metavar="FILE", help="a GBNF or Lark grammar: a file, or its text")
    add("--tools", metavar="FILE", help="OpenAI tool definitions: a file, or the JSON itself")
    add = parser.add_argument_group("for --tools").add_argument
    _add_tool_format(add)
    add("--tool-choice", default="auto", help="auto, none, required or a name (default: auto)")
    add = parser.add_argument_group("for --schema and --tools").add_argument
    add("--closed", action=argparse.BooleanOptionalAction, help=_CLOSED)
    add("--compact", action="store_true", help="allow no whitespace outside strings")
    add("--source", metavar="TEXT", help=f"{_SOURCE} (default: the prompt, or a row's cells)")
    add("--describe", action="store_true", help="list the schema's fields in the prompt")
    add = parser.add_argument_group("model").add_argument
    add(
        "--model",
        help=f"a hub id, a folder or a GGUF file (default: {DEFAULT_MODEL}), or a server's model",
    )
    add("--server", metavar="URL", help=f"an OpenAI-compatible server; its key is ${KEY_VARIABLE}")
    add(
        "--runtime",
        choices=RUNTIMES,
        help="(default: llama.cpp for a GGUF file, if it is installed)",
    )
    add(
        "--threads",
        metavar="N",
        type=int,
        help="for the model on the CPU (default: the usable CPUs)",
    )
    _add_template_options(add)
    add("--dtype", help="of the weights under transformers, such as bfloat16")
    add("--device", help="cpu, cuda, cuda:1 and so on (default: cuda if there is one)")
    add("--backend", default="auto", help=_BACKEND)
    add("--batch-size", metavar="N", type=int, default=16, help="requests at a time (default: 16)")
    add = parser.add_argument_group("sampling").add_argument
    add(
        "--max-tokens",
        metavar="N",
        type=int,
        default=DEFAULT_MAX_TOKENS,
        help="(default: %(default)s)",
    )
    add(
        "--budget",
        action=argparse.BooleanOptionalAction,
        help="a constrained output is steered to a valid end within --max-tokens, and fails if "
        "that cuts it short; --budget accepts it, and --no-budget cuts it off instead",
    )
    add(
        "--bad-word",
        metavar="TEXT",
        dest="bad_words",
        action="append",
        help="a text whose tokens are banned; repeat it for each",
    )
    add("--temperature", metavar="T", type=float, default=0.0, help="(default: 0, greedy)")
    add("--top-p", metavar="P", type=float, default=1.0, help="(default: 1)")
    add("--seed", metavar="N", type=int, help="makes sampling repeatable")
    add = parser.add_argument_group("better answers").add_argument
    add(
        "--retries",
        metavar="N",
        type=int,
        default=0,
        help="ask again after an invalid answer (default: 0)",
    )
    add(
        "--calibrate",
        action="store_true",
        help="take the prompt's bias out of a choice or of enum fields",
    )
    group = parser.add_argument_group("reasoning")
    add = group.add_mutually_exclusive_group().add_argument
    add("--reasoning", metavar="FAMILY", help="let the model think first, as qwen, gpt-oss, ... do")
    add("--reasoning-end", metavar="MARKER", help="let the model think up to this marker")
    group.add_argument("--max-thinking-tokens", metavar="N", type=int, help="then force the marker")
