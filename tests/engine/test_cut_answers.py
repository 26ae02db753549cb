"""An answer that the budget changed is no success."""

import json

import pydantic
import pytest

from structured_output import Constraint, Reasoning, StructuredOutputError


def send_money(amount: int, to: str):
    """Send money to a person."""


class Person(pydantic.BaseModel):
    name: str = ""
    tags: list[int] = []
    age: int = 0


def test_a_call_with_invented_values_is_not_handed_over(engine):
    prompt = "Send 2500 to Bob Stone"
    tools = Constraint.tools([send_money], tool_choice="required", parallel_tool_calls=False)
    whole = engine.generate(prompt, tools)
    assert whole.parsed == ({"amount": 2500, "to": "Bob Stone"},)
    tight = len(whole.token_ids) - 6
    with pytest.raises(StructuredOutputError, match=r"/0/.*budget=True") as raised:
        engine.generate(prompt, tools, max_tokens=tight)
    cut = raised.value.result
    assert (cut.finish_reason, cut.parsed, cut.tool_calls) == ("length", None, ())
    assert cut.budget_forced and cut.budget_overrides and tools.explain(cut.text) is None
    accepted = engine.generate(prompt, tools, max_tokens=tight, budget=True)
    assert (accepted.finish_reason, accepted.text) == ("stop", cut.text) and accepted.tool_calls


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize(
    "document", [{"name": "Ada 1 2", "tags": [10, 2], "age": 36}, {"tags": [], "name": "é😀 "}]
)
def test_at_every_budget_a_success_is_the_models_own_document(puppet, tokenizer, document, indent):
    text = json.dumps(document, indent=indent, ensure_ascii=False)
    length, reasons = len(tokenizer.encode(text)) + 1, {}
    for budget in range(2, length + 1):
        (result,) = puppet.wants(text).generate_many(["Go."], Person, max_tokens=budget)
        Person.model_validate_json(result.text)
        assert (result.finish_reason == "stop") == (result.value == document), result
        assert (result.parsed is None) == (result.finish_reason == "length")
        reasons[budget] = result.finish_reason
    assert (reasons[2], reasons[length]) == ("length", "stop")


def test_lost_whitespace_is_no_loss(puppet, tokenizer):
    text = '{"age": 36\n\n\n   }'
    result = puppet.wants(text).generate("Go.", Person, max_tokens=len(tokenizer.encode(text)))
    assert result.parsed == Person(age=36) and result.budget_forced and not result.budget_overrides
    call = '<tool_call>\n{"name": "Person", "arguments": {}}\n</tool_call>'
    budget = len(tokenizer.encode(call)) + 1
    result = puppet.wants(call, "\n").generate("Go.", Constraint.tools([Person]), max_tokens=budget)
    assert result.budget_forced and result.parsed == (Person(),)
    content = {"type": "json_schema", "json_schema": Person.model_json_schema()}
    tag = {"format": {"type": "tag", "begin": "<a>", "content": content, "end": "</a>"}}
    tagged = f"<a>{text}</a>"
    result = puppet.wants(tagged).generate(
        "Go.", Constraint.structural_tag(tag), max_tokens=len(tokenizer.encode(tagged))
    )
    assert result.budget_forced and "".join(result.text.split()) == "".join(tagged.split())


def test_free_text_and_thinking_that_were_cut_are_no_success(puppet):
    with pytest.raises(StructuredOutputError, match="did not fit"):
        list(puppet.wants("one two three four").stream("Go.", Constraint.regex(".*"), max_tokens=3))
    engine = puppet.wants("so " * 30, "</think>", "1")
    with pytest.raises(StructuredOutputError, match="did not fit"):
        engine.generate("Go.", int, reasoning=Reasoning(), max_tokens=20)
