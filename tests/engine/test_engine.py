import re
import threading

import jsonschema
import numpy as np
import pytest
import torch
from support import PERSON

from structured_output import (
    Constraint,
    ConstraintError,
    Engine,
    Reasoning,
    StructuredOutputError,
    generate,
)
from structured_output.compile import builder
from structured_output.loop.sampler import sample

PROMPTS = ["Hi", "Name three colours of the rainbow, please.", "What is 2 + 2?"]


def drain(engine):
    results = {}
    while engine.has_unfinished_requests:
        results |= {result.request_id: result for result in engine.step()}
    return results


def assert_matches_transformers(model, tokenizer):
    prompts = [tokenizer.encode(prompt) for prompt in PROMPTS * 2]
    lengths = [9, 3, 12, 5, 8, 2]
    results = {}
    with Engine(model, tokenizer=tokenizer, max_batch_size=3) as engine:
        for prompt, length in zip(prompts, lengths, strict=True):
            engine.add_request(prompt, max_tokens=length)
            results |= {result.request_id: result for result in engine.step()}
        results |= drain(engine)
    for index, (prompt, length) in enumerate(zip(prompts, lengths, strict=True)):
        alone = model.generate(torch.tensor([prompt]), max_new_tokens=length, do_sample=False)
        assert list(results[index].token_ids) == alone[0, len(prompt) :].tolist()


def test_requests_that_join_and_leave_get_what_transformers_gives_each_alone(model, tokenizer):
    assert_matches_transformers(model, tokenizer)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gpt2", {}),
        ("mistral", {"sliding_window": 4}),
        ("gemma2", {"head_dim": 16, "sliding_window": 4, "attn_implementation": "eager"}),
        ("bloom", {}),
        ("mamba", {"state_size": 4}),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
    ],
)
def test_other_kinds_of_cache_and_position_work(small_model, tokenizer, family, settings):
    assert_matches_transformers(small_model(family, initializer_range=0.5, **settings), tokenizer)


def test_generate_returns_the_text_the_value_and_the_reason(model, backend):
    constraint = Constraint.json_schema(PERSON)
    result = generate("Ada is 36. Describe her as JSON.", constraint, model=model, backend=backend)
    jsonschema.validate(result.value, PERSON)
    assert result.finish_reason == "stop" and result.value["name"] in result.text


