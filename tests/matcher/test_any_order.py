"""With `any_order`, and in the arguments of tools, keys come in any order."""

import itertools
import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel
from schema_strategies import SCHEMAS, VALUES

from structured_output import Constraint, ConstraintError

INTEGER = {"type": "integer"}
ABC = {"type": "object", "properties": dict.fromkeys("abc", INTEGER), "required": ["a", "c"]}
MANY = {"type": "object", "properties": {f"p{number}": INTEGER for number in range(100)}}


def texts_of(keys):
    return (json.dumps(dict.fromkeys(order, 1)) for order in itertools.permutations(keys))


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"additionalProperties": False},
        {"minProperties": 3},
        {"maxProperties": 3},
        {"propertyNames": {"enum": ["a", "b", "c", "x"]}},
        {"dependentRequired": {"b": ["x"]}},
        {"not": {"additionalProperties": False, "properties": ABC["properties"]}},
    ],
    ids=json.dumps,
)
def test_every_order_of_every_set_of_keys_gets_the_validators_verdict(small, more):
    judge = jsonschema.Draft202012Validator(ABC | more)
    grammar = small.grammar(Constraint.json_schema(ABC | more, any_order=True))
    for size in range(5):
        for text in itertools.chain(*map(texts_of, itertools.combinations("abcxy", size))):
            assert small.takes(grammar, text) == judge.is_valid(json.loads(text)), text
    assert not small.takes(grammar, '{"c": 1, "a": 1, "c": 1}')


@settings(max_examples=200)
@given(SCHEMAS, st.lists(VALUES, min_size=8, max_size=8))
def test_random_schemas_allow_all_their_instances(drivers, awkward, schema, values):
    on, judge = drivers(awkward, "auto"), jsonschema.Draft202012Validator(schema)
    future = on.manager.grammar_init(Constraint.json_schema(schema, any_order=True))
    for value, is_sorted in itertools.product(values, (False, True)):
        text = json.dumps(value, ensure_ascii=False, sort_keys=is_sorted)
        assert (not future.exception() and on.takes(future.result(), text)) == judge.is_valid(value)


@pytest.mark.parametrize("more", [{}, {"minProperties": 2}, {"maxProperties": 3}])
def test_optional_keys_float_in_large_and_counted_objects_too(small, more):
    grammar = small.grammar(Constraint.json_schema(MANY | more))
    assert all(small.takes(grammar, text) for text in texts_of(["p0", "p50", "p99"]))
    assert not small.takes(grammar, '{"p99": 1, "p0": 1, "p99": 1}')


def test_the_optional_fields_of_a_python_type_keep_their_order_only_when_asked(auto):
    class Pair(BaseModel):
        a: int
        c: int = 0

    assert auto.passes(Constraint.json_schema(Pair), '{"c": 1, "a": 1}')
    assert not auto.passes(Constraint.json_schema(Pair, ordered=True), '{"c": 1, "a": 1}')
    with pytest.raises(ConstraintError, match="contradict"):
        Constraint.json_schema(Pair, ordered=True, any_order=True)


def test_arguments_come_in_any_order_but_after_their_tools_name(small):
    tools, arguments = [{"name": "f", "parameters": ABC}], '{"c": 1, "a": 1}'
    call, backwards = (
        f'{{"name": "f", "parameters": {arguments}}}',
        f'{{"parameters": {arguments}, "name": "f"}}',
    )
    llama = Constraint.tools(tools, format="llama3_json")
    assert small.passes(llama, call) and not small.passes(llama, backwards)
    hermes = f'<tool_call>\n{{"name": "f", "arguments": {arguments}}}\n</tool_call>'
    assert small.passes(Constraint.tools(tools), hermes)
    listed = Constraint.from_request({"tools": tools, "tool_choice": "required"})
    assert small.passes(listed, f"[{call}]") and not small.passes(listed, f"[{backwards}]")
