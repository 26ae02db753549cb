"""Keys and items that can be used up: no output runs out of them, or out of its budget."""

import json
import random

import jsonschema
import pytest
from support import Driver, byte_tokenizer, run_at_random

from structured_output import Constraint, ConstraintError, ManagerConfig, StructuredOutputManager

INTEGER = {"type": "integer"}
UNIQUE = {"type": "array", "uniqueItems": True}
REPEATING = {"type": "array", "not": {"uniqueItems": True}}


def keyed(patterns, **more):
    return {"type": "object", "patternProperties": patterns, "additionalProperties": False, **more}


def follow(on, grammar, text):
    """Takes as much of `text` as the masks allow."""
    ids = []
    for token in on.encode(text):
        if token not in on.allowed(grammar):
            break
        assert grammar.accept([token])
        ids.append(token)
    return ids


NOT_ALL_INTEGERS = {"not": {"additionalProperties": INTEGER}}
CASES = [
    (
        keyed(
            {"^[ab]$": {"type": ["integer", "null"]}, "^[cd]$": {"const": 1}}, **NOT_ALL_INTEGERS
        ),
        '{"a":1,"b":1,"c":1,"d":1',
    ),
    (keyed({"^[ab]$": {}, "^x": INTEGER}, **NOT_ALL_INTEGERS), '{"a":1,"b":1,'),
    (keyed({"^a$": INTEGER, "^x": {"type": "string", "minLength": 30}}), '{"a":1,'),
    (keyed({"^a([b-z]{20})?$": INTEGER}, properties={"a": INTEGER}), '{"a":1,'),
    (
        keyed({"^[ab]$": INTEGER, "^x": UNIQUE | {"minItems": 3, "items": {"enum": [[1], [2]]}}}),
        '{"a":1,"b":1,',
    ),
    (UNIQUE | {"items": {"type": "string", "pattern": "^(a|[b-z]{60})$"}}, '["a",'),
    (UNIQUE | {"contains": INTEGER}, '[[":"],4'),
    (UNIQUE | {"items": INTEGER | {"minimum": 0, "maximum": 20}, "minItems": 3}, "[9,0,5"),
]


@pytest.mark.parametrize(("schema", "start"), CASES)
def test_an_output_that_takes_the_cheap_ones_still_ends_valid(drivers, awkward, schema, start):
    on, constraint = drivers(awkward, "auto"), Constraint.json_schema(schema, compact=True)
    for seed, budget in enumerate([*range(9, 52, 2), *[7, 8] * 30]):
        try:
            grammar = on.grammar(constraint, max_tokens=budget)
        except ConstraintError as error:
            assert "too small" in str(error) and budget < 12
            continue
        ids = follow(on, grammar, start if budget > 8 else "")
        grammar = grammar.fork()
        ids += run_at_random(on, grammar, random.Random(seed))
        assert not grammar.error and len(ids) <= budget, on.tokenizer.decode(ids)
        jsonschema.validate(json.loads(on.tokenizer.decode(ids[:-1])), schema)
    grammar = on.grammar(constraint)
    follow(on, grammar, start)
    assert on.allowed(grammar) and not grammar.error


def test_a_search_is_not_lost_among_the_digits_of_an_integer(auto):
    """Where the keys keep their order, they stay a list of unnamed ones."""
    assert auto.passes(Constraint.json_schema(CASES[0][0], ordered=True), '{"c": 1, "a": null}')


def test_the_last_item_can_be_the_repeat(auto):
    for most, text in [(2, "[1,1]"), (3, "[1,2,1]")]:
        constraint = Constraint.json_schema(REPEATING | {"items": INTEGER, "maxItems": most})
        assert auto.passes(constraint, text) and not auto.passes(constraint, text[:-2] + "3]")


def test_a_tiny_fraction_is_not_taken_for_an_integer(auto):
    assert not auto.passes(Constraint.json_schema(REPEATING), "[1,2.42e-322]")


def test_a_search_that_gives_up_says_so(auto):
    bits = {"type": "array", "items": {"type": "boolean"}, "minItems": 8, "maxItems": 8}
    with pytest.raises(ConstraintError, match="#: too complex"):
        auto.grammar(Constraint.json_schema(UNIQUE | {"items": bits, "minItems": 300}))
    assert auto.grammar(Constraint.json_schema(UNIQUE | {"items": INTEGER, "minItems": 50_000}))


def test_a_token_that_spans_two_keys_cannot_repeat_the_second():
    config = ManagerConfig(byte_tokenizer(['a":1,"b":']), synchronous=True)
    on = Driver(StructuredOutputManager(config))
    schema = {"properties": {"a": INTEGER}, "additionalProperties": {"type": "string"}}
    for start, is_allowed in [('{"b":"","', False), ('{"c":"","', True)]:
        grammar = on.grammar(Constraint.json_schema(schema))
        follow(on, grammar, start)
        assert (256 in on.allowed(grammar)) == is_allowed


@pytest.mark.parametrize("seed", range(3))
def test_a_long_key_keeps_the_ending_that_let_it_start(auto, seed):
    def some(pattern, value):
        return {"not": {"patternProperties": {pattern: {"not": value}}}}

    wanted = [some("^left", {"multipleOf": 7}), some("4444", {"not": {"multipleOf": 30}})]
    schema = keyed({"^...+s$": INTEGER | {"multipleOf": 10}}, allOf=wanted, maxProperties=2)
    grammar = auto.grammar(Constraint.json_schema(schema), max_tokens=90)
    ids = follow(auto, grammar, '{"' + "word " * 30)
    ids += run_at_random(auto, grammar, random.Random(seed))
    assert not grammar.error
    jsonschema.validate(json.loads(auto.tokenizer.decode(ids[:-1])), schema)