def test_a_folder_with_missing_weights_is_refused(tiny_model, sentencepiece, tmp_path):
    tiny_model.save_pretrained(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(
        config.read_text().replace('"num_hidden_layers": 2', '"num_hidden_layers": 3')
    )
    with pytest.raises(StructuredOutputError, match="lacks 9 weights"):
        Engine(tmp_path, tokenizer=sentencepiece)


def test_generate_raises_a_bad_constraint(model):
    with pytest.raises(ConstraintError, match="invalid regular expression"):
        generate("Hi", Constraint.regex("("), model=model)


def test_a_bad_constraint_fails_only_its_own_request(engine):
    phone = engine.add_request("A phone number:", Constraint.regex(r"\d{3}-\d{4}"))
    bad = engine.add_request("Hi", Constraint.grammar("root ::= missing"))
    free = engine.add_request("Tell a long story.", max_tokens=4)
    results = drain(engine)
    assert re.fullmatch(r"\d{3}-\d{4}", results[phone].value)
    assert results[bad].finish_reason == "error" and "'missing'" in str(results[bad].error)
    assert (results[free].finish_reason, results[free].value) == ("length", None)
    assert len(results[free].token_ids) == 4


def test_a_request_waits_for_its_grammar_without_holding_up_others(engine, monkeypatch):
    release, real = threading.Event(), builder.translate
    monkeypatch.setattr(builder, "translate", lambda *a: release.wait(60) and real(*a))
    slow = engine.add_request("Yes?", Constraint.choice(["yes"]))
    free = engine.add_request("Hi", max_tokens=2)
    assert [result.request_id for result in engine.step() + engine.step()] == [free]
    release.set()
    assert drain(engine)[slow].text == "yes"


def test_abort_ends_one_request_and_leaves_the_others_unchanged(engine):
    kept = engine.add_request(PROMPTS[2], max_tokens=6)
    wanted = drain(engine)[kept].token_ids
    running, kept = (engine.add_request(prompt, max_tokens=6) for prompt in PROMPTS[1:])
    engine.step()
    waiting = engine.add_request("Hi", Constraint.json_object())
    assert engine.abort(running) and engine.abort(waiting) and not engine.abort(running)
    results = drain(engine)
    assert [len(results[i].token_ids) for i in (running, waiting)] == [1, 0]
    assert {results[i].finish_reason for i in (running, waiting)} == {"abort"}
    assert results[kept].token_ids == wanted


def test_a_seed_gives_the_same_output_alone_and_in_a_batch(engine):
    options = {"max_tokens": 4, "temperature": 1.5, "top_p": 0.95}
    first = engine.add_request("Hi", seed=1, **options)
    alone = drain(engine)[first].text
    other, same = (engine.add_request("Hi", seed=seed, **options) for seed in (2, 1))
    results = drain(engine)
    assert results[same].text == alone != results[other].text


def test_sampling_follows_temperature_and_top_p():
    logits = np.array([-np.inf, *2 * np.log([0.15, 0.5, 0.05, 0.3])], np.float32)
    shares = np.bincount([sample(logits, 2.0, 0.7, n / 1000) for n in range(1000)]) / 1000
    assert shares.tolist() == pytest.approx([0, 0, 0.5 / 0.8, 0, 0.3 / 0.8], abs=0.002)


@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_logits_that_are_not_finite_give_no_token(temperature):
    rows = np.array([[np.nan, 0], [-np.inf, -np.inf], [-np.inf, 0]], np.float32)
    assert [sample(row, temperature, 0.9, 0.0) for row in rows] == [-1, -1, 1]


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("Hi", {"temperature": -1}, "temperature"),
        ("Hi", {"top_p": 0}, "top_p"),
        ("Hi", {"max_tokens": 0}, "max_tokens"),
        ("Hi", {"constraint": PERSON}, "expected a Constraint"),
        ([], {}, "empty"),
        ([10**6], {}, "outside the vocabulary"),
        ([5] * 9000, {}, "context holds 8,192"),
        ([{"content": "Hi"}], {}, "role"),
    ],
)
def test_a_bad_request_is_refused_and_not_queued(engine, prompt, options, message):
    with pytest.raises(StructuredOutputError, match=message):
        engine.add_request(prompt, **options)
    assert not engine.has_unfinished_requests


def test_a_budget_closes_the_output_unless_it_is_switched_off(engine):
    story, prompt = Constraint.json_schema({"type": "string"}), "Tell a long story."
    steered = engine.add_request(prompt, story, max_tokens=5)
    cut = engine.add_request(prompt, story, max_tokens=5, budget=False)
    refused = engine.add_request(prompt, Constraint.json_schema(PERSON), max_tokens=3)
    nested = Constraint.grammar('root ::= "(((" root ")" | "1 2 3 4"')
    recursive = engine.add_request(prompt, nested, max_tokens=8)
    roomy = engine.add_request("Is water wet?", Constraint.choice(["yes", "no"]))
    results = drain(engine)
    assert results[steered].budget_forced and isinstance(results[steered].value, str)
    assert results[cut].finish_reason == "length" and results[recursive].text == "1 2 3 4"
    assert "needs" in str(results[refused].error)
    assert results[roomy].finish_reason == "stop" and not results[roomy].budget_forced


def test_a_result_parts_reasoning_from_the_answer(engine, tokenizer):
    options = {"reasoning": Reasoning(max_tokens=3), "max_tokens": 40}
    engine.add_request("Describe Ada.", Constraint.json_schema(PERSON), **options)
    (result,) = drain(engine).values()
    jsonschema.validate(result.value, PERSON)
    whole = tokenizer.decode(result.token_ids[:-1])
    assert result.reasoning and whole == f"{result.reasoning}</think>{result.text}"
