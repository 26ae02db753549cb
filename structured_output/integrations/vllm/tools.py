"""Constrain every tool call that vLLM's front end asks for, whether or not its tool is strict."""

import copy
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from vllm import envs
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.logger import init_logger
from vllm.sampling_params import StructuredOutputsParams

from ...constraint.bodies.requests import OPTIONS
from ...errors import TokenizerError
from ...tokenizer.mistral import mistral_file
from ...tools.parser import ToolCall
from ..serving.own_calls import PROBE_TOOLS, OwnCalls, unconstrained
from ..serving.strictness import made_strict, with_fields

_logger = init_logger("vllm.structured_output")


def constraining(
    stock: Any,
    parser_name: str,
    tokenizer: Any,
    model_config: Any,
    chat_template: str | None,
    template_options: Mapping[str, Any],
) -> Any:
    """A subclass of the class `stock`, which vLLM has composed from the server's parsers."""
    if stock.tool_parser_cls is None or not envs.VLLM_ENFORCE_STRICT_TOOL_CALLING:
        return stock

    class Parser(stock):  # type: ignore[misc]
        own_calls: OwnCalls | None = None

        def adjust_request(self, request: Any) -> Any:
            return _adjusted(request, super().adjust_request, self.own_calls)

    def new_parser(kind: Any, request: Any) -> Any:
        return kind(tokenizer, request.tools, model_config=model_config)

    probe = _request(PROBE_TOOLS)
    made = new_parser(Parser, probe).adjust_request(probe).structured_outputs
    if made and not made.structural_tag:
        return Parser  # Mistral's parser reads only what its own grammar allows.
    parse = partial(_parse, partial(new_parser, stock))
    try:
        with_template = _with_template(tokenizer, chat_template)
        Parser.own_calls = OwnCalls.of(with_template, template_options, parser_name, parse)
        _logger.info("Tool calls are constrained in the model's own format")
    except TokenizerError as error:
        if not made:
            _logger.warning("%s", unconstrained(parser_name, error))
    return Parser


def _adjusted(request: Any, adjust: Callable[[Any], Any], own: OwnCalls | None) -> Any:
    given, asked = request.tools, request.extract_structured_outputs()
    if not given or request.tool_choice in (None, "none"):
        return adjust(request)
    request.tools = strict = list(map(made_strict, given))
    try:
        with suppress(Exception):
            request = adjust(request)
        # A parser may refuse strict tools, or fail to make a tag from a schema.
        if request.extract_structured_outputs() == asked:
            request.tools = given if own is None else [with_fields(t, strict=None) for t in given]
            request = adjust(request)
    finally:
        request.tools = given
    is_auto, made = request.tool_choice == "auto", request.extract_structured_outputs()
    # Some parsers read a forced call as bare JSON, for which vLLM has made a schema.
    if own is None or (made != asked and made and made.json is not None):
        return request
    otherwise = None
    if asked is not None and is_auto:
        otherwise = {"type": "object"} if asked.json_object else asked.json
        # Only a plain schema can stand beside calls in the model's own format.
        if otherwise is None or any(getattr(asked, option) for option in OPTIONS):
            return request
    is_parallel = request.parallel_tool_calls is not False
    if tag := own.tag(strict, request.tool_choice, is_parallel, otherwise):
        request.structured_outputs = StructuredOutputsParams(structural_tag=tag)
        setattr(request, "response_format" if hasattr(request, "response_format") else "text", None)
    return request


def _request(tools: list[dict[str, Any]]) -> Any:
    messages = [{"role": "user", "content": "Go on."}]
    return ChatCompletionRequest(model="model", messages=messages, tools=tools, tool_choice="auto")


def _parse(
    new_parser: Callable[[Any], Any], text: str, tools: list[dict[str, Any]]
) -> list[ToolCall]:
    parser, found = new_parser(request := _request(tools)), []
    # A reasoning parser might take the text for a thought, but some parsers have no other way in.
    if hasattr(parser, "extract_tool_calls"):
        found = [call.function for call in parser.extract_tool_calls(text, request).tool_calls]
    found = found or new_parser(request).parse(text, request, enable_auto_tools=True)[2] or []
    return [ToolCall(call.name, json.loads(call.arguments)) for call in found]


def _with_template(tokenizer: Any, chat_template: str | None) -> Any:
    if chat_template and not mistral_file(tokenizer):
        tokenizer = copy.copy(tokenizer)
        tokenizer.chat_template = chat_template
    return tokenizer
