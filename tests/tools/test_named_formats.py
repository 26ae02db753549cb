"""What models really write in the named formats, and what the parser makes of drafts and faults."""

import random

import pytest
from families import tokenizer_for

from structured_output import Constraint, Reasoning, StructuredOutputError, ToolCall, ToolCallParser
from structured_output.formats.named import FORMATS
from structured_output.tools.writer import write_calls

HARMONY = "<|channel|> <|message|> <|constrain|> <|start|> <|end|> <|call|> <|return|>"
PROPERTIES = {
    "text": {"type": "string"},
    "on": {"type": "boolean"},
    "label": {"type": ["string", "null"]},
}
SAVE = [{"name": "save", "parameters": {"type": "object", "properties": PROPERTIES}}]
ANALYSIS = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
TO_SAVE = '<|channel|>commentary to=functions.save <|constrain|>json<|message|>{"text":"a"}<|call|>'


def coder(**arguments):
    members = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in arguments.items())
    return f"<tool_call>\n<function=save>\n{members}</function>\n</tool_call>"


def hermes(text):
    return f'<tool_call>\n{{"name": "save", "arguments": {{"text": "{text}"}}}}\n</tool_call>'


def outcome(source, text, **options):
    """The content and the calls, which must not depend on how the text is cut into pieces."""
    found, rng = [], random.Random(0)
    for size in (len(text), 1, 3, None):
        parser, at, is_fine = ToolCallParser(source, **options), 0, True
        try:
            while at < len(text):
                parser.feed(text[at : (at := at + (size or rng.randint(1, 20)))])
            parser.finish()
        except StructuredOutputError:
            is_fine = False
        found.append((parser.content if is_fine else None, parser.calls))
    assert all(each == found[0] for each in found), found
    return found[0]


@pytest.fixture(scope="module")
def on(drivers):
    return drivers(tokenizer_for(HARMONY), "auto")


@pytest.mark.parametrize(
    ("form", "text", "arguments"),
    [
        ("qwen3_coder", coder(on=True, label=None) + "\n", {"on": True, "label": None}),
        ("qwen3_coder", coder(text="None"), {"text": "None"}),
        (
            "qwen3_coder",
            coder(text="<a></parameter></a> </parameter> b"),
            {"text": "<a></parameter></a> </parameter> b"},
        ),
        ("pythonic", r"""[save(text='it\'s "late"')]""", {"text": 'it\'s "late"'}),
        ("lfm2", "<|tool_call_start|>[save(text='a, b')]<|tool_call_end|>", {"text": "a, b"}),
        ("openai", TO_SAVE, {"text": "a"}),
    ],
)
def test_a_models_own_spelling_is_allowed_and_read(on, form, text, arguments):
    constraint = Constraint.tools(SAVE, format=form, tool_choice="required")
    assert on.passes(constraint, text)
    assert outcome(constraint, text) == ("", [ToolCall("save", arguments)])


@pytest.mark.parametrize("value", ["a</parameter>\nb", "a</parameter>", "</parameter></function>"])
def test_a_string_cannot_hold_what_the_parser_takes_for_its_end(on, value):
    assert not on.passes(Constraint.tools(SAVE, format="qwen3_coder"), coder(text=value))


def test_gpt_oss_may_think_and_write_a_preamble(on):
    constraint, reasoning = (
        Constraint.tools(SAVE, format="openai"),
        Reasoning.preset("gpt-oss-tools"),
    )
    prompt = on.encode(
        f"{ANALYSIS}<|channel|>final<|message|>Hi.<|end|><|start|>user<|message|>Go.<|end|><|start|>assistant"
    )
    preamble = "<|channel|>commentary<|message|>Saving.<|end|><|start|>assistant"
    for text in (ANALYSIS + TO_SAVE, TO_SAVE, ANALYSIS + preamble + TO_SAVE):
        assert on.takes(on.grammar(constraint, reasoning=reasoning, prompt_token_ids=prompt), text)
        assert outcome(constraint, text)[1] == [ToolCall("save", {"text": "a"})]
    assert outcome(constraint, preamble + TO_SAVE)[0] == "Saving."


@pytest.mark.parametrize(
    ("text", "thinking", "called"),
    [
        (f"<think>Perhaps {hermes('a')} No.</think>\n\n{hermes('b')}", None, "b"),
        (f"<think>Perhaps <tool_call> or not.</think>{hermes('b')}", None, "b"),
        (f"Perhaps {hermes('a')} No.</think>{hermes('b')}", True, "b"),
        (f"Perhaps {hermes('a')} No.</think>{hermes('b')}", None, "b"),
        (f"{hermes('a')} It ends with </think>.{hermes('b')}", False, "ab"),
        (f"{hermes('a')} It ends with </think>.", None, "a"),
        (f"<think>I forget to close this. {hermes('a')}\n{hermes('b')}", None, "ab"),
        (f"<think>Perhaps {hermes('a')} or perh", None, ""),
    ],
)
def test_a_call_inside_a_thought_is_only_a_draft(text, thinking, called):
    content, calls = outcome(Constraint.tools(SAVE), text, thinking=thinking)
    assert (hermes("a") in content) == (hermes("a") in text and "a" not in called)
    assert "".join(call.arguments["text"] for call in calls) == called


def test_a_malformed_call_is_not_left_in_calls():
    good = "<tool_call>save<arg_key>text</arg_key><arg_value>a</arg_value></tool_call>"
    bad = good.replace(">a<", ">grep '</arg_value>' log<")
    constraint = Constraint.tools(SAVE, format="glm47")
    assert outcome(constraint, good + bad) == (None, [ToolCall("save", {"text": "a"})])


@pytest.mark.parametrize(
    "form",
    [
        "hermes",
        "llama3_json",
        "pythonic",
        "qwen3_coder",
        "openai",
        "mistral",
        "gemma4",
        "kimi_k3",
        "deepseek_v32",
    ],
)
def test_whole_and_streamed_parsing_agree_on_damaged_calls(form):
    calls = [ToolCall("save", {"text": "a b", "on": True}), ToolCall("save", {"label": None})]
    whole, rng = write_calls(FORMATS[form], calls), random.Random(form)
    assert outcome(form, whole)[1] == calls
    for _ in range(60):
        at = rng.randrange(len(whole))
        outcome(
            form,
            whole[:at]
            + rng.choice(["", " ", "x", '"', "<"])
            + whole[at + rng.choice([0, 1, 5, 999]) :],
        )


def test_a_tool_whose_schema_negates_an_object_compiles_in_xml(on):
    branch = {
        "if": {"properties": {"b": {"const": None}}},
        "else": {"additionalProperties": {"type": "object"}},
    }
    tools = [{"name": "f", "parameters": {"oneOf": [{}, branch]}}]
    constraint = Constraint.tools(tools, format="mimo", closed=False, tool_choice="required")
    assert on.passes(
        constraint, "<tool_call><function=f><parameter=b>1</parameter></function></tool_call>"
    )
    assert not on.passes(
        constraint, "<tool_call><function=f><parameter=b>null</parameter></function></tool_call>"
    )
