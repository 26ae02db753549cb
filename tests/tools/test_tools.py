"""Tool calls are valid in each format, and the parsers give back what was written."""

import json
import pickle
import random

import jsonschema
import pytest
from families import FAMILIES
from support import AWKWARD, byte_tokenizer, run_at_random

from structured_output import (
    Constraint,
    ConstraintError,
    StructuredOutputError,
    ToolCall,
    ToolCallParser,
)
from structured_output.tokenizer.vocabulary import Vocabulary

WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "maxLength": 40},
        "days": {"type": "integer", "minimum": 1, "maximum": 7},
        "tags": {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
        "more": {"$ref": "#/$defs/more"},
    },
    "required": ["city"],
    "additionalProperties": False,
    "$defs": {"more": {"type": "object"}},
}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": WEATHER}},
    {"type": "function", "function": {"name": "weather.now"}},
]
SCHEMA_OF = {"weather": WEATHER, "weather.now": {"maxProperties": 0}}
ANSWER = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
GOOD = ToolCall(
    "weather", {"city": 'a "b}\\\n</tool_call>é', "tags": ["", "x"], "more": {"k": [None]}}
)
NOW = ToolCall("weather.now", {})
GEMMA_MARKERS = ["<start_function_call>", "<end_function_call>", "<escape>"]
FORMATS = ["hermes", "llama3_json", "functiongemma"]


def written(form, *calls):
    return next(family for family in FAMILIES.values() if family.format == form).write(calls)


@pytest.fixture(scope="module")
def marked():
    """FunctionGemma's markers are added as ordinary tokens, and Llama's as a special one."""
    tokenizer = byte_tokenizer([*AWKWARD, "a:", ":{", ",a", ",a:", "a:1,a:", "<esc", "ape>"])
    tokenizer.add_tokens(GEMMA_MARKERS)
    tokenizer.add_tokens(["<|python_tag|>"], special_tokens=True)
    return tokenizer


@pytest.fixture(scope="module")
def on(drivers, marked, backend):
    return drivers(marked, backend)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({}, {"text", "one", "other", "two"}),
        ({"parallel_tool_calls": False}, {"text", "one", "other"}),
        ({"tool_choice": "none"}, {"text"}),
        ({"tool_choice": "required"}, {"one", "other", "two"}),
        ({"tool_choice": "weather"}, {"one"}),
        ({"tool_choice": {"type": "function", "function": {"name": "weather.now"}}}, {"other"}),
        ({"otherwise": ANSWER}, {"one", "other", "two", "answer"}),
        ({"otherwise": ANSWER, "tool_choice": "none"}, {"answer"}),
    ],
)
def test_each_choice_allows_its_outputs_and_no_others(on, form, options, allowed):
    outputs = {
        "text": "It is <b>sunny</b>.",
        "one": written(form, GOOD),
        "other": written(form, NOW),
        "two": written(form, NOW, GOOD),
        "answer": '{"name": "weather"}',
        "unknown": written(form, ToolCall("snow", {})),
        "missing": written(form, ToolCall("weather", {})),
        "range": written(form, ToolCall("weather", {"city": "", "days": 8})),
        "repeat": written(form, ToolCall("weather", {"city": "", "tags": ["a", "a"]})),
    }
    constraint = Constraint.tools(TOOLS, format=form, **options)
    passed = {name for name, text in outputs.items() if on.passes(constraint, text)}
    if form == "llama3_json" and "otherwise" in options:
        # Each is a document of the other schema, and the parser must not take it for a call.
        for name in {"unknown", "missing", "range", "repeat", "one", "other"} - allowed:
            parsed = ToolCallParser(constraint).parse(outputs[name])
            assert (parsed.content, parsed.calls) == (outputs[name], [])
            passed.discard(name)
    assert passed - ({"answer"} if "text" in allowed else set()) == allowed


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("size", [1, 3, 1000])
def test_a_stream_gives_the_same_calls_in_pieces(form, size):
    before = "" if form == "llama3_json" else "Let me <look>. "
    text, parser = before + written(form, GOOD, NOW), ToolCallParser(form)
    deltas = [d for at in range(0, len(text), size) for d in parser.feed(text[at : at + size])]
    assert not parser.finish() and (parser.content, parser.calls) == (before, [GOOD, NOW])
    assert "".join(delta.content for delta in deltas) == before
    for index, call in enumerate(parser.calls):
        first, *rest = (delta for delta in deltas if delta.index == index)
        assert first.name == call.name and not any(delta.name for delta in rest)
        assert json.loads("".join(delta.arguments for delta in [first, *rest])) == call.arguments
    assert size > 3 or len(deltas) > 15


