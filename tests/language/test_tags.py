"""The formats of a structural tag that speak of tokens, of limits and of styles."""

import random

import pytest
import xgrammar
from families import FAMILIES, TOOLS, tokenizer_for, wander

from structured_output import Constraint, ConstraintError

DIGIT = {"type": "regex", "pattern": "[0-9]"}
STRING = {"type": "object", "additionalProperties": {"type": "string"}}


@pytest.fixture(scope="module")
def on(drivers, backend):
    return drivers(tokenizer_for("<a> <b> <c>"), backend)


def token(name):
    return {"type": "token", "token": name}


def tag(begin, content, end):
    return {"type": "tag", "begin": begin, "content": content, "end": end}


def schema(value, **options):
    return {"type": "json_schema", "json_schema": value, **options}


def one(value, style):
    return schema({"properties": {"k": value}, "required": ["k"]}, style=style)


@pytest.mark.parametrize(
    ("form", "good", "bad"),
    [
        ({"type": "any_text", "excludes": ["<b>"]}, ["x<a><c>y", ""], ["x<b>"]),
        ({"type": "any_text", "excludes": ["<a>no"]}, ["<a>yes<a>", "<b>no"], ["x<a>not"]),
        ({"type": "any_text", "max_chars": 2}, ["é!", ""], ["xyz"]),
        ({"type": "any_text", "max_tokens": 2, "excludes": ["xy"]}, ["z<a>"], ["zzz", "xy"]),
        (tag("<a>", {"type": "any_text"}, "<b>"), ["<a>x<c>y<b>"], ["<a>x<b>y<b>", "<a>x"]),
        (tag("(", {"type": "any_text"}, ")"), ["(x<c>y)"], ["(x)<c>)"]),
        (tag("(", {"type": "optional", "content": {"type": "any_text"}}, ")"), ["()"], ["())"]),
        ({"type": "regex", "pattern": "[^<]*<a>[0-9]"}, ["x<a>1"], ["x<b>1"]),
        ({"type": "exclude_token", "exclude_tokens": ["<a>", "x"]}, ["<b>", "y"], ["<a>", "x", ""]),
        (
            tag(token("<a>"), {"type": "any_tokens", "max_tokens": 2}, token("<b>")),
            ["<a><b>", "<a>x<c><b>"],
            ["<a>xyz<b>", "<a><b><b>"],
        ),
        (
            {"type": "dispatch", "rules": [["n=", DIGIT], ["<a>", DIGIT]], "excludes": ["!"]},
            ["x n=1 <b> <a>2.", "x"],
            ["n=x", "<a>x", "x!"],
        ),
        ({"type": "dispatch", "rules": [["cb", DIGIT]], "excludes": ["cc"]}, ["acb1"], ["ccb1"]),
        ({"type": "dispatch", "rules": [["n=", DIGIT]], "loop": False}, ["x n=1"], ["n=1 x"]),
        (
            {"type": "token_dispatch", "rules": [["<a>", DIGIT]], "exclude_tokens": ["<b>"]},
            ["x<a>1<c><a>2y"],
            ["<a>x", "<b>"],
        ),
        (
            {
                "type": "token_triggered_tags",
                "trigger_tokens": ["<a>"],
                "tags": [tag(token("<a>"), DIGIT, token("<b>"))],
                "at_least_one": True,
            },
            ["<a>1<b>", "<a>1<b>x<a>2<b>"],
            ["x<a>1<b>", "<a>1<b><a>"],
        ),
        (
            schema(STRING, excludes=["no", "\\t"]),
            ['{"n":"o\\n"}'],
            ['{"a":"not"}', '{"no":""}', '{"a":"\\no"}', '{"a":"\\t"}', '{"a":"\\u006eo"}'],
        ),
        (schema({"enum": ["ab", "cd"]}, excludes=["b"]), ['"cd"'], ['"ab"']),
        (
            {"type": "qwen_xml_parameter", "json_schema": STRING},
            ["", " <parameter=a>x</parameter>\n\t<parameter=b>\n</p>\n</parameter>"],
            ["<parameter=a></parameter>" * 2, "<parameter=a></parameter></parameter>"],
        ),
        (
            one({"type": "string", "minLength": 1, "maxLength": 2}, "qwen_xml"),
            ["<parameter=k>\nxy\n</parameter>", "<parameter=k>\n\n\n</parameter>"],
            ["<parameter=k>\n\n</parameter>", "<parameter=k>xyz</parameter>"],
        ),
        (
            one({"type": ["string", "integer"], "minimum": 5}, "minimax_xml"),
            [f'<parameter name="k">{value}</parameter>' for value in ("7", "3a", "3.5")],
            ['<parameter name="k">3</parameter>'],
        ),
        (one({"type": "array"}, "gemma"), ['{ k: [<|"|>x<|"|>, {y:1}] }'], ['{k:["x"]}']),
    ],
)
def test_a_format_takes_its_texts_and_no_others(on, form, good, bad):
    constraint = Constraint.structural_tag({"type": "structural_tag", "format": form})
    assert [text for text in good + bad if on.passes(constraint, text)] == good
    for seed in range(3):
        wander(on, on.grammar(constraint, max_tokens=30), random.Random(seed))


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (schema({}, style="yaml"), "^#/format/json_schema: unknown style 'yaml'"),
        (schema({"type": "integer"}, style="glm_xml"), "^#/format/json_schema/type: "),
        (schema({"required": ["a>b"]}, style="qwen_xml"), "the key 'a>b' cannot be written"),
        ({"type": "any_tokens", "exclude_tokens": ["<d>"]}, "^#/format/exclude_tokens: the token"),
        ({"type": "dispatch", "rules": [["a"]]}, "^#/format/rules/0: "),
    ],
)
def test_a_bad_format_is_refused_with_its_place(on, form, message):
    with pytest.raises(ConstraintError, match=message):
        on.grammar(Constraint.structural_tag({"format": form}))


