"""The matcher's masks are those of llguidance and xgrammar, wherever a grammar alone decides.

A manager would run our matcher beside a backend, so here each backend is driven by itself.
"""

import gzip
import json
import random
from pathlib import Path

import numpy as np
import pytest
from schema_strategies import SCHEMAS, TYPED_SCHEMAS, drawn
from support import allowed_in

from structured_output import Constraint, ConstraintError
from structured_output.backend import create_backend
from structured_output.language.expr import ANY_TEXT, EmbeddedDocument
from structured_output.language.regex.lowering import regex_language
from structured_output.schema.lowering import lower
from structured_output.schema.plan.values import ArrayPlan, Order
from structured_output.schema.rules import Rules

CASES = [json.loads(line) for line in (Path(__file__).parents[1] / "data/cases.jsonl").open("rb")]
REGEXES = [case["spec"] for case in CASES if case["kind"] == "regex"]
REGEXES += [r"\w{3,12}@\w+\.é", r"(\S+\s+){0,9}\S+", r".*[0-9a-f]{8}", r"[^,]{1,30}(,[^,]{0,5})*"]


@pytest.fixture(scope="module", params=["llguidance", "xgrammar"])
def judges(request):
    made = {}
    return lambda on: (
        made.get(on) or made.setdefault(on, create_backend(request.param, on.vocabulary, 1))
    )


def walk_together(on, backend, constraint, language, rng, guide=(), steps=40):
    """Follow `guide` and then random tokens. Returns how many masks were compared."""
    try:
        grammar, matcher = on.grammar(constraint), backend.compile(language)
    except ConstraintError:
        return 0
    syntax, taken = b'",:]}', []
    while len(taken) < steps:
        ours, theirs = on.row(grammar), backend.fill([matcher])[0].copy()
        theirs.view(np.uint32)[on.stop >> 5] |= matcher.is_complete() << (on.stop & 31)
        differing = [on.pieces[token] for token in allowed_in(ours ^ theirs)]
        assert not differing, (constraint, on.tokenizer.decode(taken))
        allowed = allowed_in(ours)
        some = [int(rng.choice(allowed)) for _ in range(20)]
        some.sort(key=lambda token: not any(byte in syntax for byte in on.pieces[token]))
        token = (
            guide[len(taken)]
            if len(taken) < len(guide) and guide[len(taken)] in allowed
            else some[0]
        )
        taken.append(token)
        if token == on.stop:
            break
        assert grammar.accept([token])
        matcher.consume([token])
    return len(taken)


def fits_in_a_grammar(value, max_unordered):
    """Whether a backend's grammar says all that the plan does of a value."""

    def is_plain(plan):
        if isinstance(plan, ArrayPlan):
            return not (plan.checks or plan.unique)
        optional = [member for member in plan.members if not member.required]
        is_free = not (plan.least or plan.most is not None or plan.extras or plan.checks)
        return is_free and (plan.order is Order.FIXED or len(optional) <= max_unordered)

    return (
        not any(scalar.multiples for scalar in value.scalars)
        and all(string.quoting is ANY_TEXT for string in value.strings)
        and all(map(is_plain, value.containers))
    )


def walk_a_schema(on, backend, schema, rng, guide=(), **options):
    try:
        plan = lower(schema, **options)
    except ConstraintError:
        return 0
    if not all(fits_in_a_grammar(value, backend.max_unordered) for value in plan.values):
        return 0
    rules = Rules(plan, backend.max_unordered)
    language, constraint = (
        EmbeddedDocument(None, rules.root, {}),
        Constraint.json_schema(schema, **options),
    )
    return walk_together(on, backend, constraint, language, rng, guide)


@pytest.mark.parametrize("pattern", REGEXES)
def test_regexes(auto, judges, pattern):
    language = regex_language(pattern)
    assert walk_together(
        auto, judges(auto), Constraint.regex(pattern), language, random.Random(0), steps=12
    )


def test_random_schemas(drivers, awkward, judges):
    on = drivers(awkward, "auto")
    compared = sum(
        walk_a_schema(on, judges(on), schema, random.Random(0), closed=True, ordered=ordered)
        for schema in [*drawn(SCHEMAS, 100), *drawn(TYPED_SCHEMAS, 100)]
        for ordered in (False, True)
    )
    assert compared > 1000


def test_real_schemas(auto, judges, data):
    with gzip.open(data / "schemas.jsonl.gz") as lines:
        records = list(map(json.loads, list(lines)[3::20]))
    compared = 0
    for record in records:
        texts = [json.dumps(t["data"], ensure_ascii=False) for t in record["tests"] if t["valid"]]
        guide, rng = auto.encode(texts[0])[:20] if texts else (), random.Random(record["id"])
        compared += walk_a_schema(auto, judges(auto), record["schema"], rng, guide, closed=True)
    assert compared > 2000
