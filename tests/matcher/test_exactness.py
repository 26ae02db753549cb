"""A mask has every token that can lead to a valid output, and depends on the tokens alone."""

import calendar
import gzip
import json
import random
from itertools import chain, islice

import pytest
from schema_strategies import SCHEMAS, drawn
from support import ONLY_PROPERTIES, Driver, allowed_in, needed, sample_document

from structured_output import Constraint, ManagerConfig, StructuredOutputManager


def strings(keys, **more):
    properties = {key: {"type": "string"} for key in keys}
    return {"type": "object", "properties": properties | more, "required": list(keys)}


def unique(item, **more):
    return {"type": "array", "items": item, "uniqueItems": True} | more


#: Shapes whose endings depend on what has been written.
SEARCHED = [
    {"type": "object", "minProperties": 2},
    {"type": "object", "required": ["x1", "ab"], "properties": {"x1": {"enum": [[None], True]}}},
    unique({"type": "string"}, minItems=3),
    unique({"enum": ["a", "ab", "abc", "b"]}, minItems=2),
    unique({"type": "integer", "minimum": 0, "maximum": 11}, minItems=3),
    unique({"type": "object"}, contains={"required": ["ab"]}),
    {"type": "array", "items": {"type": "string"}, "maxItems": 2, "not": {"uniqueItems": True}},
    {"type": "object", "not": {"additionalProperties": {"type": "string"}}},
]


def requests(on, count):
    """Constraints that compile, each with no budget and with a tight one."""
    rng = random.Random(0)
    for schema in chain(SEARCHED * 3, drawn(SCHEMAS, count)):
        constraint = Constraint.json_schema(schema, any_order=rng.random() < 0.5)
        if not on.manager.grammar_init(constraint).exception():
            for budget in (None, needed(on, constraint) + rng.randrange(12)):
                yield constraint, budget, random.Random(rng.random())


def pick(on, row, rng):
    """An allowed token, which is more often than not one with syntax in it."""
    allowed, wanted = allowed_in(row).tolist(), rng.choice([b'"]},', b'"[{,', b"ab1", b""])
    return rng.choice([t for t in allowed if any(b in wanted for b in on.pieces[t])] or allowed)


@pytest.fixture(scope="module")
def on(drivers, awkward):
    return drivers(awkward, "auto")


def test_a_whole_mask_agrees_with_validate(on, count=150):
    compared = 0
    for constraint, budget, rng in requests(on, count):
        grammar = on.grammar(constraint, max_tokens=budget)
        for _ in range(budget or 16):
            if grammar.is_finished:
                break
            row, twin = on.row(grammar), grammar.fork()
            valid = [token for token in range(len(on.pieces)) if twin.validate([token])]
            assert allowed_in(row).tolist() == valid and not grammar.error, (constraint, budget)
            assert grammar.accept([pick(on, row, rng)])
            compared += 1
        assert not budget or (grammar.is_finished and not grammar.error), (constraint, budget)
    assert compared > 1500


def test_a_replay_has_the_same_masks_after_any_rollback_fork_or_draft(on, awkward, count=150):
    config = ManagerConfig(awkward, synchronous=True, mask_cache_bytes=0)
    uncached, compared = Driver(StructuredOutputManager(config)), 0
    for constraint, budget, rng in requests(on, count):
        grammar, taken, rows = on.grammar(constraint, max_tokens=budget), [], []
        while len(taken) < 20 and not grammar.is_finished:
            detour = []
            while rng.random() < 0.5 and not grammar.is_finished:
                detour.append(pick(on, on.row(grammar), rng))
                assert grammar.accept(detour[-1:])
            grammar = grammar.fork() if rng.random() < 0.3 else grammar
            grammar.rollback(len(detour))
            on.manager.grammar_bitmask([grammar], [detour[: rng.randrange(4)]])
            rows.append(on.row(grammar))
            taken.append(pick(on, rows[-1], rng))
            assert grammar.accept(taken[-1:])
        fresh = uncached.grammar(constraint, max_tokens=budget)
        for token, row in zip(taken, rows, strict=True):
            assert (uncached.row(fresh) == row).all(), (constraint, budget, taken)
            assert fresh.accept([token])
            compared += 1
    assert compared > 1500


def fits_with_room_to_spare(on, constraint, text):
    """By a budget of a quarter more than its tokens, and 8."""
    budget = int(1.25 * (len(on.encode(text)) + 1)) + 8
    return on.takes(on.grammar(constraint, max_tokens=budget), text)


def test_a_random_instance_fits_a_budget_with_room_to_spare(on, count=300):
    compared = 0
    for constraint, budget, rng in requests(on, count):
        text = None if budget else sample_document(on, on.grammar(constraint), rng)
        if text is not None and on.takes(on.grammar(constraint), text):
            assert fits_with_room_to_spare(on, constraint, text), (constraint, text)
            compared += 1
    assert compared > 200


