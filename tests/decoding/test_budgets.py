"""With `max_tokens`, an output ends valid and in time, whatever is sampled."""

import gzip
import json
import random
import re

import jsonschema
import pytest
from hypothesis import given, settings
from schema_strategies import SCHEMAS
from support import PERSON, needed, run_at_random

from structured_output import Constraint, ConstraintError

TREE = {
    "type": "object",
    "properties": {"v": {"type": "integer"}, "kids": {"type": "array", "items": {"$ref": "#"}}},
    "required": ["v", "kids"],
    "additionalProperties": False,
}
HARD = {
    "required": PERSON,
    "any": {},
    "recursion": TREE,
    "minItems": {"type": "array", "items": PERSON, "minItems": 3},
    "minLength": {"type": "string", "minLength": 70},
    "pattern": {"type": "string", "pattern": r"^[a-zé]+@[好-妃]{2}\.\d{5}\n$", "maxLength": 30},
    "format": {"type": "array", "items": {"type": "string", "format": "date-time"}, "minItems": 1},
    "unique strings": {
        "type": "array",
        "items": {"type": "string"},
        "minItems": 6,
        "uniqueItems": True,
    },
    "unique numbers": {
        "type": "array",
        "items": {"type": "integer"},
        "minItems": 24,
        "uniqueItems": True,
    },
    "unique words": {
        "type": "array",
        "items": {"enum": ["a", "b", "a long one"]},
        "minItems": 3,
        "uniqueItems": True,
    },
    "unique objects": {"type": "array", "items": TREE, "minItems": 2, "uniqueItems": True},
    "minProperties": {"type": "object", "minProperties": 4, "additionalProperties": {"const": 1}},
    "contains": {"type": "array", "contains": PERSON, "minContains": 2},
    "multipleOf": {"type": "integer", "multipleOf": 9973, "minimum": 1},
    "branches": {"anyOf": [{"type": "null"}, PERSON, {"type": "array", "minItems": 30}]},
}


@pytest.mark.parametrize("name", HARD)
def test_a_random_sampler_ends_valid_within_any_budget_that_is_taken(auto, name):
    constraint = Constraint.json_schema(HARD[name])
    least = needed(auto, constraint)
    for budget in (least, least + 1, least + 3, least + 10, least + 30):
        grammar = auto.grammar(constraint, max_tokens=budget)
        ids = run_at_random(auto, grammar, random.Random(budget))
        assert grammar.error is None and len(ids) <= budget
        jsonschema.validate(json.loads(auto.tokenizer.decode(ids[:-1])), HARD[name])


@settings(max_examples=150)
@given(SCHEMAS)
def test_random_schemas_close_in_time(small, schema):
    constraint = Constraint.json_schema(schema)
    if small.manager.grammar_init(constraint).exception():
        return
    least = needed(small, constraint)
    for budget in (least, least + 4, least + 15):
        grammar = small.grammar(constraint, max_tokens=budget)
        ids = run_at_random(small, grammar, random.Random(budget))
        assert grammar.error is None and len(ids) <= budget, small.tokenizer.decode(ids)
        jsonschema.validate(json.loads(small.tokenizer.decode(ids[:-1])), schema)


def test_real_schemas_close_within_their_shortest_instance_and_24_tokens(auto, data):
    with gzip.open(data / "schemas.jsonl.gz") as lines:
        records = list(map(json.loads, list(lines)[7::70]))
    for record in records:
        texts = [json.dumps(t["data"], ensure_ascii=False) for t in record["tests"] if t["valid"]]
        if texts:
            budget = min(len(auto.encode(text)) for text in texts) + 24
            grammar = auto.grammar(Constraint.json_schema(record["schema"]), max_tokens=budget)
            ids = run_at_random(auto, grammar, random.Random(0))
            assert grammar.error is None and len(ids) <= budget, record["id"]
            jsonschema.validate(json.loads(auto.tokenizer.decode(ids[:-1])), record["schema"])


@pytest.mark.parametrize(
    "pattern", [r"\d{4}-\d\d", r"(\w+ ){3,}end", r"(?s).*好!", r"(?!.*ab)[ab]{9,}c"]
)
def test_a_regex_closes_in_time(driver, pattern):
    constraint = Constraint.regex(pattern)
    for budget in (least := needed(driver, constraint), least + 5):
        ids = run_at_random(driver, driver.grammar(constraint, max_tokens=budget), random.Random(1))
        assert len(ids) <= budget and re.fullmatch(pattern, driver.tokenizer.decode(ids[:-1]))


def test_sentencepiece_closes_in_time(drivers, sentencepiece):
    on, constraint = drivers(sentencepiece, "auto"), Constraint.json_schema(HARD["pattern"])
    for budget in (least := needed(on, constraint), least + 9):
        grammar = on.grammar(constraint, max_tokens=budget)
        assert len(run_at_random(on, grammar, random.Random(0))) <= budget and not grammar.error


