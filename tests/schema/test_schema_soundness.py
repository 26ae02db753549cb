"""Whatever the masks let through is valid, by the judgement of `jsonschema`."""

import gzip
import json
import random
import re
from decimal import Decimal
from pathlib import Path

import jsonschema
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from schema_strategies import SCHEMAS, VALUES
from support import ONLY_PROPERTIES, sample_document

from structured_output import Constraint, ConstraintError
from structured_output.language.automaton import SHARED
from structured_output.schema.logic.validation import holds
from structured_output.schema.lowering import lower
from structured_output.schema.read.reader import Reader
from structured_output.schema.texts.formats import FORMATS

CASES = [json.loads(line) for line in (Path(__file__).parents[1] / "data/cases.jsonl").open("rb")]
#: The real schemas that reject one of their valid instances.
KNOWN_MISSES = json.loads((Path(__file__).parents[1] / "data/known_misses.json").read_text())
DRAFTS = {
    "draft4": "http://json-schema.org/draft-04/schema#",
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs), "a key appears twice"
    return dict(pairs)


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


def has_no_key_order(value):
    children = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(children, list):
        return True
    return (isinstance(value, list) or len(value) < 2) and all(map(has_no_key_order, children))


@settings(max_examples=300)
@given(SCHEMAS, st.lists(VALUES, min_size=8, max_size=8))
def test_random_schemas_allow_their_instances_and_nothing_else(small, schema, values):
    judge = jsonschema.Draft202012Validator(schema)
    try:
        grammar = small.grammar(Constraint.json_schema(schema))
    except ConstraintError as error:
        assert "no value satisfies" in str(error) or "without end" in str(error)
        assert not any(map(judge.is_valid, values))
        return
    rng = random.Random(0)
    for _ in range(6):
        if (text := sample_document(small, grammar.fork(), rng)) is not None:
            assert judge.is_valid(json.loads(text, object_pairs_hook=without_repeats)), text
    for value in values:
        assert holds(Reader(schema, {}).root, value) == judge.is_valid(value)
        if has_no_key_order(value) or not judge.is_valid(value):
            assert small.takes(grammar, dumps(value)) == judge.is_valid(value), value


NUMBERS = (
    st.integers(-(2**64), 2**64)
    | st.integers(-120, 120)
    | st.floats(allow_nan=False, allow_infinity=False)
)
NUMBERS |= st.decimals(-100, 100, places=2).map(float)


@settings(max_examples=200)
@given(
    st.dictionaries(
        st.sampled_from(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]),
        NUMBERS,
        max_size=2,
    ),
    st.lists(NUMBERS, max_size=5),
)
@example({"maximum": 2**64 - 1}, [float(2**64)])
@example({"exclusiveMinimum": 0, "exclusiveMaximum": 1}, [1e-05, 0.9999999999999999])
def test_bounds_hold_for_the_number_that_a_parser_reads(bounds, others):
    schema = {"type": "number", **bounds}
    judge = jsonschema.Draft202012Validator(schema)
    try:
        (scalar,) = lower(schema).root.scalars
    except ConstraintError:
        assert not any(map(judge.is_valid, [*others, *bounds.values()]))
        return
    near = [
        Decimal(repr(b)) + Decimal(d)
        for b in bounds.values()
        for d in (0, 1, -1, "1e-20", "-1e-20")
    ]
    for text in [f"{value:{style}}" for value in near for style in ("f", "e", ".1f")]:
        assert not SHARED.matches(scalar.language, text) or judge.is_valid(json.loads(text)), text
    for value in [*others, *bounds.values()]:
        if 1e-15 < abs(value) < 1e15:
            assert SHARED.matches(scalar.language, dumps(value)) == judge.is_valid(value), value


