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
from ...tokenizer import load_tokenizer
from ...tokenizer.mistral import mistral_file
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
    """`None` if the parser makes its own constraints, or if there can be none."""
    with suppress(ValueError):  # A parser may refuse strict tools.
        strict = [made_strict(Tool(**tool)) for tool in PROBE_TOOLS]
        if FunctionCallParser(strict, name, tokenizer).get_structure_constraint("auto"):
            return None
    try:
        learnable = load_tokenizer(tokenizer) if mistral_file(tokenizer) else tokenizer
        return OwnCalls.of(learnable, options, name, partial(_parse, name, tokenizer))
    except TokenizerError as error:
        _logger.warning("%s", unconstrained(name, error))
        return None


def effective_tools(original: Method, chat: Any, request: Any) -> list[Any]:
    tools = original(chat, request)
    return list(map(made_strict, tools) if _is_strict.get() else tools)


def process_messages(original: Method, chat: Any, request: Any, *rest: Any, **options: Any) -> Any:
    tools = chat._effective_tools(request)
    if not tools or request.tool_choice == "none":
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
    if result.tool_call_constraint is None and (own := getattr(chat, "own_calls", None)):
        strict, is_parallel = (
            list(map(made_strict, tools)),
            request.parallel_tool_calls is not False,
        )
        if tag := own.tag(strict, request.tool_choice, is_parallel, None):
            result.tool_call_constraint = ("structural_tag", _Tag(tag))
    return result


def chat_sampling(original: Method, request: Any, *arguments: Any, **options: Any) -> Any:
    """SGLang leaves a schema that is not strict to a renderer that shows it to the model."""
    form = request.response_format
    if form and form.type == "json_schema" and form.json_schema.strict is False:
        strict = form.json_schema.model_copy(update={"strict": None})
        form = form.model_copy(update={"json_schema": strict})
        request = request.model_copy(update={"response_format": form})
    return original(request, *arguments, **options)


def responses_sampling(original: Method, request: Any, *arguments: Any, **options: Any) -> Any:
    """This route refuses a format beside a tools' constraint, which loose tools would not have."""
    try:
        return original(request, *arguments, **options)
    except ValueError:
        is_strict = any(getattr(tool, "strict", None) for tool in request.tools or ())
        if is_strict or request.tool_choice != "auto":
            raise
        return original(request, *arguments, **options | {"tool_call_constraint": None})


def _parse(name: str, tokenizer: Any, text: str, tools: list[dict[str, Any]]) -> list[ToolCall]:
    parser = FunctionCallParser([Tool(**tool) for tool in tools], name, tokenizer)
    found = parser.parse_non_stream(text)[1]
    return [ToolCall(call.name, json.loads(call.parameters)) for call in found]
