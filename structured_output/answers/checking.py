"""Check an answer that our own masks have not shaped. JSON is judged by its value."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from ..bytewise import Bytewise
from ..constraint import Constraint, with_format, without_types
from ..constraint.bodies.writing import WRAPPER_KEY
from ..constraint.reading import parse_json, plain
from ..constraint.specs import Choice, Regex, Schema, Tool, Tools
from ..errors import AnswerError, ConstraintError, StructuredOutputError, UsageError
from ..schema.checking import Checker
from ..tools.parser import ToolCall, ToolCallParser
from ..tools.partial import read_so_far
from .replies import CALL_FORMAT, Message
from .result import raise_failure, result_for_text

#: Says what is wrong with a text, if anything is.
Check = Callable[[str], str | None]
_MOST_LISTED = 20


def parse(constraint: Constraint, given: Any) -> Any:
    if isinstance(fields := plain(given), Mapping):
        (message := Message()).add(fields)
        message.check()
        given = message.text(is_whole=True)
        if isinstance(constraint.spec, Tools):
            constraint = with_format(constraint, CALL_FORMAT)
    elif given is None:
        raise AnswerError("the answer is empty")
    elif not isinstance(given, str):
        raise UsageError(f"parse takes a text or a message, not {type(given).__name__}")
    if isinstance(constraint.spec, Choice | Regex) and not _is_asked_for_whole(constraint, given):
        with suppress(AnswerError):  # It may not have been asked for in an object.
            given = unwrapped(given)
    check_answer(constraint, given)
    raise_failure(result := result_for_text(given, constraint))
    if not result.tool_calls:
        return result.parsed
    return tuple(map(ToolCall, (call.name for call in result.tool_calls), result.parsed))


def _is_asked_for_whole(constraint: Constraint, text: str) -> bool:
    """Whether a constraint itself asks for the text's opening brace. `.+` only puts up with it."""
    check = check_for(constraint)
    return text.startswith("{") and not check(text) and bool(check(text[1:]))


def unwrapped(text: str) -> str:
    """The string in the object that `to_request` asks for. A server may send the string bare."""
    try:
        wrapper = json.loads(text)
    except (ValueError, RecursionError):
        wrapper = None
    if not isinstance(wrapper, dict):
        return text
    if wrapper.keys() != {WRAPPER_KEY} or not isinstance(wrapper[WRAPPER_KEY], str):
        raise AnswerError(f'the answer is invalid: it must be {{"{WRAPPER_KEY}": "..."}}')
    return str(wrapper[WRAPPER_KEY])


def check_answer(constraint: Constraint, text: str) -> None:
    """Raises `AnswerError`, or `ConstraintError` if the constraint cannot be enforced."""
    check = check_for(constraint)
    try:
        fault = check(text)
    except RecursionError:
        fault = "it is nested too deeply"
    if fault:
        raise AnswerError(
            f"the answer is invalid: {fault}" if text.strip() else "the answer is empty"
        )


def check_for(constraint: Constraint) -> Check:
    """Raises `ConstraintError`."""
    return _check_for(without_types(constraint))


@lru_cache(maxsize=128)
def _check_for(constraint: Constraint) -> Check:
    match spec := constraint.spec:
        case Schema():
            return _of_a_document(spec)
        case Tools():
            return _Calls(constraint, spec).fault
        case Choice(options):
            listed = ", ".join(map(json.dumps, options[:_MOST_LISTED]))
            wanted = listed if len(options) <= _MOST_LISTED else "the choices"
            known = frozenset(options)
            return lambda text: None if text in known else f"{text!r:.80} is not one of {wanted}"
    bytewise = Bytewise(constraint)
    return lambda text: (
        None if bytewise.first_fault(text) is None else str(constraint.explain(text))
    )


def _of_a_document(spec: Schema, only_objects: bool = False) -> Check:
    return partial(_document_fault, Checker(spec.schema, spec.documents, spec.closed, only_objects))


def _document_fault(checker: Checker, text: str) -> str | None:
    try:
        value = parse_json(text, takes_repeated_keys=False)
    except ConstraintError as error:
        return str(error)
    return checker.fault(value)


class _Calls:
    def __init__(self, constraint: Constraint, spec: Tools) -> None:
        self._constraint, self._spec = constraint, spec
        self._tools = {tool["name"]: _of_a_tool(tool, spec.closed) for tool in spec.tools}
        self._otherwise = spec.otherwise and _of_a_document(spec.otherwise)

    def fault(self, text: str) -> str | None:
        spec = self._spec
        try:
            parser = ToolCallParser(self._constraint, thinking=False).parse(text)
        except StructuredOutputError as error:
            return str(error)
        if not parser.calls:
            if spec.mode in ("required", "one"):
                return "it must call a tool"
            if self._otherwise:
                return self._otherwise(parser.content)
            return None if text.strip() else "empty"
        if spec.mode == "none":
            return "it must call no tool"
        if len(parser.calls) > 1 and (spec.mode == "one" or not spec.parallel):
            return "it must call only one tool"
        output = read_so_far(self._constraint, text)
        for name, arguments in zip(output.names, output.arguments, strict=True):
            if name not in self._tools:
                return f"{name!r:.80} is not one of the tools that may be called"
            if fault := self._tools[name](arguments):
                return f"in the call of {name}, {fault}"
        return None


def _of_a_tool(tool: Tool, closed: bool) -> Check:
    of_arguments = _of_a_document(Schema(tool["schema"], closed=closed or tool["strict"]), True)
    if not (grammar := tool.get("grammar")):
        return of_arguments
    kind = Constraint.regex if grammar["syntax"] == "regex" else Constraint.grammar
    of_input = check_for(kind(grammar["definition"]))
    return lambda text: of_arguments(text) or of_input(json.loads(text)["input"])


Constraint._parse = parse