@pytest.mark.parametrize("name", FORMATS)
def test_random_strings_of_a_format_pass_its_checker(drivers, awkward, name):
    on, rng = drivers(awkward, "auto"), random.Random(0)
    checker = jsonschema.Draft202012Validator.FORMAT_CHECKER
    assert name in checker.checkers
    grammar = on.grammar(Constraint.json_schema({"type": "string", "format": name}))
    texts = list(filter(None, (sample_document(on, grammar.fork(), rng, 300) for _ in range(30))))
    assert texts and [text for text in texts if not checker.conforms(json.loads(text), name)] == []


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_cases_from_bug_reports_and_schema_generators(small, backend, case):
    constraint = getattr(Constraint, case["kind"])(case["spec"])
    try:
        grammar = small.grammar(constraint)
    except ConstraintError as error:
        assert backend == "xgrammar" and "'auto'" in str(error)
        return
    assert [t for t in case["accept"] + case["reject"] if small.takes(grammar, t)] == case["accept"]


@pytest.mark.parametrize("draft", DRAFTS)
def test_the_official_suite_has_no_invalid_instance_allowed(small, data, draft):
    valid = allowed = 0
    for path in sorted((data / "json-schema-test-suite" / draft).glob("*.json")):
        for group in json.loads(path.read_bytes()):
            schema = group["schema"]
            schema = {"$schema": DRAFTS[draft], **schema} if isinstance(schema, dict) else schema
            valid += sum(test["valid"] for test in group["tests"])
            try:
                grammar = small.grammar(Constraint.json_schema(schema))
            except ConstraintError:
                continue
            for test in group["tests"]:
                taken = small.takes(grammar, dumps(test["data"]))
                assert test["valid"] or not taken, (group["description"], test["description"])
                allowed += taken
    assert allowed / valid > 0.9


@pytest.mark.parametrize("order", ["default", "any"])
def test_real_schemas_pass_but_for_the_known_misses(drivers, awkward, data, order):
    on, missed = drivers(awkward, "auto"), []
    with gzip.open(data / "schemas.jsonl.gz") as lines:
        records = [record for record in map(json.loads, lines) if record["tests"]]
    refused = [record for record in records if record["id"] in ONLY_PROPERTIES]
    for record in refused:
        with pytest.raises(ConstraintError, match="allows any JSON"):
            Constraint.json_schema(record["schema"])
        records.remove(record)
    for record in records:
        grammar = on.grammar(Constraint.json_schema(record["schema"], any_order=order == "any"))
        for test in record["tests"]:
            value = shuffled(test["data"], random.Random(0)) if order == "any" else test["data"]
            is_taken = on.takes(grammar, dumps(value))
            assert test["valid"] or not is_taken, record["id"]
            missed += [record["id"]] * (is_taken != test["valid"])
    assert sorted(set(missed) - set(KNOWN_MISSES[order])) == []


def test_a_sampler_meets_no_dead_end_in_real_schemas(drivers, awkward, data):
    on = drivers(awkward, "auto")
    with gzip.open(data / "schemas.jsonl.gz") as lines:
        chosen = [
            line
            for number, line in enumerate(lines)
            if len(line) < 20_000
            and (number % 25 == 0 or re.search(b'"(not|oneOf|uniqueItems)"', line))
        ]
    for record in map(json.loads, chosen):
        if record["id"] in ONLY_PROPERTIES:
            continue
        future = on.manager.grammar_init(Constraint.json_schema(record["schema"]))
        if record["tests"] and (text := sample_document(on, future.result(), random.Random(0), 80)):
            judge = jsonschema.validators.validator_for(
                record["schema"], jsonschema.Draft202012Validator
            )
            value, formats = (
                json.loads(text, object_pairs_hook=without_repeats),
                judge.FORMAT_CHECKER,
            )
            # Under `oneOf`, a string can be valid only because it lacks a format.
            verdicts = (
                judge(record["schema"], format_checker=c).is_valid(value) for c in (None, formats)
            )
            assert any(verdicts), (record["id"], text)