def test_a_real_instance_fits_a_budget_with_room_to_spare(auto, data, every=10):
    compared = 0
    with gzip.open(data / "schemas.jsonl.gz") as lines:
        for record in map(json.loads, islice(lines, 0, None, every)):
            valid = [test for test in record["tests"] if test["valid"]]
            for test in valid[:1] if record["id"] not in ONLY_PROPERTIES else ():
                constraint = Constraint.json_schema(record["schema"], any_order=compared % 2 == 0)
                text = json.dumps(test["data"], ensure_ascii=False)
                if auto.takes(auto.grammar(constraint), text):
                    assert fits_with_room_to_spare(auto, constraint, text), record["id"]
                    compared += 1
    assert compared > 250


@pytest.fixture(scope="module")
def names(auto):
    """Each is two of the vocabulary's words."""
    words = [piece[1:] for piece in auto.pieces if piece[:1] == b" " and len(piece) > 5]
    words = sorted({word.decode().lower() for word in words if word.isalpha()})
    random.Random(0).shuffle(words)
    return [f"{words[number]}_{words[number * 7 + 1]}" for number in range(1000)]


@pytest.mark.parametrize("count", [8, 100])
def test_required_keys_may_come_in_any_order_under_a_budget(auto, names, count):
    keys = names[:count]
    constraint = Constraint.json_schema(strings(keys), any_order=True)
    for order in (keys, keys[::-1], sorted(keys)):
        assert fits_with_room_to_spare(auto, constraint, json.dumps(dict.fromkeys(order, "x")))


@pytest.mark.parametrize("count", [100, 1000])
def test_any_of_many_tools_can_be_called_under_a_budget(auto, names, count):
    keys = names[:4]
    tools = [
        {"name": name, "parameters": strings(keys, **{f"{name}_id": {"type": "integer"}})}
        for name in names[:count]
    ]
    constraint = Constraint.tools(tools, format="hermes", tool_choice="required", closed=False)
    for name in names[: count : count // 10]:
        call = json.dumps({"name": name, "arguments": dict.fromkeys(keys, "x")})
        assert fits_with_room_to_spare(auto, constraint, f"<tool_call>\n{call}\n</tool_call>")


def test_what_is_left_of_a_list_is_always_allowed(auto, names):
    before, numbers = auto.manager.stats().undecided_masks, list(range(300))
    random.Random(0).shuffle(numbers)
    both = {"type": "array", "items": unique({"enum": names[:300]})}
    for schema, value in [
        (unique({"enum": names}), names[::-1]),
        (both, [names[:300], names[:300][::-1]]),
        (unique({"type": "integer", "minimum": 0, "maximum": 299}), numbers),
        (unique({"enum": numbers}), numbers),
    ]:
        assert auto.takes(auto.grammar(Constraint.json_schema(schema)), json.dumps(value))
    assert auto.manager.stats().undecided_masks == before


ADMIN = {"properties": {"role": {"const": "administrator"}}, "required": ["role"]}
MONTHS = calendar.month_name[1:]
REPEATS = {"type": "array", "maxItems": 2, "not": {"uniqueItems": True}}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (unique({"type": "object"}, contains=ADMIN), [{"role": "user"}, {"role": "administrator"}]),
        (unique({"type": "string"}, contains={"const": "administrator"}), ["a", "administrator"]),
        (unique({"type": "string"}, minItems=40), [f"tag {number}" for number in range(40)]),
        (
            unique(strings(["name", "about"]), minItems=4),
            [{"name": n, "about": n} for n in MONTHS[:4]],
        ),
        (unique({"type": "integer"}, minItems=20), list(range(20))),
        (
            unique({"enum": [f"{a} {b}" for a in MONTHS for b in "ab"]}, minItems=10),
            [f"{m} a" for m in MONTHS[:10]],
        ),
        (
            {"items": {"enum": ["x_3f9a2c71", "international"]}, "minItems": 9},
            ["international"] * 9,
        ),
        ({"propertyNames": {"enum": MONTHS}, "minProperties": 12}, dict.fromkeys(MONTHS[::-1], 1)),
        (REPEATS | {"items": {"type": "string"}, "maxItems": 9}, [" ".join(MONTHS)] * 2),
        (REPEATS | {"items": {"type": "integer"}}, [9876543210, 9876543210]),
        (REPEATS | {"items": {"type": "number"}}, [-12.75, -12.75]),
        (REPEATS | {"items": {"type": "string"}}, [" ".join(MONTHS)] * 2),
        (REPEATS, [[1, 2]] * 2),
        *(
            ({"type": "number", "not": {"multipleOf": 2}}, number)
            for number in (1000000001, 123456789012345, 1234567890.25, 0.123456789012)
        ),
    ],
)
def test_an_instance_that_needs_a_search_is_allowed(auto, schema, value):
    constraint = Constraint.json_schema(schema)
    assert auto.passes(constraint, json.dumps(value))
    assert fits_with_room_to_spare(auto, constraint, json.dumps(value))


def test_a_mask_that_may_lack_a_valid_token_is_counted(on):
    """After `[99,` no search can show that a number such as `5000` never becomes 99."""
    schema = REPEATS | {"items": {"type": "number"}}
    grammar, before = on.grammar(Constraint.json_schema(schema)), on.manager.stats()
    assert grammar.accept(on.encode("[99,"))
    assert on.encode("9")[0] in on.allowed(grammar)
    counted = on.manager.stats().undecided_masks - before.undecided_masks
    assert grammar.undecided_masks == counted > 0
