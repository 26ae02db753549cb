"""`ChatFormat.of`, held against real chat templates and against small ones of our own."""

import copy
import json
import pickle
import random
import re
import time
from collections import Counter

import jsonschema
import pytest
from chat_turns import (
    AS_JSON,
    AS_PYTHON,
    as_elements,
    read_templates,
    template_that_writes,
    tokenizer_of,
    tokenizer_with,
    verdicts,
)
from families import FULL, SCHEMAS, SHORT, TOOLS, wander
from gguf_files import write_model

from structured_output import (
    ChatFormat,
    Constraint,
    ConstraintError,
    Reasoning,
    TokenizerError,
    ToolCallParser,
)

#: These templates do not escape an apostrophe or a tab, though they write strings as Python does.
UNESCAPED = {
    ("llama.cpp/LFM2.5-8B-A1B", "quotes and markup"),
    ("trl/lfm2_2_5_v4", "multi-line"),
    ("trl/lfm2_2_5_vl", "multi-line"),
}
HERMES = template_that_writes(f"<tool_call>\n{AS_JSON}\n</tool_call>".replace("\n", "{{ '\\n' }}"))
CDATA = "{% if v is string and '<' in v %}<![CDATA[{{ v }}]]>{% else %}VALUE{% endif %}"
SHAPES = {
    "a list after a word": template_that_writes(AS_JSON, "functools[", ", ", "]"),
    "a code block": template_that_writes(AS_JSON, "Action:\n```json\n[", ",\n", "]\n```"),
    "the name last": template_that_writes("<do>{{ c | tojson(sort_keys=true) }}</do>"),
    "the name as a key": template_that_writes("<do>{{ {c.name: c.arguments} | tojson }}</do>"),
    "a nested object": template_that_writes(
        '<do>{{ {"type": "function", "function": c} | tojson }}</do>'
    ),
    "a counter": template_that_writes(
        "<do n={{ loop.index }}>{{ c.name }}:{{ c.arguments | tojson }}</do>"
    ),
    "Python with JSON's words": template_that_writes(AS_PYTHON, "<calls>", "\n", "</calls>"),
    "Python's dictionary": template_that_writes(
        "<do>{{ c.name }} {{ dict(c.arguments.items() | list) }}</do>"
    ),
    "keys as tags": template_that_writes(as_elements("<do NAME>", "<KEY>VALUE</KEY>", "</do>")),
    "a word in brackets": template_that_writes("[Tool: {{ c.name }}] {{ c.arguments | tojson }}"),
    "a list in an object": template_that_writes(AS_JSON, '{"tool_calls": [', ", ", "]}"),
    "a bare list": template_that_writes(AS_JSON, "[", ", ", "]"),
    "a call as Python prints it": template_that_writes("<do>{{ c }}</do>"),
    "CDATA": template_that_writes(as_elements("<do NAME>", f'<a k="KEY">{CDATA}</a>', "</do>")),
    "signs that are no tags": template_that_writes(
        as_elements("%%do NAME\n", "%%key KEY%%is VALUE%%end\n", "%%done")
    ),
}


@pytest.fixture(scope="module")
def templates(data):
    return read_templates(data)


@pytest.fixture(scope="module")
def one_of_each(templates):
    """Of the templates that write the same turns, only the first."""
    distinct = {
        tuple(t["output"] for t in row["turns"]): row for row in reversed(templates.values())
    }
    return list(distinct.values())


def misses_of(rows):
    found, count = set(), Counter()
    for row in rows:
        own = ChatFormat.of(tokenizer := tokenizer_of(row), **row["options"])
        results = verdicts(row, tokenizer, own, own.reasoning)
        count.update(results)
        found |= {
            (row["id"], t["case"])
            for t, v in zip(row["turns"], results, strict=True)
            if v != "pass"
        }
    return found, count


def test_the_turns_of_real_templates_pass_with_no_format_named(templates):
    misses, count = misses_of(templates.values())
    assert misses == UNESCAPED and count == {"pass": 2670, "masked": 3}


@pytest.mark.parametrize("brackets", ["<>", "«»", ("@@", "@@")], ids="".join)
def test_they_pass_with_their_markers_renamed(one_of_each, brackets):
    misses, count = misses_of(renamed(row, brackets) for row in one_of_each)
    assert misses <= UNESCAPED and count["pass"] > 1000


