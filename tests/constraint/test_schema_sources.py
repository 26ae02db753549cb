"""Schemas as people have them, requests, and `structured-output check`."""

import dataclasses
import io
import json
import typing

import pydantic
import pytest
from support import PERSON

from structured_output import Constraint, ConstraintError
from structured_output.cli import main

PLAIN = Constraint.json_schema(PERSON)
ARGUMENTS = Constraint.json_schema(PERSON, any_order=True, closed=True)
FUNCTION = {"name": "f", "description": "d", "parameters": PERSON}
TOOLS = [{"type": "function", "function": FUNCTION}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    schema = PERSON | {"title": "Zoë 好"}
    data = json.dumps(schema, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
    (tmp_path / "schema.json").write_bytes(data)
    for source in (tmp_path / "schema.json", data, io.BytesIO(data)):
        assert Constraint.json_schema(source) == Constraint.json_schema(schema)


def test_a_string_is_never_read_as_a_path():
    with pytest.raises(ConstraintError, match=r"pathlib\.Path"):
        Constraint.json_schema("examples/person.json")


class Model(pydantic.BaseModel):
    name: str
    kids: list["Model"] = []


class Typed(typing.TypedDict):
    name: str
    kids: typing.NotRequired[list["Typed"]]


@dataclasses.dataclass
class Data:
    name: str
    kids: list[Typed] | None = None


@pytest.mark.parametrize("kind", [Model, Typed, Data])
def test_python_types_get_closed_objects(auto, kind):
    constraint = Constraint.json_schema(kind)
    assert auto.passes(constraint, '{"name": "a", "kids": [{"name": "b"}]}')
    for bad in ('{"name": 1}', "{}", '{"name": "a", "x": 1}', '{"name": "a", "kids": [{}]}'):
        assert not auto.passes(constraint, bad)
    assert auto.passes(Constraint.json_schema(list[kind], closed=False), '[{"name": "a", "x": 1}]')


def test_a_model_that_allows_extras_stays_open(auto):
    class Open(pydantic.BaseModel, extra="allow"):
        counts: dict[str, int]

    assert auto.passes(Constraint.json_schema(Open), '{"counts": {"a": 1}, "x": 1}')


def test_a_type_with_no_schema_is_refused():
    with pytest.raises(ConstraintError, match="has no JSON Schema"):
        Constraint.json_schema(io.BytesIO)


@pytest.mark.parametrize(
    "wrapped",
    [
        {"type": "json_schema", "json_schema": {"name": "p", "strict": True, "schema": PERSON}},
        {"type": "json_schema", "name": "p", "schema": PERSON},
        {"response_format": {"type": "json_schema", "json_schema": {"schema": PERSON}}},
        {"name": "p", "schema": PERSON},
        {"name": "p", "input_schema": PERSON},
        {"name": "p", "schema": {"name": "p", "schema": PERSON}},
        FUNCTION,
        TOOLS[0],
    ],
)
def test_wrappers_are_removed(wrapped):
    assert Constraint.json_schema(wrapped) == PLAIN


@pytest.mark.parametrize(
    "wrapped",
    [
        {"type": "json_schema", "json_schema": {"name": "p", "Schema": PERSON}},
        {"type": "json_schema"},
        {"type": "text"},
        {"name": "p", "schema": None},
        {"schema": "{}"},
    ],
)
def test_an_empty_wrapper_never_means_any_json(wrapped):
    with pytest.raises(ConstraintError, match="no schema in it"):
        Constraint.json_schema(wrapped)


def test_a_function_without_parameters_takes_an_empty_object(auto):
    constraint = Constraint.json_schema({"type": "function", "function": {"name": "f"}})
    assert auto.passes(constraint, "{}") and not auto.passes(constraint, '{"a": 1}')


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ({"messages": [], "response_format": {"type": "text"}, "tools": TOOLS}, None),
        ({"response_format": {"type": "json_object"}}, Constraint.json_object()),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": PERSON}}}, PLAIN),
        ({"text": {"format": {"type": "json_schema", "name": "p", "schema": PERSON}}}, PLAIN),
        ({"structured_outputs": {"json": json.dumps(PERSON), "regex": None}}, PLAIN),
        ({"extra_body": {"structured_outputs": {"choice": ["a"]}}}, Constraint.choice(["a"])),
        ({"guided_json": None, "extra_body": {"guided_json": PERSON}}, PLAIN),
        ({"functions": [FUNCTION], "function_call": {"name": "f"}}, ARGUMENTS),
        ({"guided_regex": "a+"}, Constraint.regex("a+")),
        (
            {"structured_outputs": {"json": PERSON, "disable_any_whitespace": True}},
            Constraint.json_schema(PERSON, compact=True),
        ),
        (
            {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "f"}}},
            ARGUMENTS,
        ),
    ],
)
def test_from_request(body, wanted):
    assert Constraint.from_request(body) == Constraint.from_request(json.dumps(body)) == wanted


def test_each_required_tool_keeps_its_own_definitions(auto):
    def tool(name, kind):
        schema = {"properties": {"x": {"$ref": "#/$defs/x"}}, "$defs": {"x": {"type": kind}}}
        return {"type": "function", "function": {"name": name, "parameters": schema}}

    body = {"tools": [tool("f", "string"), tool("g", "integer")], "tool_choice": "required"}
    constraint = Constraint.from_request(body)
    assert auto.passes(constraint, '[{"name": "g", "parameters": {"x": 1}}]')
    assert not auto.passes(constraint, '[{"name": "f", "parameters": {"x": 1}}]')


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"guided_regex": "a", "response_format": {"type": "json_object"}}, "several constraints"),
        ({"structured_outputs": {"jsno": PERSON}}, "jsno"),
        ({"response_format": {"type": "yaml"}}, "'yaml'"),
        ({"tools": TOOLS, "tool_choice": {"function": {"name": "g"}}}, "none of the tools"),
        ([], "is an object"),
    ],
)
def test_a_bad_request_body_is_refused(body, message):
    with pytest.raises(ConstraintError, match=message):
        Constraint.from_request(body)


def test_check_says_how_each_keyword_is_enforced(capsys):
    tags = {"items": {"format": "colour"}, "uniqueItems": True, "maxItmes": 3, "minItems": 1}
    assert main(["check", json.dumps({"title": "T", "properties": {"tags": tags}})]) == 0
    report = dict(line.split(None, 1) for line in capsys.readouterr().out.splitlines())
    assert report["#/title"] == "annotation"
    assert report["#/properties/tags/minItems"] == "grammar"
    assert report["#/properties/tags/uniqueItems"] == "guard"
    assert report["#/properties/tags/maxItmes"].startswith("ignored")
    assert "'colour'" in report["#/properties/tags/items/format"]


def test_check_says_why_a_schema_is_refused(capsys):
    assert main(["check", json.dumps({"items": {"pattern": r"(a)\1"}})]) == 1
    assert capsys.readouterr().out.startswith("refused: #/items/pattern: a back-reference")
