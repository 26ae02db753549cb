"""A field of a request that constrains the output is enforced or refused."""

import json

import pytest
from families import FAMILIES

from structured_output import Constraint, ConstraintError, ToolCall

X = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}
UPPER = {"type": "OBJECT", "properties": {"x": {"type": "INTEGER"}}, "required": ["x"]}
SCHEMA, DIGITS, YES = Constraint.json_schema(X), Constraint.regex("[0-9]+"), 'root ::= "yes"'
FUNCTIONS = [{"name": "f", "parameters": X}, {"name": "g", "parameters": X}]
GEMINI_TOOLS = [{"googleSearch": {}}, {"functionDeclarations": FUNCTIONS}]


def gemini(**config):
    return {"contents": [], "generationConfig": config}


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ({"output_format": {"type": "json_schema", "schema": X}}, SCHEMA),
        ({"output_config": {"effort": "low"}}, None),
        ({"text": "Hi", "sampling_params": {"json_schema": json.dumps(X)}}, SCHEMA),
        ({"sampling_params": [{"regex": "[0-9]+", "top_k": k} for k in (1, 2)]}, DIGITS),
        ({"sampling_params": {"ebnf": YES, "regex": None}}, Constraint.grammar(YES)),
        ({"extra_body": {"regex": "[0-9]+"}}, DIGITS),
        ({"prompt": "Hi", "grammar": "", "json_schema": X}, SCHEMA),
        ({"response_format": {"type": "json_object", "schema": X}}, SCHEMA),
        ({"format": "json"}, Constraint.json_object()),
        ({"format": ""}, None),
        ({"format": "text", "regex": "[0-9]+"}, DIGITS),
        ({"structured_outputs": {"json": None}, "guided_decoding": {"regex": "[0-9]+"}}, DIGITS),
        ({"structured_outputs": {}, "extra_body": {"structured_outputs": {"json": X}}}, SCHEMA),
        ({"sampling_params": [{"structured_outputs": {"regex": "[0-9]+"}}]}, DIGITS),
        (gemini(_responseJsonSchema=X), SCHEMA),
        ({"inputs": "Hi", "parameters": {"grammar": {"type": "json", "value": X}}}, SCHEMA),
        ({"inputs": "Hi", "parameters": {"grammar": {"type": "regex", "value": "[0-9]+"}}}, DIGITS),
        ({"response_format": {"type": "json_object", "value": X}}, SCHEMA),
        ({"response_format": {"type": "json_schema", "value": {"name": "a", "schema": X}}}, SCHEMA),
        (gemini(responseMimeType="application/json", responseJsonSchema=X), SCHEMA),
        (gemini(responseMimeType="application/json"), Constraint.json_schema({})),
        (gemini(responseMimeType="text/plain", temperature=1), None),
        (
            gemini(
                responseMimeType="text/x.enum", responseSchema={"type": "STRING", "enum": ["a"]}
            ),
            Constraint.choice(["a"]),
        ),
        ({"tools": GEMINI_TOOLS}, None),
    ],
)
def test_each_apis_field_is_read(body, wanted):
    assert Constraint.from_request(body) == wanted


@pytest.mark.parametrize("holder", ["generation_config", "config"])
def test_geminis_sdk_spells_its_fields_in_snake_case(auto, holder):
    constraint = Constraint.from_request({holder: {"response_schema": UPPER}})
    assert auto.passes(constraint, '{"x": 1}') and not auto.passes(constraint, '{"x": "1"}')


def test_geminis_property_ordering_is_kept(auto):
    schema = {"properties": {"a": {}, "b": {}}, "propertyOrdering": ["b", "a"]}
    constraint = Constraint.from_request(gemini(responseSchema=schema))
    assert auto.passes(constraint, '{"b":1,"a":1}') and not auto.passes(constraint, '{"a":1,"b":1}')


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"grammar": YES, "grammar_lazy": True}, "grammar_lazy is not supported"),
        ({"guided_json": X, "guided_whitespace_pattern": " ?"}, "guided_whitespace_pattern"),
        ({"grammar": YES, "json_schema": X}, "several constraints"),
        ({"regex": "a", "sampling_params": {"regex": "b"}}, "both regex and"),
        ({"sampling_params": [{"regex": "a"}, {}]}, "differ in constraint"),
        ({"format": "yaml"}, "format is 'yaml'"),
        ({"parameters": {"grammar": {"type": "gbnf", "value": YES}}}, "grammar.type is 'gbnf'"),
        (gemini(responseMimeType="application/xml"), "responseMimeType"),
        (gemini(responseMimeType="text/x.enum"), "with an 'enum'"),
        ({"tools": FUNCTIONS, "tool_choice": "f", "regex": "a"}, "tools to call and also regex"),
        ({"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}, "names none"),
        ({"toolConfig": {"functionCallingConfig": {"mode": "SOME"}}}, "use AUTO, ANY or NONE"),
    ],
)
def test_what_cannot_be_enforced_is_refused(body, message):
    with pytest.raises(ConstraintError, match=message):
        Constraint.from_request(body)


def calling(**config):
    return {"tools": GEMINI_TOOLS, "toolConfig": {"functionCallingConfig": config}}


def choosing(**choice):
    return {"tools": FUNCTIONS, "tool_choice": choice}