def renamed(row, brackets):
    written = "".join(turn["prompt_end"][-30:] + turn["output"] for turn in row["turns"])
    markers = {
        *re.findall(r'<[^<>\s"=]{4,}>|\[/?[A-Z_]+\]', written),
        *row["controls"],
        *row["stops"],
    }
    # A template may put a marker together from parts, and then it keeps its name.
    whole = [m for m in markers if m in row["template"] and m not in ("<text>", "</text>")]
    alone = sorted(m for m in whole if not any(m != o and (m in o or o in m) for o in markers))
    names = {}
    for letter, marker in zip("abcdefghijklmnopqrstuvwxyz", alone, strict=False):
        word = re.sub(r"[^A-Za-z]", "", marker)[::-1]
        if brackets != "<>":
            word += letter
        elif not re.fullmatch(r"</?\w+>", marker):
            word = f"|{word}{letter}|"
        # Some of Mistral's templates would escape angle brackets.
        start, end = "[]" if brackets == "<>" and marker[0] == "[" else brackets
        names[marker] = start + "/" * ("/" in marker) + word + end
    pattern = re.compile("|".join(map(re.escape, names)) or "(?!)")

    def rename(value):
        if isinstance(value, str):
            return pattern.sub(lambda found: names[found[0]], value)
        return list(map(rename, value))

    turns = [
        turn | {key: rename(turn[key]) for key in ("output", "prompt_end")} for turn in row["turns"]
    ]
    return (
        row
        | {key: rename(row[key]) for key in ("template", "controls", "stops")}
        | {"turns": turns}
    )


def test_named_formats_take_the_turns_of_their_own_templates(templates):
    wanted = [
        "trl/gptoss",
        "trl/nemotron_3_nano",
        "trl/qwen3_coder",
        "trl/gemma4",
        "llama.cpp/MiniMax-M2",
    ]
    for row in map(templates.get, wanted):
        reasoning = row["preset"] and Reasoning.preset(row["preset"])
        assert set(verdicts(row, tokenizer_of(row), row["format"], reasoning)) == {"pass"}, row[
            "id"
        ]


def test_random_outputs_in_learnt_formats_are_valid_calls(drivers, one_of_each):
    for row in one_of_each:
        own = ChatFormat.of(tokenizer := tokenizer_of(row), **row["options"])
        check_random_outputs(drivers(tokenizer, "auto"), own)


def check_random_outputs(on, own):
    constraint = Constraint.tools(TOOLS, format=own, tool_choice="required")
    for seed in range(3):
        text = wander(on, on.grammar(constraint, max_tokens=700), random.Random(seed))
        calls = ToolCallParser(constraint).parse(text).calls
        assert calls, text
        for call in calls:
            jsonschema.validate(call.arguments, SCHEMAS[call.name])


@pytest.mark.parametrize("shape", SHAPES)
def test_other_shapes_of_call_are_learnt(drivers, shape):
    own = ChatFormat.of(tokenizer := tokenizer_with(SHAPES[shape]))
    calls = [{"function": vars(call)} for call in (FULL, SHORT)]
    turn = tokenizer.apply_chat_template(
        [{"role": "assistant", "tool_calls": calls}], tokenize=False
    )
    output = turn.partition("\n")[2].removesuffix("<end>")
    constraint, on = Constraint.tools(TOOLS, format=own), drivers(tokenizer, "auto")
    assert on.passes(constraint, output) and on.passes(constraint, "Some text.")
    assert not on.passes(constraint, output.replace("seats", "beds"))
    for text in (output, f"Sure.{output}"):
        assert on.passes(constraint, text)
        assert ToolCallParser(constraint).parse(text).calls == [FULL, SHORT]
    check_random_outputs(on, own)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("<do>{{ c.name }}</do>", "leaves out a call's name or its arguments"),
        ("{{ c.name }} {{ c.arguments | tojson }}", "nothing tells its calls from text"),
        (as_elements("<do NAME>", "KEY: VALUE\n", "</do>"), "nothing marks the start and the end"),
        (AS_PYTHON.replace("v | tojson", "v | string | tojson").join("[]"), "in a fresh turn"),
        (
            as_elements(
                "<do NAME>", "<a KEY>{{ v | e if v is string else v | tojson }}</a>", "</do>"
            ),
            "changes the text",
        ),
        ("{{ raise_exception('No tools, please.') }}", "raised No tools, please"),
    ],
)
def test_what_cannot_be_learnt_is_refused_with_the_cause(call, cause):
    with pytest.raises(TokenizerError, match=f"{cause}.*; name a format"):
        ChatFormat.of(tokenizer_with(template_that_writes(call)))


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            "finish",
        ),
        ("{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}", "finish"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        ("{{ raise_exception('Out of order.') }}", "raised Out of order"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{% if %}", "raised Expected an expression"),
        (None, "no chat template"),
    ],
)
def test_a_template_that_loops_or_raises_gives_a_quick_error(template, cause):
    tokenizer, began = tokenizer_with(template), time.thread_time()
    for _ in range(20):
        with pytest.raises(TokenizerError, match=cause):
            ChatFormat.of(tokenizer)
    assert time.thread_time() - began < 5