@pytest.mark.parametrize("form", FORMATS)
def test_a_call_that_is_cut_off_is_an_error_and_earlier_ones_are_kept(form):
    parser = ToolCallParser(form)
    parser.feed(written(form, NOW, GOOD)[:-30])
    with pytest.raises(StructuredOutputError, match="ends inside tool call 1"):
        parser.finish()
    assert parser.calls == [NOW]


@pytest.mark.parametrize(
    ("form", "text", "content", "calls"),
    [
        ("hermes", "a <tool_c", "a <tool_c", []),
        ("qwen", '<tool_call>{"arguments":{},"name":"weather.now"}</tool_call> ok', " ok", [NOW]),
        ("llama3_json", "<|python_tag|>" + written("llama3_json", NOW), "", [NOW]),
        ("llama3_json", ' {"a": 1} and so on', ' {"a": 1} and so on', []),
        ("llama3_json", "{oops", "{oops", []),
        ("functiongemma", "", "", []),
        ("hermes", " \n", " \n", []),
        ("pythonic", "[1, 2] is a list", "[1, 2] is a list", []),
        ("pythonic", "[f(a='\\x41', b=(1,),)]", "", [ToolCall("f", {"a": "A", "b": [1]})]),
        (
            "openai",
            "<|channel|>commentary to=functions.weather.now <|constrain|>json<|message|>{}",
            "",
            [NOW],
        ),
        (
            "qwen3_coder",
            "<tool_call><function=f><parameter=/a>1</parameter></function></tool_call>",
            "",
            [ToolCall("f", {"/a": 1})],
        ),
    ],
)
def test_a_parser_reads_unconstrained_output_too(form, text, content, calls):
    parser = ToolCallParser(form).parse(text)
    assert (parser.content, parser.calls) == (content, calls)


def test_llamas_text_is_never_read_as_a_call():
    text = "\xa0<|python_tag|>" + written("llama3_json", NOW)
    assert ToolCallParser("llama3_json").parse(text).content == text
    tool = {"name": "f", "parameters": {"properties": {"a": {"properties": {}}}}, "strict": True}
    constraint = Constraint.tools([tool], format="llama3_json", otherwise={"type": "object"})
    for arguments, is_call in [({"a": {}}, True), ({"b": 1}, False), ({"a": {"b": 1}}, False)]:
        text = written("llama3_json", ToolCall("f", arguments))
        assert bool(ToolCallParser(constraint).parse(text).calls) == is_call


@pytest.mark.parametrize("form", FORMATS)
def test_arguments_are_an_object_whatever_the_schema_admits(on, form):
    draft_7 = {"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/definitions/x"}
    for schema in [{"nullable": True}, draft_7 | {"definitions": {"x": {}}}]:
        constraint = Constraint.tools(
            [{"name": "f", "parameters": schema}], format=form, tool_choice="f"
        )
        assert on.passes(constraint, written(form, ToolCall("f", {})))
        assert not on.passes(constraint, written(form, ToolCall("f", None)))


def test_a_malformed_call_is_named():
    with pytest.raises(StructuredOutputError, match="ends inside tool call 0"):
        ToolCallParser("llama3_json").parse('{"name": "wea')
    with pytest.raises(StructuredOutputError, match="tool call 0 is malformed"):
        ToolCallParser("hermes").parse('<tool_call>{"name": 1}</tool_call>')
    with pytest.raises(StructuredOutputError, match="tool call 0 is malformed"):
        ToolCallParser("pythonic").parse("[f(a=1 2)]")