@pytest.mark.parametrize(
    ("body", "allowed"),
    [
        (choosing(type="auto"), {"", "f", "g", "fg"}),
        (choosing(type="auto", disable_parallel_tool_use=True), {"", "f", "g"}),
        (choosing(type="any", disable_parallel_tool_use=True), {"f", "g"}),
        (choosing(type="tool", name="g"), {"g"}),
        (choosing(type="none"), {""}),
        (calling(mode="AUTO"), {"", "f", "g", "fg"}),
        (calling(mode="ANY"), {"f", "g", "fg"}),
        (calling(mode="ANY", allowedFunctionNames=["f"]), {"f"}),
        (calling(mode="NONE"), {""}),
        (
            choosing(type="allowed_tools", mode="required", tools=[{"type": "mcp"}, {"name": "g"}]),
            {"g"},
        ),
    ],
)
def test_each_apis_tool_choice_is_read(auto, body, allowed):
    grammar = auto.grammar(Constraint.from_request(body, tool_format="hermes"))
    texts = {
        names: FAMILIES["hermes"].write([ToolCall(name, {"x": 1}) for name in names]) or "Hello."
        for names in ("", "f", "g", "fg")
    }
    assert {names for names, text in texts.items() if auto.takes(grammar, text)} == allowed


def test_in_a_list_of_calls_only_the_strict_tools_stay_closed(auto):
    tools = [FUNCTIONS[0] | {"strict": True}, FUNCTIONS[1]]
    body = {"tools": tools, "tool_choice": "required"}
    assert Constraint.from_request(body).explain('[{"name": "g", "parameters": {"x": 1, "y": 2}}]')
    grammar = auto.grammar(Constraint.from_request(body, closed=False))
    for name, arguments, is_valid in [
        ("f", {"x": 1}, True),
        ("f", {"x": 1, "y": 2}, False),
        ("g", {"x": 1, "y": 2}, True),
    ]:
        assert (
            auto.takes(grammar, json.dumps([{"name": name, "parameters": arguments}])) == is_valid
        )


def test_a_forced_custom_tool_may_have_a_recursive_grammar(auto):
    form = {"type": "grammar", "syntax": "lark", "definition": 'start: "(" start ")" | "x"'}
    tool = {"type": "custom", "name": "nest"}
    constraint = Constraint.from_request({"tools": [tool | {"format": form}], "tool_choice": tool})
    assert auto.passes(constraint, "((x))") and not auto.passes(constraint, "((x)")


def _tool(name, kind="string"):
    schema = {"type": "object", "properties": {"x": {"type": kind}}}
    return {"type": "function", "name": name, "parameters": schema}


def _change(kind, **tool):
    return {"role": "system", "content": [{"type": kind, "tool": tool}]}


_GONE = _change("tool_removal", type="tool_reference", name="a")
_NUMBER = {"type": "integer"}


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ({"input": [{"type": "additional_tools", "tools": [_tool("c")]}]}, "abc"),
        ({"input": [{"type": "tool_search_output", "tools": [_tool("c"), _tool("a")]}]}, "abc"),
        ({"input": [{"type": "mcp_list_tools", "tools": [_tool("c")]}]}, "ab"),
        ({"messages": [{"role": "system", "tools": [{"function": _tool("c")}]}]}, "abc"),
        ({"messages": [_GONE]}, "b"),
        ({"messages": [_GONE, _change("tool_addition", type="tool_reference", name="a")]}, "ba"),
        (
            {"messages": [_change("tool_addition", type="tool_definition", definition=_tool("c"))]},
            "abc",
        ),
        (
            {"messages": [{"content": [{"type": "compaction", "tool_changes": _GONE["content"]}]}]},
            "b",
        ),
        ({"generation_config": {"tool_choice": {"allowed_tools": {"tools": ["b"]}}}}, "b"),
        ({"generation_config": {"tool_choice": "none"}}, ""),
    ],
)
def test_the_tools_are_those_that_the_conversation_leaves(body, left):
    constraint = Constraint.from_request(
        {"tools": [_tool("a"), _tool("b")], **body}, tool_format="hermes"
    )
    assert "".join(tool["name"] for tool in constraint.spec.tools) == left


def test_tools_may_come_from_the_conversation_alone():
    body = {"input": [{"type": "additional_tools", "tools": [_tool("c", "integer")]}]}
    forced = Constraint.from_request(body | {"generation_config": {"tool_choice": "any"}})
    assert forced.explain('[{"name": "c", "parameters": {"x": 1}}]') is None
    assert forced.explain('[{"name": "c", "parameters": {"x": "1"}}]')


@pytest.mark.parametrize(
    "body",
    [
        {"response_format": {"type": "text", "mime_type": "application/json", "schema": _NUMBER}},
        {"response_format": [{"type": "text", "schema_": _NUMBER}]},
        {"response_format": _NUMBER, "response_mime_type": "application/json"},
    ],
)
def test_the_format_of_geminis_interactions_is_read(body):
    assert Constraint.from_request(body) == Constraint.json_schema(_NUMBER)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            {"response_format": {"type": "text", "mime_type": "text/plain", "schema": {}}},
            "mime_type",
        ),
        ({"response_format": {"type": "text", "mime_type": "text/csv"}}, "text/csv"),
        ({"response_format": {"type": "text", "json_schema": {}}}, "use json_schema"),
        ({"text": {"format": {"type": "text", "schema": {}}}}, "use json_schema"),
        ({"response_format": [{"type": "text"}, {"type": "image"}]}, "should be an object"),
        ({"generation_config": {"tool_choice": "sometimes"}}, "generation_config.tool_choice"),
        ({"messages": [_GONE]}, r"messages\[0\]: no tool is named 'a'"),
        ({"messages": [_change("tool_removal", type="other")]}, "needs a tool_reference"),
        ({"messages": [{"role": "system", "tools": "a"}]}, "should be a list of objects"),
    ],
)
def test_what_cannot_be_followed_is_refused(body, cause):
    with pytest.raises(ConstraintError, match=cause):
        Constraint.from_request(body, tool_format="hermes")
