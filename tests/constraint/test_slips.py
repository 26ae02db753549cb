"""Schemas that would enforce less than was meant."""

import json

import pytest

from structured_output import Constraint, ConstraintError

TEXT = {"type": "string"}
CITY = {"type": "object", "properties": {"city": TEXT, "at": {"properties": {"lat": {}}}}}


@pytest.mark.parametrize(
    "schema",
    [
        {"name": TEXT},
        {"title": TEXT, "description": TEXT},
        {"$schema": "http://json-schema.org/draft-07/schema#", "name": TEXT, "age": {"minimum": 0}},
        {"city": "string", "age": "int"},
        {"tags": ["string"]},
        {"mood": ["good", "bad"]},
        {"name": TEXT, "required": ["name"]},
        {"type": "object", "name": TEXT, "additionalProperties": False},
        {"person": {"name": TEXT}},
        {"type": "json_schema", "json_schema": {"name": "p", "schema": {"name": TEXT}}},
    ],
)
def test_properties_with_nothing_around_them_are_refused(schema):
    with pytest.raises(ConstraintError, match=r'(any JSON|checks none).*"properties": \{"'):
        Constraint.json_schema(schema)


@pytest.mark.parametrize(
    "schema", [{}, {"title": "string"}, {"$defs": {"a": TEXT}}, {"default": TEXT, "x-like": TEXT}]
)
def test_a_schema_may_still_allow_anything(schema, caplog):
    assert Constraint.json_schema(schema).explain("[1]") is None and not caplog.text


@pytest.mark.parametrize(
    ("part", "said"),
    [
        ({"requierd": ["a"]}, "was 'required' meant?"),
        ({"tpye": "string"}, "was 'type' meant?"),
        ({"type": "string", "maxlength": 3}, "was 'maxLength' meant?"),
        ({"type": "object", "city": TEXT}, "a property goes under 'properties'"),
    ],
)
def test_a_near_miss_is_logged_with_its_place(caplog, part, said):
    schema = {"properties": {"requierd": {"items": part}}}
    Constraint.json_schema(schema)
    Constraint.tools([{"name": "f", "parameters": schema}])
    assert [record.levelname for record in caplog.records] == ["WARNING"] * 2
    assert "#/0/parameters/properties/requierd/items: " in caplog.text and said in caplog.text


def in_a_tag(**options):
    content = {"type": "json_schema", "json_schema": CITY}
    begin = '<tool_call>\n{"name": "f", "arguments": '
    tag = {"type": "tag", "begin": begin, "content": content, "end": "}\n</tool_call>"}
    return Constraint.structural_tag({"format": tag}, **options)


TOOLS = [{"name": "f", "parameters": CITY}]


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: Constraint.tools(TOOLS, **options),
        lambda **options: Constraint.from_request(
            {"tools": TOOLS}, tool_format="hermes", **options
        ),
        in_a_tag,
    ],
)
def test_a_tool_takes_no_invented_arguments_unless_it_is_opened(make):
    def takes(constraint, arguments):
        call = json.dumps({"name": "f", "arguments": arguments})
        return constraint.explain(f"<tool_call>\n{call}\n</tool_call>") is None

    calls = [{"city": "Oslo", "at": {"lat": {"a": 1}}}, {"unit": "C"}, {"at": {"lon": 1}}]
    assert [takes(make(), arguments) for arguments in calls] == [True, False, False]
    assert [takes(make(closed=False), arguments) for arguments in calls] == [True] * 3