@pytest.mark.parametrize("form", FORMATS)
def test_a_budget_closes_calls(on, form):
    constraint = Constraint.tools(TOOLS[:1], format=form, tool_choice="required")
    for budget in (80, 100, 140):
        grammar = on.grammar(constraint, max_tokens=budget)
        ids = run_at_random(on, grammar, random.Random(budget))
        calls = ToolCallParser(constraint).parse(on.tokenizer.decode(ids[:-1])).calls
        assert calls and len(ids) <= budget and not grammar.error
        for call in calls:
            jsonschema.validate(call.arguments, SCHEMA_OF[call.name])


def test_functiongemma_cannot_repeat_a_key_or_spell_its_quote(on):
    constraint = Constraint.tools(
        [{"name": "f", "parameters": {"type": "object"}}], format="functiongemma"
    )
    assert on.passes(constraint, "<start_function_call>call:f{a:1,b:1}<end_function_call>")
    assert not on.passes(constraint, "<start_function_call>call:f{a:1,a:1}<end_function_call>")
    grammar = on.grammar(constraint)
    assert grammar.accept(on.encode("<start_function_call>call:f{a:<escape><esc"))
    assert on.tokenizer.convert_tokens_to_ids("ape>") not in on.allowed(grammar)


def test_a_control_marker_cannot_be_spelled_in_text_and_is_never_encoded(drivers, monkeypatch):
    tokenizer = byte_tokenizer()
    tokenizer.add_tokens(["<tool_call>", "</tool_call>"], special_tokens=True)
    on, constraint = drivers(tokenizer, "auto"), Constraint.tools(TOOLS)
    on.manager.warm_up()
    monkeypatch.setattr(Vocabulary, "encode", None)
    assert on.passes(constraint, "Well: " + written("hermes", NOW))
    spelled = [token for character in "<tool_call>" for token in on.encode(character)]
    assert on.grammar(constraint).validate(spelled) == len(spelled) - 1


def test_a_missing_marker_is_named(auto):
    with pytest.raises(ConstraintError, match="needs the token <start_function_call>"):
        auto.grammar(Constraint.tools(TOOLS, format="functiongemma"))


@pytest.mark.parametrize("form", FORMATS)
def test_a_refused_schema_is_located_in_its_tool(on, form):
    bad = {"name": "b", "parameters": {"properties": {"p": {"pattern": r"(a)\1"}}}}
    with pytest.raises(ConstraintError, match=r"^#/2/parameters/properties/p/pattern: a back-ref"):
        on.grammar(Constraint.tools([*TOOLS, bad], format=form))


@pytest.mark.parametrize(
    ("tools", "options", "message"),
    [
        ({"name": "f"}, {}, "a list"),
        ([{"name": "a b"}], {}, "#/0/name"),
        ([{"name": "f"}, {"name": "f"}], {}, "two tools"),
        ([{"type": "funtion", "function": {"name": "f"}}], {}, "#/0/type"),
        ([{"name": "f", "parameters": {"type": "string"}}], {}, "arguments are an object"),
        (TOOLS, {"tool_choice": "snow"}, "names none"),
        ([], {"tool_choice": "required"}, "names none"),
        (TOOLS, {"format": "xml"}, "unknown tool format"),
        (TOOLS, {"otherwise": Constraint.regex("a")}, "JSON Schema"),
    ],
)
def test_bad_definitions_are_refused(tools, options, message):
    with pytest.raises(ConstraintError, match=message):
        Constraint.tools(tools, **options)


def test_a_request_body_gives_the_same_value():
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": ANSWER}}
    body = {"tools": TOOLS, "parallel_tool_calls": False, "response_format": form}
    wanted = Constraint.tools(TOOLS, format="qwen", parallel_tool_calls=False, otherwise=ANSWER)
    assert pickle.loads(pickle.dumps(Constraint.from_request(body, tool_format="qwen"))) == wanted


@pytest.mark.parametrize("form", FORMATS[:2])
def test_1000_tools_work_on_a_real_vocabulary(auto, form):
    tools = [{"name": f"tool_{number}", "parameters": WEATHER} for number in range(1000)]
    text = written(form, ToolCall("tool_999", GOOD.arguments))
    assert auto.takes(auto.grammar(Constraint.tools(tools, format=form), max_tokens=200), text)
