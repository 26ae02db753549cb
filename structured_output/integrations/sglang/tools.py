"""Constrain every tool call that SGLang's front end asks for, whether or not its tool is strict.

Each public function stands around one of SGLang's methods, which is its first argument.
"""

import json
import logging
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

from sglang.srt.entrypoints.openai.protocol import Tool
from sglang.srt.function_call.function_call_parser import FunctionCallParser

from ...errors import TokenizerError
from ...tools.parser import ToolCall
from ..serving.own_calls import PROBE_TOOLS, OwnCalls, unconstrained
from ..serving.strictness import made_strict
from . import NAME

Method = Callable[..., Any]

_logger = logging.getLogger(f"sglang.{NAME}")
#: Set while SGLang makes a request's constraint. Its parser must get the tools as they were sent.
_is_strict = ContextVar("is_strict", default=False)


class _Tag(NamedTuple):
    """SGLang turns a tag into text by `model_dump`, and then `json.dumps`."""

    text: str

    def model_dump(self, **_: Any) -> Any:
        return json.loads(self.text)


def start(original: Method, chat: Any, *arguments: Any, **options: Any) -> None:
    original(chat, *arguments, **options)
    tokenizer, name = chat.tokenizer_manager.tokenizer, chat.tool_call_parser
    chat.own_calls = None
    if name and tokenizer is not None:
        chat.own_calls = own_calls_for(name, tokenizer, chat.default_chat_template_kwargs or {})


def own_calls_for(name: str, tokenizer: Any, options: dict[str, Any]) -> OwnCalls | None:
    """`None` leaves the constraints to the parser."""
    try:
        return OwnCalls.of(tokenizer, options, name, partial(_parse, name, tokenizer))
    except TokenizerError as error:
        with suppress(ValueError):  # A parser may refuse strict tools.
            strict = [made_strict(Tool(**tool)) for tool in PROBE_TOOLS]
            if FunctionCallParser(strict, name, tokenizer).get_structure_constraint("auto"):
                return None
        _logger.warning("%s", unconstrained(name, error))
        return None


def effective_tools(original: Method, chat: Any, request: Any) -> list[Any]:
    tools = original(chat, request)
    return list(map(made_strict, tools) if _is_strict.get() else tools)


def process_messages(original: Method, chat: Any, request: Any, *rest: Any, **options: Any) -> Any:
    tools = chat._effective_tools(request)
    if not tools or request.tool_choice == "none" or _has_a_format(chat, request, options):
        return original(chat, request, *rest, **options)
    before = _is_strict.set(True)
    try:
        result = original(chat, request, *rest, **options)
    except ValueError:
        # A parser may refuse strict tools. Any other error comes again.
        _is_strict.set(False)
        result = original(chat, request, *rest, **options)
    finally:
        _is_strict.reset(before)
    made, own = result.tool_call_constraint, getattr(chat, "own_calls", None)
    # A forced call may be read as bare JSON, and a response template's parser follows its own tag.
    is_ours = made is None or (made[0] != "json_schema" and not result.uses_response_template)
    if own and is_ours:
        strict, is_parallel = (
            list(map(made_strict, tools)),
            request.parallel_tool_calls is not False,
        )
        if tag := own.tag(strict, request.tool_choice, is_parallel, None):
            result.tool_call_constraint = ("structural_tag", _Tag(tag))
    return result


def _has_a_format(chat: Any, request: Any, options: dict[str, Any]) -> bool:
    """SGLang then enforces that alone, and would refuse the request for a constraint of tools."""
    form, adapter = request.response_format, chat._encoding_adapter
    if request.tool_choice != "auto" and adapter and adapter.renders_response_format:
        form = None
    has_one = (form and form.type != "text") or request.regex or request.ebnf
    return bool(has_one or options.get("output_constrained"))


def chat_sampling(original: Method, request: Any, *arguments: Any, **options: Any) -> Any:
    """SGLang leaves a schema that is not strict to a renderer that shows it to the model."""
    form = request.response_format
    if form and form.type == "json_schema" and form.json_schema.strict is False:
        strict = form.json_schema.model_copy(update={"strict": None})
        form = form.model_copy(update={"json_schema": strict})
        request = request.model_copy(update={"response_format": form})
    return original(request, *arguments, **options)


def _parse(name: str, tokenizer: Any, text: str, tools: list[dict[str, Any]]) -> list[ToolCall]:
    parser = FunctionCallParser([Tool(**tool) for tool in tools], name, tokenizer)
    found = parser.parse_non_stream(text)[1]
    return [ToolCall(call.name, json.loads(call.parameters)) for call in found]
