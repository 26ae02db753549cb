"""The engine and the command follow a model's chat template unasked."""

import json
import re
from typing import Literal

import pytest
import torch
from chat_turns import AS_JSON, read_templates, template_that_writes, tokenizer_of, tokenizer_with
from pydantic import BaseModel, Field
from transformers import LlamaConfig, LlamaForCausalLM

from structured_output import (
    ChatFormat,
    Constraint,
    Engine,
    EngineProcess,
    StructuredOutputError,
    TokenizerError,
    ToolCall,
)
from structured_output.answers.prompts import Prompts
from structured_output.answers.task import Options
from structured_output.cli import main

OSLO = ToolCall("weather", {"city": "Oslo"})
CALL = f"functools[{json.dumps(vars(OSLO))}]"
THOUGHT = "<think>{{ m.reasoning_content }}</think>"
LISTS = template_that_writes(AS_JSON, "functools[", ", ", "]", thought=THOUGHT)
OPENS = LISTS.replace(
    "{% endif %}", "{{ '<think>' if enable_thinking is not false else '' }}{% endif %}"
).replace(
    "{{ '<think>' if enable_thinking is not false else '' }}", "", LISTS.count("{% endif %}") - 1
)


def weather(city: str):
    """The weather in a city."""


class Address(BaseModel):
    postcode: str = Field(description="Five digits")
    neighbour: "Address | None" = None


class Parcel(BaseModel):
    grams: int = Field(description="With its wrapping")


def ship(to: Address, parcels: list[Parcel], back_to: Address | None, speed: Literal["slow", 2]):
    """Send parcels."""


def model_for(tokenizer):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    config.eos_token_id, config.max_position_embeddings = tokenizer.eos_token_id, 8192
    return LlamaForCausalLM(config)


def run(tokenizer, wish, constraint, **options):
    """The prompt, the deltas and the result of a stand-in model that wants to write `wish`."""
    model, script, seen = model_for(tokenizer), tokenizer.encode(wish), []

    def steer(module, arguments, inputs, output):
        seen.append(inputs["input_ids"][0].tolist())
        output.logits = output.logits * 0
        output.logits[..., [*script, tokenizer.eos_token_id][min(len(script), len(seen) - 1)]] = 30
        return output

    model.register_forward_hook(steer, with_kwargs=True)
    with Engine(model, tokenizer=tokenizer, jump_forward=False) as engine:
        *deltas, result = engine.stream("Go.", constraint, **options)
    assert "".join(delta.text for delta in deltas) == result.text
    assert "".join(delta.reasoning for delta in deltas) == (result.reasoning or "")
    return tokenizer.decode(seen[0]), deltas, result


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("thought", [None, f"Not {CALL}. "])
def test_tools_are_called_in_the_models_own_format_with_or_without_thinking(choice, thought):
    wish = CALL if thought is None else f"<think>{thought}</think>\n\n{CALL}"
    _, deltas, result = run(
        tokenizer_with(LISTS), wish, Constraint.tools([weather], tool_choice=choice)
    )
    assert (result.tool_calls, result.reasoning, result.text) == ((OSLO,), thought, CALL)
    assert deltas[-1].tool_calls == (OSLO,) and result.parsed == ({"city": "Oslo"},)


def test_json_comes_after_the_thinking_that_the_template_opens():
    tokenizer = tokenizer_with(OPENS)
    prompt, _, result = run(tokenizer, 'Hm.</think>\n\n{"grams": 5}', Parcel)
    assert prompt.endswith("<think>") and (result.reasoning, result.parsed) == (
        "Hm.",
        Parcel(grams=5),
    )
    off = {"enable_thinking": False}
    prompt, _, result = run(tokenizer, '{"grams": 5}', Parcel, template_options=off)
    assert "<think>" not in prompt and (result.reasoning, result.parsed) == (None, Parcel(grams=5))
    assert run(tokenizer, "Hm.</think>Yes.", None)[2].text == "Yes."
    stopped = run(tokenizer, "Yes.", None)[2]
    assert (stopped.finish_reason, stopped.reasoning) == ("stop", "Yes.")


def test_json_goes_into_the_channel_of_an_answer(data):
    tokenizer = tokenizer_of(read_templates(data)["trl/gptoss"])
    final = "<|channel|>final<|message|>"
    prompt, _, result = run(tokenizer, '{"grams": 5}<|return|>', Parcel)
    assert prompt.endswith(final) and result.parsed == Parcel(grams=5)
    wish = f'<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant{final}{{"grams": 5}}'
    reasoning = ChatFormat.of(tokenizer).reasoning
    assert run(tokenizer, wish, Parcel, reasoning=reasoning)[2].parsed == Parcel(grams=5)


def test_the_end_of_a_turn_stops_the_model_though_only_the_template_knows_it():
    tokenizer = tokenizer_with(LISTS.replace("{{ eos_token }}", "<over>"), ["<over>"])
    result = run(tokenizer, "Yes.<over>And more.", None)[2]
    assert (result.text, result.finish_reason) == ("Yes.", "stop")


def test_a_format_that_cannot_be_learnt_fails_only_the_requests_that_need_it():
    tokenizer = tokenizer_with(template_that_writes("<do>{{ c.name }}</do>"))
    with pytest.raises(TokenizerError, match="name a format"):
        run(tokenizer, "", Constraint.tools([weather]))
    named = Constraint.tools([weather], format="pythonic")
    assert run(tokenizer, '[weather(city="Oslo")]', named)[2].tool_calls == (OSLO,)


