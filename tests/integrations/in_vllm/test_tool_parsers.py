"""vLLM's own tool parsers: the tags that they make, and what they read from our outputs."""

import json
import random
import re
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
import vllm
from chat_turns import read_templates
from families import CHOICES, FAMILIES, FULL, SHORT, TOOLS, tokenizer_for, wander
from parser_templates import LOCK, OURS, RESPONSE_TEMPLATE, template_for
from support import PERSON
from vllm.config import StructuredOutputsConfig
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.parser.harmony_utils import get_encoding
from vllm.exceptions import VLLMValidationError
from vllm.parser import ParserManager
from vllm.tool_parsers import ToolParserManager

from structured_output import Constraint, ToolCall, ToolCallParser
from structured_output.formats.named import FORMATS
from structured_output.integrations.serving.own_calls import read_tag
from structured_output.integrations.vllm import tools as front_end
from structured_output.integrations.vllm.validation import validator

NAMES = sorted(ToolParserManager.list_registered())
#: These make their tags without a `structural_tag_model`.
OWN_TAGS = {"beam", "cohere_command3", "cohere_command4"}
#: vLLM's parser for FunctionGemma reads the quoted string "1" as a number.
COMPARED = [n for n, family in FAMILIES.items() if family.format in NAMES and n != "functiongemma"]
LOOSE = [
    {"type": "function", "function": {"name": "math.sum", "parameters": PERSON}},
    {"type": "function", "function": {"name": "ping"}},
    {"type": "function", "function": {"name": "keep", "parameters": {"type": "object"}}},
]


@cache
def tokenizer_with_every_marker():
    """Parsers refuse a vocabulary that lacks their tokens, so this has all that they name."""
    root = Path(vllm.__file__).parent
    files = [*(root / "parser").glob("*.py"), *(root / "tool_parsers").glob("*.py")]
    files += (root / "reasoning").glob("*.py")
    sources = "".join(path.read_text() for path in files) + json.dumps(RESPONSE_TEMPLATE)
    markers = re.findall(r'"(<[^\s"<>\\{}()]+>|\[[A-Z_/]+\])"', sources)
    markers += (token for family in FAMILIES.values() for token in family.tokens.split())
    tokenizer = tokenizer_for(
        " ".join(sorted({*markers, "<|use|>", "<|with|>", "<tool_calls>", "</tool_calls>"}))
    )
    tokenizer.response_template = RESPONSE_TEMPLATE
    return tokenizer


MODEL = SimpleNamespace(architecture="Cohere2ForCausalLM", hf_config=SimpleNamespace())


def parser_for(name, tokenizer, request):
    kind = ParserManager.get_parser(
        name, enable_auto_tools=True, is_harmony=name == "openai", tool_strict_level="function"
    )
    return kind(tokenizer, request.tools, model_config=MODEL)


def request_for(tools, choice, **fields):
    messages = [{"role": "user", "content": "Go on."}]
    return ChatCompletionRequest(
        model="model", messages=messages, tools=tools, tool_choice=choice, **fields
    )


def read_by_vllm(name, tokenizer, text):
    request = request_for(TOOLS, "auto")
    if name == "openai":
        ids = get_encoding().encode(text, allowed_special="all")
        found = parser_for(name, tokenizer, request).parse(text, request, True, ids)[2] or []
    else:
        parser = ToolParserManager.get_tool_parser(name)(tokenizer, request.tools)
        found = [call.function for call in parser.extract_tool_calls(text, request).tool_calls]
    return [ToolCall(call.name, json.loads(call.arguments)) for call in found]


@pytest.fixture(scope="module")
def validate():
    def stock(*_):
        pytest.fail("the request was left to vLLM's own manager", pytrace=False)

    tokenizer, ours = tokenizer_with_every_marker(), validator(stock)
    model = SimpleNamespace(is_diffusion=False, get_vocab_size=lambda: len(tokenizer))
    return lambda request: ours(request, model, StructuredOutputsConfig(), tokenizer)


@pytest.mark.parametrize("name", NAMES)
def test_no_parsers_tag_is_left_to_the_stock_manager(validate, name):
    form = {"type": "json_schema", "json_schema": {"name": "person", "schema": PERSON}}
    requests = [request_for(t, choice) for t in (TOOLS, TOOLS + LOOSE) for choice in CHOICES]
    requests += [request_for(TOOLS, "auto", response_format=form)]
    requests += [request_for(TOOLS, "required", parallel_tool_calls=False)]
    makes_tags = name in OWN_TAGS or ToolParserManager.get_tool_parser(name).structural_tag_model
    tags = 0
    for request in requests:
        parser = parser_for(name, tokenizer_with_every_marker(), request)
        try:
            request = parser.adjust_request(request)
        except VLLMValidationError:
            assert not makes_tags  # It refuses strict tools, for want of a tag.
        if request.structured_outputs and request.structured_outputs.structural_tag:
            validate(request)
            tags += 1
    assert tags >= 6 or not makes_tags


