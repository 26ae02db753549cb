"""Ordinary inputs that are hard for a matcher. `benchmarks/stalls.py` times them."""

import json
import random
import re
import string

import jsonschema
import pytest
from support import resident_bytes, run_at_random, sample_document

from structured_output import Constraint, ConstraintError

PASSWORD = r"^(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[^\w\s])(?!.*\s).{8,128}$"
FLAG = {
    "type": "object",
    "properties": {"k": {"type": "boolean"}},
    "required": ["k"],
    "additionalProperties": False,
}


def unique(item, **more):
    return {"type": "array", "items": item, "uniqueItems": True, **more}


def after(on, schema, text, **options):
    grammar = on.grammar(Constraint.json_schema(schema, **options))
    assert grammar.accept(on.encode(text))
    return grammar


@pytest.mark.parametrize("budget", [7, 12, 40])
def test_a_stack_of_look_aheads_ends_valid_within_a_budget(auto, budget):
    constraint = Constraint.json_schema({"type": "string", "pattern": PASSWORD})
    ids = run_at_random(auto, auto.grammar(constraint, max_tokens=budget), random.Random(budget))
    assert len(ids) <= budget
    assert re.search(PASSWORD, json.loads(auto.tokenizer.decode(ids[:-1])), re.ASCII)


def test_nested_counts_hold_exactly(auto):
    grammar = auto.grammar(Constraint.regex(r"(.{0,100}\n?){1,100}"))
    lines = ("word " * 20 + "\n") * 100
    assert auto.takes(grammar, lines) and auto.takes(grammar, "word " * 2000)
    assert not auto.takes(grammar, lines + "x") and not auto.takes(grammar, "\n" * 101)


@pytest.mark.parametrize("make", [str, int, lambda n: {"id": n}, lambda n: [n, str(n)]])
def test_an_early_item_is_remembered_after_hundreds(auto, make):
    grammar, items = auto.grammar(Constraint.json_schema(unique({}))), [*map(make, range(600))]
    assert auto.takes(grammar, json.dumps(items))
    assert not auto.takes(grammar, json.dumps([*items, items[3]]))


def test_an_early_key_is_remembered_after_thousands(auto):
    text = json.dumps({f"key {number}": 1 for number in range(3000)})
    grammar = auto.grammar(Constraint.json_object())
    assert auto.takes(grammar, text) and not auto.takes(grammar, text[:-1] + ', "key 3": 1}')


def test_a_long_key_takes_linear_memory(auto):
    grammar, (word,) = after(auto, {"type": "object"}, '{"'), auto.encode(" word")
    before = resident_bytes()
    for _ in range(32_000):
        auto.manager.grammar_bitmask([grammar])
        assert grammar.accept([word])
    assert resident_bytes() - before < 64 << 20
    assert auto.takes(grammar, '":1}') and not auto.takes(grammar, f'":1,"{" word" * 32_000}":1}}')


def test_a_long_run_of_optionals_is_not_multiplied_out(auto):
    for part in ('"k{}"?', '["k{}"]', '("k{}" | )', '"k{}"*', '"k{}"~0..1'):
        source = "start: " + " ".join(map(part.format, range(24)))
        grammar = auto.grammar(Constraint.grammar(source))
        assert auto.takes(grammar, "k0k7k23") and not auto.takes(grammar, "k7k0")


def test_optionals_in_a_template_keep_its_parameters(auto):
    grammar = auto.grammar(Constraint.grammar('start: list{"a"}\nlist{x}: x ("," x)* ";"?'))
    assert auto.takes(grammar, "a,a;") and not auto.takes(grammar, "a,;")


def test_too_many_look_aheads_are_refused_by_name(auto):
    def requiring(count):
        return "".join(f"(?=.*{letter})" for letter in string.ascii_lowercase[:count]) + ".{20,60}"

    with pytest.raises(ConstraintError, match="too many look-aheads"):
        auto.grammar(Constraint.regex(requiring(20)))
    assert auto.takes(auto.grammar(Constraint.regex(requiring(6))), "a bad coffee is no good")


@pytest.mark.parametrize(
    "schema",
    [
        unique(FLAG, minItems=3),
        unique({"const": []}, minItems=2),
        unique({"type": "array", "items": {"type": "boolean"}, "maxItems": 1}, minItems=4),
        unique({"type": "integer", "multipleOf": 7, "minimum": 0, "maximum": 20}, minItems=4),
    ],
)
def test_more_unique_items_than_there_are_is_refused(auto, schema):
    with pytest.raises(ConstraintError, match="#: no value satisfies"):
        auto.grammar(Constraint.json_schema(schema))
    assert auto.grammar(Constraint.json_schema(schema | {"minItems": schema["minItems"] - 1}))


