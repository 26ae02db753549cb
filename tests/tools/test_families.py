"""Every family's calls, judged by xgrammar's tag for it and by `jsonschema`."""

import json
import random
import re
from collections import Counter
from dataclasses import replace
from itertools import product

import jsonschema
import pytest
import xgrammar
from families import CHOICES, FAMILIES, FULL, SCHEMAS, SHORT, TOOLS, tokenizer_for, wander
from schema_strategies import SCHEMAS as ANY_SCHEMA
from schema_strategies import drawn
from xgrammar.builtin_structural_tag import _structural_tag_registry

from structured_output import Constraint, Reasoning, StructuredOutputError, ToolCall, ToolCallParser

#: With thinking off, xgrammar's tag for this model has the output close the thinking.
CLOSED_THINKING = {"minimax": "\n</think>\n\n\n\n"}
#: One family for each way of writing arguments.
#: What real templates or a format's guide write, and xgrammar's tags lack.
OTHER_SPELLINGS = {
    "gemma4": {":None": ":null"},
    "minimax_m2": {r"\A\n+(?=<minimax:tool_call>)": "\n"},
    "openai": {
        r"(commentary to=functions\.\w+) <": r"\1<",
        r"<\|channel\|>commentary<\|message\|>[^|]*\|end\|><\|start\|>assistant": "",
    },
    "qwen3_coder": {
        r"</tool_call>\n*(?=<tool_call>)": "</tool_call>\n",
        r"</tool_call>\n\Z": "</tool_call>",
        "True": "true",
        "False": "false",
        "None": "null",
    },
}
STYLES = ["qwen3-coder", "glm-4.7", "deepseek-v4", "kimi-k3", "minimax-m3", "cohere", "gemma-4"]
STYLES += ["functiongemma", "pythonic"]


@pytest.fixture(scope="module", params=FAMILIES)
def family(request):
    return FAMILIES[request.param]


@pytest.fixture(scope="module", params=["control tokens", "text"])
def on(request, drivers, family):
    return drivers(tokenizer_for(family.tokens, request.param != "text"), "auto")


def their_tag(family, choice):
    return xgrammar.get_model_structural_tag(
        family.theirs, TOOLS, choice, reasoning="disabled", any_order=True
    )


def judge(tag):
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1)
    compiled = compiler.compile_structural_tag(tag)

    def accepts(text):
        matcher = xgrammar.GrammarMatcher(compiled, terminate_without_stop_token=True)
        return matcher.accept_string(text.encode()) and matcher.is_terminated()

    return accepts


def parsed_in_pieces(constraint, text, rng):
    """The calls, once it is shown that a stream of any pieces gives the same."""
    whole, parser = ToolCallParser(constraint).parse(text), ToolCallParser(constraint)
    deltas, at = [], 0
    while at < len(text):
        size = rng.choice([1, 1, 2, 7])
        deltas += parser.feed(text[at : at + size])
        at += size
    deltas += parser.finish()
    assert (parser.calls, parser.content) == (whole.calls, whole.content), text
    assert "".join(delta.content for delta in deltas) == whole.content
    for index, call in enumerate(whole.calls):
        own = [delta for delta in deltas if delta.index == index]
        assert [delta.name for delta in own if delta.name] == [call.name]
        assert json.loads("".join(delta.arguments for delta in own)) == call.arguments
    return whole.calls


def one_argument(schema, family):
    inner = {"$id": "x", **schema} if type(schema) is dict else schema
    tool = {"name": "f", "parameters": {"properties": {"x": inner}, "required": ["x"]}}
    return Constraint.tools([tool], format=family.format, tool_choice="f")


def test_every_family_of_xgrammar_is_here():
    assert {family.theirs for family in FAMILIES.values()} >= set(_structural_tag_registry)


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_calls_as_the_template_writes_them_are_allowed_and_parsed(on, family, choice):
    tools = [*TOOLS, {"name": "ping"}]
    constraint = Constraint.tools(tools, format=family.format, tool_choice=choice)
    for calls in ([FULL], [SHORT, ToolCall("ping", {}), FULL]):
        text = family.write(calls)
        assert on.passes(constraint, text)
        assert parsed_in_pieces(constraint, text, random.Random(0)) == calls
        assert not ToolCallParser(constraint).parse(text).content


@pytest.mark.parametrize(
    "change",
    [
        {"seats": 9},
        {"seats": "two"},
        {"area": "roof"},
        {"dishes": ["a", "a"]},
        {"bill": {}},
        {"x": 1},
    ],
    ids=str,
)
def test_wrong_arguments_are_not_allowed(on, family, change):
    constraint = Constraint.tools(TOOLS, format=family.format, tool_choice="required")
    grammar = on.grammar(constraint)
    assert not on.takes(grammar, family.write([replace(FULL, arguments=FULL.arguments | change)]))
    assert not on.takes(grammar, family.write([ToolCall("book", {"seats": 1})]))


