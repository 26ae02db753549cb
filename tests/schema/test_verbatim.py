import json
import random
import re

import pytest
from support import run_at_random

from structured_output import Constraint, ConstraintError, ToolCallParser, Verbatim
from structured_output.answers.fields import quotes_of

QUOTE = {"type": "string", "x-verbatim": True}
AWKWARD = 'He said: "a\\b costs 1,200.50 €"\n\tand (x|y)* left — naïve $name <end> 😀!'


def unwrapped(text):
    return text.replace("\n\t", " ")


def allows(source, value, **keywords):
    constraint = Constraint.json_schema(QUOTE | keywords, source=source)
    return constraint.explain(json.dumps(value, ensure_ascii=False)) is None


def test_the_quotes_of_plain_words_are_exactly_their_runs(small):
    words = ["the", "cat", "sat", "on", "the", "mat", "then", "ran"]
    source = " ".join(words)
    runs = {" ".join(words[a:b]) for b in range(len(words) + 1) for a in range(b)}
    grammar = small.grammar(Constraint.json_schema(QUOTE, source=source))
    pieces = {source[a:b] for b in range(len(source) + 1) for a in range(b + 1)}
    assert {p for p in pieces | {"cat mat", "The"} if small.takes(grammar, f'"{p}"')} == runs


@pytest.mark.parametrize(
    ("source", "allowed", "rejected"),
    [
        (
            AWKWARD,
            ['"a\\b', '€"\n\tand', "(x|y)*", "naïve", "<end>", "1,200.50"],
            ["200", "na", '"'],
        ),
        ("我住在北京。", ["北京", "住", "北京。"], ["北海", "。", ""]),
        ("東京タワーはABCです", ["タワー", "ABC"], ["AB"]),
        ("ฉันกินข้าว", ["ข้าว"], ["\u0e49าว"]),
        ("cafe\u0301 don't", ["cafe\u0301", "don't"], ["cafe"]),
        (
            "홍길동은 서울에서 Apple의 직원입니다.",
            ["홍길동", "홍길동은", "서울", "Apple", "직원"],
            ["홍길", "길동", "서"],
        ),
        ("대한민국 사람들에게는 친절했습니다", ["사람", "사람들", "친절"], ["대"]),
        ("在北京\n大学\nAB", ["北京大学", "京\n大", "大学 AB"], ["北京 大学"]),
        (
            "New\r\n  York\n\nIt is",
            ["New York", "New\r\n  York", "York\n\nIt"],
            ["York It", "NewYork"],
        ),
    ],
)
def test_words_end_where_their_script_says(source, allowed, rejected):
    assert [value for value in allowed + rejected if allows(source, value)] == allowed


def test_other_keywords_hold_too():
    source = "Room 12 or room 345"
    assert allows(source, "345", pattern=r"^\d+$") and not allows(source, "or", pattern=r"^\d+$")
    assert allows(source, "Room", maxLength=4) and not allows(source, "Room 12", maxLength=4)
    assert allows(source, "or", enum=["or", "and"]) and not allows(
        source, "and", enum=["or", "and"]
    )


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "items": QUOTE, "minItems": 3, "uniqueItems": True},
        {"type": "array", "items": QUOTE | {"minLength": 9, "pattern": "a"}, "minItems": 1},
        {"type": "array", "items": {"oneOf": [QUOTE, {"const": "said"}]}, "minItems": 2},
    ],
)
def test_a_random_sampler_only_quotes_and_always_ends(small, schema):
    constraint, rng = Constraint.json_schema(schema, source=AWKWARD), random.Random(0)
    for _ in range(25):
        ids = run_at_random(small, small.grammar(constraint, max_tokens=40), rng)
        document = json.loads(small.vocabulary.decode(ids[:-1]))
        spans = quotes_of(schema | {"x-source": AWKWARD}, {}, document)
        quoted = [unwrapped(AWKWARD[start:end]) for start, end in spans.values()]
        assert quoted == list(map(unwrapped, document))
        for start, end in spans.values():
            assert not re.match(r"\w\w", AWKWARD[end - 1 :])
            assert not re.match(r"\w\w", f" {AWKWARD}"[start:])


@pytest.mark.parametrize("form", ["hermes", "qwen3_coder", "gemma4", "pythonic"])
def test_the_arguments_of_a_call_can_quote(drivers, awkward, form):
    schema = {"properties": {"q": QUOTE}, "required": ["q"], "x-source": AWKWARD}
    tools = Constraint.tools(
        [{"name": "f", "parameters": schema}], format=form, tool_choice="f", closed=True
    )
    on, rng = drivers(awkward, "auto"), random.Random(0)
    for _ in range(20):
        ids = run_at_random(on, on.grammar(tools, max_tokens=120), rng)
        (call,) = ToolCallParser(tools).parse(on.vocabulary.decode(ids[:-1])).calls
        assert call.arguments["q"] and unwrapped(call.arguments["q"]) in unwrapped(AWKWARD)


def test_a_long_source_can_be_quoted_anywhere(auto):
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefgh", k=rng.randint(2, 9))) for _ in range(16_000)]
    grammar = auto.grammar(Constraint.json_schema(Verbatim, source=" ".join(words)))
    for start in rng.sample(range(len(words) - 30), 10):
        run = " ".join(words[start : start + 30])
        assert auto.takes(grammar, f'"{run}"') and not auto.takes(grammar, f'"{run[:-1]}"')


@pytest.mark.parametrize(
    ("source", "values", "spans"),
    [
        (
            "zinc at noon, zinc at six",
            ["zinc", "noon", "zinc", "zinc"],
            [(0, 4), (8, 12), (14, 18), (0, 4)],
        ),
        (
            "in New\r\n York, to New York\nor Ulm",
            ["New York", "New York", "or Ulm"],
            [(3, 13), (18, 26), (27, 33)],
        ),
    ],
)
def test_each_quote_gets_its_own_place_in_the_source(source, values, spans):
    assert list(quotes_of({"items": QUOTE, "x-source": source}, {}, values).values()) == spans


def test_only_the_branch_that_holds_gives_offsets():
    member = {"anyOf": [QUOTE | {"maxLength": 3}, {"type": "string", "minLength": 4}]}
    schema = {"additionalProperties": member, "x-source": "Bob met Alice"}
    assert quotes_of(schema, {}, {"a/b": "met", "c": "Alice"}) == {"/a~1b": (4, 7)}


@pytest.mark.parametrize(
    ("schema", "source", "message"),
    [
        (QUOTE, None, "no text to quote"),
        (QUOTE, " ... ", "no value satisfies|nothing"),
        ({"type": "integer", "x-verbatim": True}, "12", "only a string can quote"),
        (QUOTE, "a " * 500_001, "the limit is 1,000,000"),
    ],
    ids=range(4),
)
def test_what_cannot_quote_is_refused(auto, schema, source, message):
    with pytest.raises(ConstraintError, match=message):
        auto.grammar(Constraint.json_schema(schema, source=source))