def test_a_template_is_rendered_once_for_each_tokenizer_and_its_options():
    tokenizer, calls = tokenizer_with(HERMES), []
    apply = tokenizer.apply_chat_template
    tokenizer.apply_chat_template = lambda *a, **k: calls.append(k) or apply(*a, **k)
    own, count = ChatFormat.of(tokenizer), len(calls)
    assert (
        ChatFormat.of(tokenizer) == own == pickle.loads(pickle.dumps(own)) and len(calls) == count
    )
    ChatFormat.of(tokenizer, mood="calm")
    assert calls[-1]["mood"] == "calm"
    tokenizer.chat_template = SHAPES["CDATA"]
    assert ChatFormat.of(tokenizer) != own


def test_thinking_and_stop_tokens_are_learnt(templates):
    def learnt(name, **options):
        own = ChatFormat.of(tokenizer_of(templates[name]), **options)
        return (
            own.reasoning.start.strip(),
            own.reasoning.end,
            own.opens_thinking,
            set(own.stop_tokens),
        )

    think = ("<think>", "</think>")
    assert learnt("trl/qwen3_5_think") == (*think, True, {"<|im_end|>"})
    assert learnt("trl/qwen3_5_think", enable_thinking=False) == (*think, False, {"<|im_end|>"})
    assert learnt("trl/glm4moe") == (*think, False, {"<|user|>", "<|observation|>"})
    assert learnt("trl/gptoss")[::3] == (
        "<|channel|>analysis<|message|>",
        {"<|call|>", "<|return|>"},
    )
    assert ChatFormat.of(tokenizer_of(templates["trl/llama3_1"])).reasoning is None


def test_a_turns_own_end_is_its_stop_token_though_another_ends_the_conversation():
    template = (
        HERMES.replace("{{ eos_token }}", "<over> ")
        + "{{ eos_token * (not add_generation_prompt) }}"
    )
    assert ChatFormat.of(tokenizer_with(template, ["<over>"])).stop_tokens == ("<over>",)


def test_a_template_that_needs_a_system_message_is_learnt():
    guard = "{{ raise_exception('A system message, please.') if messages[0].role != 'system' }}"
    assert ChatFormat.of(tokenizer_with(guard + HERMES)) == ChatFormat.of(tokenizer_with(HERMES))


def test_a_template_with_no_calls_has_no_format(tokenizer):
    own = ChatFormat.of(tokenizer)
    assert (own.calls, own.reasoning, own.stop_tokens) == (None, None, ("<|im_end|>",))
    assert Constraint.tools(TOOLS, format=own) == Constraint.tools(TOOLS)


def test_a_gguf_files_template_is_learnt(tiny_model, sentencepiece, tmp_path):
    tokenizer = copy.copy(sentencepiece)
    tokenizer.chat_template = SHAPES["a list after a word"]
    own = ChatFormat.of(write_model(tmp_path / "model.gguf", tiny_model, tokenizer))
    assert own == ChatFormat.of(tokenizer) and own.calls.marker == "functools"


def test_the_manager_refuses_to_assume_a_format_that_the_template_does_not_write(
    drivers, one_of_each
):
    taken = 0
    for row in one_of_each:
        manager = drivers(tokenizer_of(row), "auto").manager
        error = manager.grammar_init(Constraint.tools(TOOLS)).exception()
        assert (error is None) == (row["format"] == "hermes"), row["id"]
        assert error is None or (
            isinstance(error, ConstraintError) and "ChatFormat.of(tokenizer)" in str(error)
        )
        assert manager.grammar_init(Constraint.tools(TOOLS, format="hermes")).result()
        taken += error is None
    assert 5 < taken < len(one_of_each) - 30


def test_a_learnt_format_serves_a_request_body_and_an_explanation():
    own = ChatFormat.of(tokenizer_with(SHAPES["a list after a word"]))
    constraint = Constraint.from_request({"tools": TOOLS}, tool_format=own)
    call = f"functools[{json.dumps(vars(SHORT))}]"
    assert constraint.explain(call) is None and constraint.explain(call.replace('"123"', "123"))
    assert ToolCallParser(own).parse(call).calls == [SHORT]