@pytest.mark.parametrize("choice", CHOICES, ids=["auto", "none", "required", "named"])
def test_random_outputs_end_in_time_and_are_valid(on, family, choice):
    constraint = Constraint.tools(TOOLS, format=family.format, tool_choice=choice)
    accepts = judge(their_tag(family, choice)) if family.theirs else None
    written, called = family.write([SHORT]), 0
    least = len(on.encode(family.write([ToolCall("book", {"guest": "", "seats": 1})]))) + 8
    for seed in range(10):
        rng = random.Random(seed)
        grammar = on.grammar(constraint, max_tokens=least + seed**2 * 3)
        text = wander(on, grammar, rng, written[: written.index("book")] * (seed % 3 > 0))
        usual = text
        for ours, theirs in OTHER_SPELLINGS.get(family.format, {}).items():
            usual = re.sub(ours, theirs, usual)
        assert not accepts or accepts(CLOSED_THINKING.get(family.theirs, "") + usual), text
        calls = parsed_in_pieces(constraint, text, rng)
        for call in calls:
            jsonschema.validate(call.arguments, SCHEMAS[call.name])
        assert calls or choice in ("auto", "none")
        assert len(calls) == 1 or isinstance(choice, str)
        called += len(calls)
    assert bool(called) == (choice != "none")


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_xgrammars_own_tag_is_enforced(on, family, choice):
    if not family.theirs:
        pytest.skip("xgrammar has no tag for it")
    tag = their_tag(family, choice)
    constraint, accepts = Constraint.structural_tag(tag), judge(tag)
    before = CLOSED_THINKING.get(family.theirs, "")
    assert on.passes(constraint, before + family.write([FULL, SHORT]))
    assert not on.passes(constraint, before + family.write([ToolCall("book", {"seats": 1})]))
    for seed in range(4):
        text = wander(on, on.grammar(constraint, max_tokens=300), random.Random(seed))
        assert accepts(text), text


def test_a_call_that_is_cut_off_is_an_error(family):
    text = family.write([SHORT, FULL])
    parser = ToolCallParser(Constraint.tools(TOOLS, format=family.format))
    parser.feed(text[: text.index("say")])
    with pytest.raises(StructuredOutputError, match="ends inside tool call 1"):
        parser.finish()
    assert parser.calls == [SHORT]


def test_a_named_backend_gives_the_same_verdicts(drivers, family, backend):
    on = drivers(tokenizer_for(family.tokens, family.format == "functiongemma"), backend)
    for options in ({}, {"otherwise": {"type": "array"}}):
        constraint = Constraint.tools(TOOLS[1:], format=family.format, **options)
        assert on.passes(constraint, family.write([SHORT, SHORT]))
        assert not on.passes(constraint, family.write([replace(SHORT, arguments={})]))


@pytest.mark.parametrize("name", STYLES)
def test_arguments_in_any_style_have_the_guarantees_of_json(drivers, name):
    family, compared = FAMILIES[name], 0
    on = drivers(tokenizer_for(family.tokens), "auto")
    for schema, budget in product(drawn(ANY_SCHEMA, 60), (130, 200, 400)):
        constraint = one_argument(schema, family)
        future = on.manager.grammar_init(constraint, max_tokens=budget)
        if not future.exception():
            text = wander(on, future.result(), random.Random(budget))
            (call,) = parsed_in_pieces(constraint, text, random.Random(budget))
            jsonschema.validate(call.arguments["x"], schema)
            compared += 1
    assert compared > 100


@pytest.mark.parametrize("name", STYLES)
def test_a_mask_has_just_the_tokens_that_the_matcher_takes(drivers, name):
    family = FAMILIES[name]
    on = drivers(tokenizer_for(family.tokens, name != "gemma-4"), "auto")
    tool = {"name": "any", "parameters": {"type": "object"}}
    grammar = on.grammar(Constraint.tools([*TOOLS, tool], format=family.format))
    for token in on.encode(family.write([FULL, replace(FULL, name="any")])):
        taken = {other for other in range(len(on.pieces)) if grammar.validate([other])}
        assert on.allowed(grammar) == taken
        assert grammar.accept([token])


@pytest.mark.parametrize("name", STYLES)
def test_the_official_suites_verdicts_hold_in_any_style(drivers, data, name):
    family, verdicts = FAMILIES[name], Counter()
    on = drivers(tokenizer_for(family.tokens), "auto")
    for path in sorted(data.glob("json-schema-test-suite/**/draft2020-12/*.json")):
        for group in json.loads(path.read_text("utf-8")):
            constraint = one_argument(group["schema"], family)
            future = on.manager.grammar_init(constraint)
            for case in () if future.exception() or path.stem == "format" else group["tests"]:
                call = ToolCall("f", {"x": case["data"]})
                text = family.write([call])
                is_taken = on.takes(future.result(), text)
                # Where a style cannot tell "1" from 1, the text may stand for another value.
                if is_taken and ToolCallParser(constraint).parse(text).calls == [call]:
                    assert case["valid"] or type(case["data"]) is bool, (group, case)
                verdicts[is_taken] += case["valid"]
    assert verdicts[True] > 9 * verdicts[False] > 0


@pytest.mark.parametrize("name", ["llama", "pythonic", "hermes", "deepseek-v4", "minimax-m2"])
def test_a_blank_line_after_thinking_leaves_both_a_call_and_an_answer(drivers, backend, name):
    family, thinking = FAMILIES[name], Reasoning.preset("deepseek")
    on = drivers(tokenizer_for(family.tokens), backend)
    for options in ({}, {"otherwise": {"type": "integer"}}):
        constraint = Constraint.tools(TOOLS[1:], format=family.format, **options)
        grammar = on.grammar(constraint, reasoning=thinking)
        for answer in (family.write([SHORT]).lstrip(), "12"):
            assert on.takes(grammar, f"Hm.</think>\n\n{answer}")