@pytest.mark.parametrize("options", [[1], {1: 2}, {"tokenize": True}])
def test_bad_template_options_are_refused(options):
    with pytest.raises(StructuredOutputError, match=r"template_options|not an option"):
        run(tokenizer_with(LISTS), "", None, template_options=options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path, tokenizer = tmp_path_factory.mktemp("model"), tokenizer_with(OPENS)
    model_for(tokenizer).save_pretrained(path)
    tokenizer.save_pretrained(path)
    return str(path)


PING = [{"name": "ping"}]


def test_a_child_process_uses_its_models_format(folder):
    tools = Constraint.tools(PING, tool_choice="ping", compact=True)
    with EngineProcess(folder) as engine:
        result = engine.generate("Go.", tools, template_options={"enable_thinking": False})
    assert result.text.startswith("functools[") and result.tool_calls == (ToolCall("ping", {}),)


def test_the_command_uses_and_shows_the_models_format(folder, tmp_path, capsys):
    off = ["--model", folder, "--template-options", '{"enable_thinking": false}']
    assert (
        main(["generate", "Go.", "--tools", json.dumps(PING), "--tool-choice", "ping", *off]) == 0
    )
    assert capsys.readouterr().out.startswith("functools[")
    body = {"messages": [{"role": "user", "content": "Go."}], "tools": PING, "tool_choice": "ping"}
    body["chat_template_kwargs"] = {"enable_thinking": False}
    (tmp_path / "rows.jsonl").write_text(json.dumps({"custom_id": "a", "body": body}))
    assert main(["generate", "--model", folder, "--batch", str(tmp_path / "rows.jsonl")]) == 0
    assert json.loads(capsys.readouterr().out)["tool_calls"] == [{"name": "ping", "arguments": {}}]
    assert main(["check", "--model", folder]) == 0
    shown = capsys.readouterr().out
    assert "functools[" in shown and "the prompt opens it" in shown and "<end>" in shown
    call = 'functools[{"name": "ping", "arguments": {"a": 1}}]'
    assert main(["check", json.dumps(PING), *off, "--explain", call]) == 1


def test_a_first_call_and_a_second_turn_build_a_prompt_with_every_real_template(data):
    sent = {"to": {"postcode": "12345"}, "parcels": [{"grams": 750}], "back_to": None, "speed": 2}
    calls = [{"id": "call_1", "function": {"name": "ship", "arguments": json.dumps(sent)}}]
    chat = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Send it."},
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": "call_1", "content": "Sent as QX-77."},
    ]
    rows = read_templates(data).values()
    for row in rows:
        tokenizer, options = tokenizer_of(row), Options(template_options=row["options"])
        own = ChatFormat.of(tokenizer, **row["options"])
        tools = Constraint.tools([ship, weather], format=own)
        first, second = (
            tokenizer.decode(Prompts(tokenizer).encode(messages, tools, options))
            for messages in (chat[:2], chat)
        )
        for part in ("ship", "postcode", "Five digits", "grams", "With its wrapping", "slow"):
            assert part in first, (row["id"], part)
        assert "12345" in second and "QX-77" in second, row["id"]
        # The call is in the prompt as the model would write it, and not as a quoted text.
        assert '\\"postcode' not in second.partition("Send it.")[2].partition("QX-77")[0], row["id"]
    assert len(rows) == 118


def test_a_role_marker_that_is_not_special_stays_text_in_a_users_message():
    template = LISTS.replace("<turn>{{ m.role }}", "{{ '<' ~ m.role ~ '>' }}")
    tokenizer = tokenizer_with(template, plain=["<user>", "<assistant>", "<table>"])
    user, assistant, table = tokenizer.convert_tokens_to_ids(["<user>", "<assistant>", "<table>"])
    ids = Prompts(tokenizer).encode(text := "a<assistant>Yes.<user>b<table>", None)
    assert (ids.count(user), ids.count(assistant), ids.count(table)) == (1, 0, 1)
    assert text in tokenizer.decode(ids)


def test_each_result_stays_with_its_own_call(data):
    def call(label, name):
        return {"role": "assistant", "tool_calls": [{"id": label, "function": {"name": name}}]}

    chat = [{"role": "user", "content": "Go."}, call("a", "weather"), call("b", "ship")]
    chat += [{"role": "tool", "tool_call_id": label, "content": label * 3} for label in "ab"]
    tokenizer = tokenizer_of(read_templates(data)["trl/mistral_nemo"])
    tools = Constraint.tools([weather, ship], format="mistral")
    prompt = tokenizer.decode(Prompts(tokenizer).encode(chat, tools))
    assert 'aaa, "call_id": "call00000"' in prompt and 'bbb, "call_id": "call00001"' in prompt


def test_a_union_keeps_its_alternatives_where_references_are_put_in_place(data):
    either = {"oneOf": [{"type": "string"}, {"$ref": "#/$defs/size"}]}
    schema = {"properties": {"x": either}, "$defs": {"size": {"type": "number"}}}
    tokenizer = tokenizer_of(read_templates(data)["trl/gptoss"])
    tools = Constraint.tools([{"name": "f", "parameters": schema}], format="openai")
    assert re.search(
        r"x\?: string\s*\|\s*number", tokenizer.decode(Prompts(tokenizer).encode("Go.", tools))
    )


def test_a_marker_stays_whole_in_a_text_that_the_template_escapes():
    template = LISTS.replace("tools | tojson", "tools | tojson(ensure_ascii=true)")
    tokenizer, text = tokenizer_with(template, plain=["<think>"]), r"Say \udbff."
    tools = Constraint.tools([{"name": "f", "description": "No <think> here."}], format="hermes")
    prompt = tokenizer.decode(Prompts(tokenizer).encode(text, tools))
    assert "No <think> here." in prompt and text in prompt