def test_llama_may_write_its_control_token_before_a_call(drivers):
    on = drivers(tokenizer_for("<|python_tag|>"), "auto")
    constraint = Constraint.structural_tag(xgrammar.get_model_structural_tag("llama", TOOLS))
    call = '<|python_tag|>{"name": "book_again", "parameters": {"code": %s}}'
    assert on.passes(constraint, call % '"1"') and not on.passes(constraint, call % 1)


@pytest.mark.parametrize("kind", ["tag", "tools"])
def test_a_calls_last_marker_may_be_the_stop_token(drivers, kind):
    on = drivers(tokenizer_for(FAMILIES["gpt-oss"].tokens), "auto")
    stops = on.encode("<|call|><|return|>")
    constraint = Constraint.tools(TOOLS, format="openai", tool_choice="book_again")
    if kind == "tag":
        choice = {"type": "function", "function": {"name": "book_again"}}
        theirs = xgrammar.get_model_structural_tag("harmony", TOOLS, choice, reasoning="disabled")
        constraint = Constraint.structural_tag(theirs)
    for budget in range(60, 160, 10):
        grammar = on.grammar(constraint, max_tokens=budget, stop_token_ids=stops)
        text = wander(on, grammar, random.Random(budget), "<|channel|>")
        assert text.endswith("}") and "<|call|>" not in text


@pytest.mark.parametrize(
    ("limits", "good", "bad"),
    [
        ({}, ["", 'a "b"\n'], ["a</v>b", "a</parameter>"]),
        ({"minLength": 1, "maxLength": 2}, ["é", "ab"], ["", "abc"]),
        ({"enum": ["a b", "c"]}, ["a b"], ['"c"']),
        ({"pattern": "^a+$", "not": {"const": "aa"}}, ["a", "aaa"], ["aa", "b"]),
    ],
)
def test_a_string_in_an_xml_style_is_raw_text(auto, limits, good, bad):
    content = schema({"type": "string"} | limits, style="qwen_xml")
    tag = {"type": "tag", "begin": "<v>", "content": content, "end": "</v>"}
    allowed = [t for t in good + bad if auto.passes(Constraint.structural_tag(tag), f"<v>{t}</v>")]
    assert allowed == good
