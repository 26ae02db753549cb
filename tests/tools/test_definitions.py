"""Tool definitions as people write them."""

import gzip
import json
import random
import re

import pytest
from families import FAMILIES, labelled, tokenizer_for

from structured_output import Constraint, ConstraintError, ToolCall, ToolCallParser
from structured_output.cli import main

HERMES = FAMILIES["hermes"]
POINT = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}


def verdicts(on, tool, *all_arguments):
    grammar = on.grammar(Constraint.tools([{"name": "f", **tool}], tool_choice="f"))
    return [on.takes(grammar, HERMES.write([ToolCall("f", given)])) for given in all_arguments]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "Float"}, 1.5, "1.5"),
        ({"type": ["STRING", None]}, None, 1),
        ({"type": "str, optional"}, "a", 1),
        ({"type": "Optional[List[int]]"}, [1], ["a"]),
        ({"type": "int | None", "minimum": "2"}, 2, 1),
        ({"type": "Dict[str, bool]"}, {"a": True}, {"a": 1}),
        ({"type": "Tuple[int, str]"}, [1, "a"], [1]),
        ({"type": "set", "items": {"type": "int"}}, [1, 2], [1, 1]),
        ({"type": "Optional[int]", "enum": ["1", None]}, 1, "1"),
        ({"type": "string", "enum": [1, 2]}, "1", 1),
        ({"type": "bool", "enum": ["true"]}, True, False),
        ({"type": ["array", "null"], "enum": ["x"]}, ["x"], ["y"]),
        ({"type": "string[]"}, ["x"], [1]),
        ({"type": "number", "maximum": "1e3"}, 1000, 1001),
        ({"properties": {"x": {}}, "required": "x"}, {"x": 1}, {}),
        ({"$id": "p", "$ref": "#/$defs/A", "$defs": {"A": {"type": "int"}}}, 1, "1"),
        ({"type": "any", "enum": [1, "a"]}, "a", "b"),
        ("integer", 1, "1"),
        ('{"type": "int"}', 1, "1"),
        ({"type": "string", "const": None, "enum": None}, "a", None),
        ({"const": None}, None, "a"),
        ({"type": None, "anyOf": [{"type": "bool"}]}, True, 1),
        ({"type": "ARRAY", "min_items": 1, "uniqueItems": "true"}, [1], [1, 1]),
        ({"any_of": [{"type": "STRING", "max_length": "1"}]}, "a", "ab"),
        ({"type": "INTEGER", "enum": ["101", "201"]}, 101, "101"),
        ({"type": "array", "items": {"type": "string"}, "enum": ["a", "b"]}, ["b"], ["c"]),
        (
            {"type": "array", "items": {"properties": {"x": {}}}, "required": ["x"]},
            [{"x": 1}],
            [{}],
        ),
        ({"properties": {"x": {}, "required": ["x"]}}, {"x": 1}, {}),
        ({"properties": {"required": {"type": "bool", "required": True}}}, {"required": True}, {}),
        ({"type": "array", "items": {"properties": {"x": {"required": True}}}}, [{"x": 1}], [{}]),
        ({"enum": [{"type": "dict", "a": None}]}, {"type": "dict", "a": None}, {"type": "object"}),
    ],
)
def test_a_property_is_read_as_it_was_meant(auto, schema, good, bad):
    tool = {"parameters": {"type": "dict", "properties": {"p": schema}}}
    assert verdicts(auto, tool, {"p": good}, {"p": bad}) == [True, False]


@pytest.mark.parametrize(
    "tool",
    [
        {"parameters": {"properties": POINT["properties"]}, "required": ["x"]},
        {"parameters": {"x": {"type": "int", "required": True}}},
        {"parameters": {"type": "object", "x": "int", "y": {"enum": [1]}, "required": ["x"]}},
        {"parameters": {"name": "point", "schema": POINT}},
        {"function": {"name": "f"}, "parameters": POINT, "type": "Function"},
        {"toolSpec": {"name": "f", "inputSchema": {"json": POINT}}},
        {"arguments": POINT},
        {"properties": POINT["properties"], "required": ["x"]},
        {"parameters": {"properties": {"$defs": {"P": POINT}}, "$ref": "#/$defs/P"}},
        {"parameters": None, "parameters_json_schema": POINT},
        {"input_schema": json.dumps(POINT), "type": "custom"},
        {"parameters": {"$ref": "#/definitions/P", "$defs": {"P": POINT}}},
        {"parameters": '{"$ref": "#/$defs/P"}', "$defs": {"P": POINT | {"type": "OBJECT"}}},
        {"parameters": {"ref": "#/defs/P", "defs": {"P": POINT}}},
    ],
)
def test_a_schema_is_found_wherever_it_was_put(auto, tool):
    assert verdicts(auto, tool, {"x": 1}, {"x": "1"}, {}) == [True, False, False]


def with_property(schema, **more):
    return {"parameters": {"properties": {"p": schema}, **more}}


