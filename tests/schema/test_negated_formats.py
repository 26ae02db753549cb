"""Where validators differ on a format, no reading of it may find the output invalid."""

import itertools
import json

import jsonschema
import pytest

from structured_output import Constraint, ConstraintError

EMAIL = {"format": "email"}
TEXTS = ["a@b.org", "a@localhost", "ab"]
#: Each puts a schema at some place in another, and a text at that place in a value.
PLACES = [
    (lambda s: s, lambda v: v),
    (lambda s: {"properties": {"a": s}}, lambda v: {"a": v}),
    (lambda s: {"properties": {"a": s}, "required": ["a"]}, lambda v: {"a": v}),
    (lambda s: {"additionalProperties": s}, lambda v: {"a": v}),
    (lambda s: {"items": s}, lambda v: [v]),
    (lambda s: {"contains": s}, lambda v: [v]),
    (lambda s: {"contains": s, "minContains": 0, "maxContains": 0}, lambda v: [v]),
    (lambda s: {"propertyNames": s}, lambda v: {v: 1}),
]
NEGATIONS = [
    lambda s: {"not": s},
    lambda s: {"not": {"$ref": "#/$defs/s"}, "$defs": {"s": s}},
    lambda s: {"oneOf": [s, {}]},
    lambda s: {"if": s, "then": False},
    lambda s: {"not": {"not": s}},
]


def judges():
    for is_email in (lambda text: "@" in text, lambda text: "@" in text and "." in text):
        checker = jsonschema.FormatChecker([])
        checker.checks("email")(lambda v, test=is_email: not isinstance(v, str) or test(v))
        yield checker


@pytest.mark.parametrize("negate", NEGATIONS)
def test_a_value_passes_only_if_every_validator_agrees(drivers, awkward, negate):
    on, compared = drivers(awkward, "auto"), 0
    inner = [EMAIL, {"not": EMAIL}, EMAIL | {"enum": TEXTS}]
    for (nest, place), part, is_listed in itertools.product(PLACES, inner, (False, True)):
        values = list(map(place, TEXTS))
        schema = negate(nest(part)) | ({"enum": values} if is_listed else {})
        validators = [jsonschema.Draft202012Validator(schema, format_checker=c) for c in judges()]
        valid = [v for v in values if all(each.is_valid(v) for each in validators)]
        try:
            grammar = on.grammar(Constraint.json_schema(schema))
        except ConstraintError:
            assert not valid, schema
            continue
        assert [v for v in values if on.takes(grammar, json.dumps(v))] == valid, schema
        compared += 1
    assert compared >= 40


@pytest.mark.parametrize(("name", "value"), [("uri-template", "{a:1000}"), ("iri", "a:😀")])
def test_a_value_that_one_validator_rejects_is_never_written(name, value):
    assert Constraint.json_schema({"format": name}).explain(json.dumps(value, ensure_ascii=False))