def test_formats_have_the_names_of_vllms_parsers():
    # vLLM has no parser for the first two, and the third is an older name of ours.
    assert FORMATS.keys() - set(NAMES) == {"cohere", "exaone", "qwen"}


@pytest.mark.parametrize("choice", [CHOICES[0], *CHOICES[2:]], ids=["auto", "required", "named"])
@pytest.mark.parametrize("name", COMPARED)
def test_vllms_parser_reads_the_same_arguments(drivers, name, choice):
    family = FAMILIES[name]
    on = drivers(tokenizer_for(family.tokens), "auto")
    constraint = Constraint.tools(TOOLS, format=family.format, tool_choice=choice)
    written = family.write([SHORT])
    least = len(on.encode(family.write([ToolCall("book", {"guest": "", "seats": 1})]))) + 8
    texts = [family.write([FULL])]
    for seed in range(30):
        grammar = on.grammar(constraint, max_tokens=least + seed * 8)
        texts.append(wander(on, grammar, random.Random(seed), written[: written.index("book")]))
    called = 0
    for text in texts:
        ours = ToolCallParser(constraint).parse(text).calls
        assert read_by_vllm(family.format, on.tokenizer, text) == ours, text
        called += len(ours)
    assert called > 20


def with_the_plugin(name, template):
    tokenizer = tokenizer_with_every_marker()
    stock = ParserManager.get_parser(name, enable_auto_tools=True, is_harmony=name == "openai")
    return front_end.constraining(stock, name, tokenizer, MODEL, template, {})


@pytest.mark.parametrize("name", NAMES)
def test_every_parsers_calls_are_constrained_though_no_tool_is_strict(drivers, data, name):
    tokenizer = tokenizer_with_every_marker()
    kind = with_the_plugin(name, template_for(name, data))
    forced = ("required", {"type": "function", "function": {"name": "lock"}})
    for choice in (*(() if name == "hf" else forced), "auto"):  # That one refuses to force a call.
        request = request_for([LOCK], choice)
        request = kind(tokenizer, request.tools, model_config=MODEL).adjust_request(request)
        assert "zq-481" in str(request.structured_outputs), choice
        assert request.tools[0].function.parameters == LOCK["function"]["parameters"]
    if own := read_tag(request.structured_outputs.structural_tag):
        on = drivers(tokenizer, "auto")

        def new_parser(request):
            return kind(tokenizer, request.tools, model_config=MODEL)

        forced = Constraint.tools([LOCK], format=own[0].spec.format, tool_choice="lock")
        for seed in range(5):
            text = wander(on, on.grammar(forced, max_tokens=400), random.Random(seed))
            text = text.partition("<|im_end|>")[0]  # A server would have stopped there.
            found = front_end._parse(new_parser, text, [LOCK])
            assert found == [ToolCall("lock", {"code": "zq-481"})], text


def test_a_parser_that_does_not_read_the_templates_calls_is_reported_at_start_up(monkeypatch):
    warnings = []
    monkeypatch.setattr(front_end._logger, "warning", lambda _, text: warnings.append(text))
    assert with_the_plugin("internlm", OURS["dots"]).own_calls is None
    assert "--tool-call-parser internlm" in warnings[0] and "does not read" in warnings[0]


def test_a_response_format_stands_beside_the_calls(drivers):
    tokenizer, kind = tokenizer_with_every_marker(), with_the_plugin("pythonic", None)
    form = {"type": "json_schema", "json_schema": {"name": "p", "schema": PERSON, "strict": False}}
    request = request_for([LOCK], "auto", response_format=form)
    request = kind(tokenizer, request.tools, model_config=MODEL).adjust_request(request)
    constraint, _ = read_tag(request.structured_outputs.structural_tag)
    texts = ['{"name": "Ada", "age": 36}', '[lock(code="zq-481")]', "Hello", '[lock(code="1")]']
    assert [drivers(tokenizer, "auto").passes(constraint, t) for t in texts] == [1, 1, 0, 0]


def test_a_parsers_own_tag_gives_way_to_the_templates_calls_and_thinking(drivers, data):
    row = read_templates(data)["trl/qwen3_5_think"]
    tokenizer, kind = tokenizer_with_every_marker(), with_the_plugin("qwen3_coder", row["template"])
    request = request_for(row["tools"], "auto")
    request = kind(tokenizer, request.tools, model_config=MODEL).adjust_request(request)
    (constraint, reasoning), on = (
        read_tag(request.structured_outputs.structural_tag),
        drivers(tokenizer, "auto"),
    )
    for turn in row["turns"]:
        grammar = on.grammar(
            constraint, reasoning=reasoning, prompt_token_ids=on.encode("<think>\n")
        )
        # vLLM's parser reads the template's `True`, but would hand a tool the string "None".
        is_misread = turn["case"] == "null"
        assert on.takes(grammar, turn["output"].removesuffix("<|im_end|>")) != is_misread