def test_a_property_that_cannot_be_written_cannot_be_started(auto):
    schema = {"type": "object", "properties": {"x": unique(FLAG, minItems=3), "y": {}}}
    grammar = after(auto, schema, '{"', closed=True)
    assert not grammar.validate(auto.encode("x")) and auto.takes(grammar, 'y":1}')


def test_an_output_far_longer_than_its_budget_is_refused(auto):
    with pytest.raises(ConstraintError, match="max_tokens=200 is too small"):
        auto.grammar(Constraint.regex("((a{1000}){1000}){1000}"), max_tokens=200)


@pytest.mark.parametrize(
    ("item", "start", "dead", "live"),
    [
        (FLAG, '[{"k":true},{"k":', "t", "f"),
        (FLAG, '[{"k":true},{"k":false}', ",", "]"),
        ({"type": "number"}, "[0,0", "e", "."),
        ({"type": "string", "maxLength": 2}, '["ab","a', "b", "c"),
        ({"type": "array", "items": {"const": 1}, "maxItems": 2}, "[[1,1],[1", ",", "]"),
        (FLAG | {"properties": {"k": {"type": "integer"}}}, '[{"k":1},{"k":1', " ", "0"),
    ],
)
def test_the_way_into_a_repeat_is_barred(small, item, start, dead, live):
    allowed = small.allowed(after(small, unique(item), start))
    assert small.encode(dead)[0] not in allowed and small.encode(live)[0] in allowed


def lacking(pattern):
    return {"propertyNames": {"not": {"pattern": pattern}}}


@pytest.mark.parametrize(
    "schema",
    [
        unique(FLAG),
        unique(unique({"type": "boolean"})),
        unique({"enum": [1, 2]}, prefixItems=[{"enum": [1, 2]}, {"const": 1}], minItems=2),
        {"type": "object", "not": {"additionalProperties": {"type": "string"}}, "maxProperties": 1},
        {"type": "object", "not": {"anyOf": [lacking("^a"), lacking("b$")]}, "maxProperties": 1},
        {"type": "object", "oneOf": [{"required": [key]} for key in "abcdefghijklmnopqrstuvwxyz"]},
        {"type": "array", "not": {"uniqueItems": True}},
        {"type": "object", "properties": {"ab": False}, "propertyNames": {"maxLength": 2}},
    ],
    ids=json.dumps,
)
def test_a_sampler_meets_no_dead_end(small, schema):
    grammar, rng = small.grammar(Constraint.json_schema(schema)), random.Random(0)
    texts = [sample_document(small, grammar.fork(), rng) for _ in range(12)]
    texts += [
        small.tokenizer.decode(run_at_random(small, budgeted, rng)[:-1])
        for budgeted in (
            small.grammar(Constraint.json_schema(schema), max_tokens=n) for n in (14, 40)
        )
    ]
    for text in filter(None, texts):
        jsonschema.validate(json.loads(text), schema)


def test_nothing_recurses_on_the_depth_of_an_item(auto):
    grammar = auto.grammar(Constraint.json_schema(unique({})))
    deep = "[" * 1500 + "]" * 1500
    assert auto.takes(grammar, f"[{deep},[{deep}]]") and not auto.takes(grammar, f"[{deep},{deep}]")
    assert auto.takes(auto.grammar(Constraint.json_schema({})), "[" * 200_000 + "]" * 200_000)


def test_a_long_chain_of_forks_is_freed_without_recursion(auto):
    grammar, letter = auto.grammar(Constraint.regex("a*")), auto.encode("a")
    for _ in range(100_000):
        grammar = grammar.fork()
        grammar.accept(letter)
    grammar.rollback(100_000)
    assert auto.takes(grammar, "aa")


@pytest.mark.parametrize("text", [".", ". Done", "e", "eggs"])
def test_text_after_a_number_may_start_like_more_of_it(auto, text):
    elements = [
        {"type": "json_schema", "json_schema": {"type": "number"}},
        {"type": "const_string", "value": text},
    ]
    constraint = Constraint.structural_tag({"type": "sequence", "elements": elements})
    assert auto.passes(constraint, f"12{text}") and auto.passes(constraint, f"1.5e3{text}")
    assert not auto.passes(constraint, f"1.{text}")


def test_a_step_of_many_digits_keeps_the_multiples_near_zero(auto):
    steps = [{"multipleOf": 1.234567891e-15}, {"multipleOf": 9.876543211e-15}]
    grammar = auto.grammar(Constraint.json_schema({"type": "number", "allOf": steps}))
    assert auto.takes(grammar, "0") and not auto.takes(grammar, "1")
