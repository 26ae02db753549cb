"""`Constraint.parse` and `Constraint.to_request`."""

import gzip
import json
from enum import Enum

import jsonschema
import pytest
from openai.types.chat import ChatCompletionMessage
from pydantic import BaseModel, Field
from stand_in import call
from support import ONLY_PROPERTIES, PERSON

from structured_output import Constraint, ConstraintError, StructuredOutputError, ToolCall


class Mood(Enum):
    GOOD = "good"
    BAD = "bad"


class Ticket(BaseModel):
    code: str = Field(pattern="^[A-Z]{2}$")
    mood: Mood


def schema_in(fields):
    return fields["response_format"]["json_schema"]["schema"]


def test_parse_gives_the_python_value():
    assert Constraint.json_schema(Ticket).parse('{"mood": "bad", "code": "AB"}').mood is Mood.BAD
    assert [*map(Constraint.choice(Mood).parse, ["good", '{"value": "bad"}'])] == [*Mood]
    assert Constraint.regex(".+").parse('{"value": "a"}') == "a"
    assert Constraint.regex(r"\{.*").parse('{"value": "a"}') == '{"value": "a"}'
    assert Constraint.grammar('root ::= "(" root ")" | "a"').parse("((a))") == "((a))"
    for text in ('{"mood": "bad", "code": "ab"}', "{}", "", None, 3):
        with pytest.raises(ValueError) as caught:
            Constraint.json_schema(Ticket).parse(text)
        assert isinstance(caught.value, StructuredOutputError)


def test_parse_takes_calls_as_text_or_as_a_message():
    tools = Constraint.tools([Ticket], format="pythonic", otherwise=PERSON)
    wanted = (ToolCall("Ticket", Ticket(code="AB", mood=Mood.GOOD)),)
    given = call("Ticket", '{"mood": "good", "code": "AB"}')
    assert tools.parse(ChatCompletionMessage(role="assistant", tool_calls=[given])) == wanted
    assert tools.parse('[Ticket(code="AB", mood="good")]') == wanted
    assert tools.parse({"content": '{"age": 1, "name": "A"}'}) == {"name": "A", "age": 1}


def test_parse_agrees_with_the_labels_of_real_schemas(data):
    compared, wrong = 0, []
    for record in map(
        json.loads, gzip.decompress((data / "schemas.jsonl.gz").read_bytes()).splitlines()[::7]
    ):
        try:
            constraint = Constraint.json_schema(record["schema"])
            for test in record["tests"] if record["id"] not in ONLY_PROPERTIES else ():
                try:
                    is_taken = (
                        constraint.parse(json.dumps(test["data"], sort_keys=True)) == test["data"]
                    )
                except ConstraintError:
                    raise
                except ValueError:
                    is_taken = False
                compared += 1
                wrong += [(record["id"], is_taken)] * (is_taken != test["valid"])
        except ConstraintError:
            continue
    assert compared > 1000 and not any(is_taken for _, is_taken in wrong) and len(wrong) < 5, wrong


@pytest.mark.parametrize("server", ["vllm", "sglang", "llama.cpp"])
def test_a_servers_own_fields_say_the_same(small, server):
    texts = ['say "hi"\n', "a\\b é"]
    for constraint in (
        Constraint.choice(texts),
        Constraint.regex(r'say "\w+"\n|a\\b é'),
        Constraint.grammar(r'root ::= "say \"hi\"\n" | "a\\b é"'),
    ):
        read = Constraint.from_request(constraint.to_request(server))
        assert all(small.passes(read, text) for text in texts) and not small.passes(read, "say")


def test_the_default_fields_are_openais_and_strict_only_where_it_would_take_them():
    fields = Constraint.json_schema(Ticket).to_request()
    assert schema_in(fields)["additionalProperties"] is False and "x-" not in json.dumps(fields)
    assert not jsonschema.Draft202012Validator(schema_in(fields)).is_valid(
        {"code": "a", "mood": "bad"}
    )
    assert Constraint.choice(Mood).to_request()["response_format"]["json_schema"]["strict"]
    optional = Constraint.json_schema({"type": "object", "properties": {"a": {"type": "null"}}})
    assert "strict" not in optional.to_request()["response_format"]["json_schema"]
    forced = Constraint.tools([Ticket, {"name": "other"}], tool_choice="other").to_request()
    assert [t["function"]["name"] for t in forced["tools"]] == [
        forced["tool_choice"]["function"]["name"]
    ]
    with pytest.raises(StructuredOutputError, match="no field for a grammar"):
        Constraint.grammar('root ::= "a"').to_request()


def test_closing_a_schema_for_a_server_never_rejects_what_we_take():
    parts = [{"properties": {name: {"type": "integer"}}} for name in "ab"]
    for schema in ({"allOf": parts}, parts[0] | {"anyOf": parts[1:]}, {"anyOf": parts}):
        constraint = Constraint.json_schema(schema, closed=True)
        value = {"a": 1} if schema == {"anyOf": parts} else {"a": 1, "b": 2}
        assert constraint.parse(json.dumps(value)) == value
        jsonschema.validate(value, schema_in(constraint.to_request()))


def test_other_documents_travel_inside_the_schema():
    others = {"urn:example:age": {"type": "integer"}}
    constraint = Constraint.json_schema({"items": {"$ref": "urn:example:age"}}, documents=others)
    sent = Constraint.from_request(constraint.to_request())
    assert sent.explain("[1]") is None and sent.explain('["a"]')