@pytest.mark.parametrize(
    ("constraint", "shortest"),
    [
        (Constraint.json_schema(PERSON), '{"name":"","age":0}'),
        (Constraint.choice(["x1y2z3", "understanding"]), "understanding"),
        (Constraint.regex(r"\d{5}"), "12345"),
        (Constraint.regex(".{200}"), " " * 200),
        (Constraint.grammar('root ::= "hello" " world"+'), "hello world"),
    ],
    ids=repr,
)
def test_too_small_a_budget_is_refused_with_the_number_that_is_needed(auto, constraint, shortest):
    least = needed(auto, constraint)
    assert 1 < least <= len(auto.encode(shortest)) + 1
    with pytest.raises(ConstraintError, match=f"max_tokens={least - 1} .* needs {least} tokens"):
        auto.grammar(constraint, max_tokens=least - 1)
    assert auto.takes(auto.grammar(constraint, max_tokens=len(auto.encode(shortest)) + 1), shortest)


def test_a_mask_loses_only_the_tokens_that_leave_no_room(auto):
    schema = {"type": "array", "items": {"type": "string"}}
    constraint, opening = Constraint.json_schema(schema), auto.encode('["once')
    free, tight = auto.grammar(constraint), auto.grammar(constraint, max_tokens=len(opening) + 12)
    assert free.accept(opening) and tight.accept(opening)
    for _ in range(7):
        assert auto.allowed(free) == auto.allowed(tight) and not tight.budget_forced
        assert free.accept(auto.encode(" more")) and tight.accept(auto.encode(" more"))
    assert tight.accept(auto.encode(" and so on"))
    assert auto.allowed(tight) < auto.allowed(free)
    assert all('"]' in auto.tokenizer.decode([token]) for token in auto.allowed(tight))
    assert tight.accept([*auto.encode('"]'), auto.stop]) and tight.budget_forced
    tight.rollback(5)
    assert not tight.budget_forced


def test_many_distinct_items_are_counted_and_left_to_the_model(auto):
    constraint = Constraint.json_schema(HARD["unique numbers"] | {"minItems": 200})
    assert 400 < needed(auto, constraint) < 800
    grammar = auto.grammar(constraint, max_tokens=1000)
    assert grammar.accept(auto.encode("[77,3,5")) and not grammar.budget_forced


@pytest.mark.parametrize(
    ("kind", "start", "repeat"),
    [
        ("boolean", '[{"a": true}, {"a":', "true"),
        ("boolean", '[{"a": true}, {"a": false}', ","),
        ("string", '[{"a": "x y"}, {"a": "x y', '"'),
        ("integer", '[{"a": 1}, {"a": 1', " "),
    ],
)
def test_a_budget_keeps_clear_of_a_repeat_that_could_not_close(auto, kind, start, repeat):
    item = {"type": "object", "properties": {"a": {"type": kind}}, "required": ["a"]}
    schema = {"type": "array", "items": item, "uniqueItems": True}
    grammar = auto.grammar(Constraint.json_schema(schema, closed=True), max_tokens=4000)
    assert grammar.accept(auto.encode(start)) and not grammar.accept(auto.encode(repeat))
    assert grammar.accept([max(auto.allowed(grammar))]) and not grammar.budget_forced


def test_a_generous_budget_changes_nothing(auto):
    text = json.dumps({"v": 1, "kids": [{"v": 22, "kids": []}]}, indent=4)
    constraint = Constraint.json_schema(TREE)
    free, budgeted = auto.grammar(constraint), auto.grammar(constraint, max_tokens=120)
    for token in [*auto.encode(text), auto.stop]:
        assert (auto.row(free) == auto.row(budgeted)).all()
        assert free.accept([token]) and budgeted.accept([token])
    assert budgeted.is_finished and not budgeted.budget_forced


def test_forced_tokens_stay_within_the_budget(auto):
    constraint = Constraint.json_schema(PERSON, compact=True)
    grammar, count = auto.grammar(constraint, max_tokens=(least := needed(auto, constraint))), 0
    while not grammar.is_finished:
        tokens = grammar.forced_tokens() or [min(auto.allowed(grammar))]
        assert grammar.accept(tokens)
        count += len(tokens)
    assert count <= least and not grammar.error


def test_a_recursive_grammar_opens_only_what_it_can_close(driver):
    grammar = driver.grammar(Constraint.grammar('root ::= "1" root "2" | "3"'), max_tokens=6)
    assert grammar.accept(driver.encode("11")) and not grammar.budget_forced
    assert driver.allowed(grammar) == {*driver.encode("3")}


def test_a_stop_token_that_is_ordinary_text_is_kept_out_of_endings(auto):
    (stop,) = auto.encode('"]')
    constraint = Constraint.json_schema(
        {"type": "array", "items": {"type": "string"}, "minItems": 1}
    )
    grammar = auto.grammar(constraint, max_tokens=6, stop_token_ids=[stop])
    ids = run_at_random(auto, grammar, random.Random(0))
    assert not grammar.error and ids.index(stop) == len(ids) - 1 < 6


@pytest.mark.parametrize(
    ("schema", "start", "unit"), [({"type": "array"}, "[", " "), ({"type": "number"}, "1", "1")]
)
def test_runs_of_whitespace_and_digits_are_bounded(auto, schema, start, unit):
    ids = auto.encode(start) + auto.encode(unit) * 200
    assert 16 < auto.grammar(Constraint.json_schema(schema)).validate(ids) < 100