@pytest.mark.parametrize(
    ("tool", "place"),
    [
        (with_property({"type": "datetime"}), "/parameters/properties/p/type"),
        (with_property({"type": None}), "/parameters/properties/p/type"),
        (with_property({"const": None, "enum": None}), "/parameters/properties/p/const"),
        (with_property({"maxLength": "five"}), "/parameters/properties/p/maxLength"),
        (with_property({"required": False}, required=["p"]), "/parameters/properties/p/required"),
        ({"type": "tool", "inputSchema": POINT}, "/type"),
        (with_property("the city"), "/parameters/properties/p"),
        (with_property({}, required=["p"]) | {"required": ["q"]}, "/required"),
        ({"parameters": POINT, "input_schema": {"type": "object"}}, ""),
        (
            with_property(
                {"$ref": "#/$defs/A", "$defs": {"A": POINT}, "items": {"$defs": {"A": {}}}}
            ),
            "/parameters/properties/p/$ref",
        ),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_place(auto, tool, place):
    with pytest.raises(ConstraintError, match=f"^#/0{re.escape(place)}: "):
        verdicts(auto, tool)


def test_the_callers_definition_is_left_as_it_was():
    tools = [{"name": "f", **with_property({"type": "int", "required": True}, type="dict")}]
    before = json.dumps(tools)
    Constraint.tools(tools)
    assert json.dumps(tools) == before


def custom(syntax, definition):
    grammar = {"type": "grammar", "grammar": {"syntax": syntax, "definition": definition}}
    return {"type": "custom", "custom": {"name": "shelf", "format": grammar}}


@pytest.mark.parametrize("name", ["hermes", "qwen3-coder", "pythonic"])
@pytest.mark.parametrize(
    "tool", [custom("regex", '[A-Z]+\n"[0-9]'), custom("lark", 'start: /[A-Z]+/ "\\n\\"" /[0-9]/')]
)
def test_a_custom_tools_grammar_holds_inside_a_call(drivers, name, tool):
    family = FAMILIES[name]
    on = drivers(tokenizer_for(family.tokens), "auto")
    constraint = Constraint.tools([{"googleSearch": {}}, tool, {"name": "f"}], format=family.format)
    calls = [ToolCall("shelf", {"input": 'AB\n"1'}), ToolCall("f", {})]
    assert on.passes(constraint, family.write(calls))
    assert ToolCallParser(constraint).parse(family.write(calls)).calls == calls
    assert not on.passes(constraint, family.write([ToolCall("shelf", {"input": "AB1"})]))


def test_a_grammar_that_a_call_cannot_hold_stops_no_function(auto, caplog):
    tool = custom("lark", 'start: "(" start ")" | "x"')
    grammar = auto.grammar(Constraint.tools([tool, {"name": "f"}]))
    assert auto.takes(grammar, HERMES.write([ToolCall("f", {})]))
    assert not auto.takes(grammar, HERMES.write([ToolCall("shelf", {"input": "("})]))
    assert "'shelf' cannot be called" in caplog.text
    with pytest.raises(ConstraintError, match=r"^#/0/custom/format: a recursive grammar"):
        auto.grammar(Constraint.tools([tool]))


@pytest.mark.parametrize("name", ["hermes", "qwen3-coder", "deepseek-v4", "pythonic"])
def test_the_tools_of_bfcl_take_their_calls_and_no_wrong_type(drivers, data, name):
    family, rng, missed = FAMILIES[name], random.Random(0), []
    on = drivers(tokenizer_for(family.tokens), "auto")
    with gzip.open(data / "tool_calls.jsonl.gz") as lines:
        tasks = list(map(json.loads, lines))
    for task in tasks:
        grammar = on.grammar(Constraint.tools(task["tools"], format=family.format))
        ((function, options),) = task["answer"].items()
        arguments = labelled(options)
        orders = [dict(rng.sample(list(arguments.items()), len(arguments))) for _ in range(3)]
        if not all(on.takes(grammar, family.write([ToolCall(function, o)])) for o in orders):
            missed.append(task["id"])
        (tool,) = (tool for tool in task["tools"] if tool["name"] == function)
        for key, schema in tool["parameters"]["properties"].items():
            wrong = 7 if schema["type"] == "string" else "seven"
            # In this style, 7 is a string too.
            if schema["type"] != "any" and (name != "qwen3-coder" or wrong != 7):
                call = ToolCall(function, arguments | {key: wrong})
                assert not on.takes(grammar, family.write([call])), (task["id"], key)
    assert len(missed) <= 0.03 * len(tasks), missed


def test_check_lists_each_reading(capsys):
    schema = {"type": "dict", "properties": {"n": {"type": "int", "required": True, "enum": None}}}
    tools = [{"type": "web_search"}, {"name": "f", "parameters": schema}]
    assert main(["check", json.dumps({"tools": tools}), "--tool-format", "glm47"]) == 0
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert [row for row in rows if "read as" in row or "left out" in row] == [
        "#/0 left out: a hosted tool has no schema",
        "#/1/parameters/properties/n/enum read as not set",
        "#/1/parameters/properties/n/required read as a required property",
        "#/1/parameters/properties/n/type read as integer",
        "#/1/parameters/type read as object",
    ]
    assert main(["check", json.dumps({"name": "f", **with_property({"type": "date"})})]) == 1
    assert capsys.readouterr().out.startswith("refused: #/0/parameters/properties/p/type: ")
