"""Drafts in the loop save passes, and change no output."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from support import PERSON

from structured_output import Constraint, Engine, Reasoning
from structured_output.decoding.drafting.drafter import Draft
from structured_output.loop import drafts
from structured_output.loop.costs import PassCosts
from structured_output.loop.request import Request
from structured_output.runtimes.transformers.onednn import reorder_weights

CARD = {
    "type": "object",
    "properties": {
        "full_name": {"type": "string"},
        "home_city": {"type": "string"},
        "is_a_mathematician": {"type": "boolean"},
    },
    "required": ["full_name", "home_city", "is_a_mathematician"],
    "additionalProperties": False,
}
ADA = [{"role": "user", "content": "The mathematician is Ada Lovelace of London. Answer in JSON."}]


def by_hand(model, auto, prompt, constraint):
    """Greedy decoding under the masks, with no cache, engine or draft."""
    grammar, output = auto.grammar(constraint), []
    while not grammar.is_finished:
        with torch.inference_mode():
            logits = model(torch.tensor([prompt + output]), logits_to_keep=1).logits[0]
            auto.manager.masks([grammar]).apply(logits)
        output.append(int(logits.argmax()))
        assert grammar.accept(output[-1:])
    return tuple(output)


def test_a_greedy_answer_is_that_of_plain_decoding(model, tokenizer, auto):
    prompt = tokenizer.encode("Ada is 36. As JSON: ")
    constraint = Constraint.json_schema(PERSON)
    with Engine(model, tokenizer=tokenizer, synchronous=True) as engine:
        result = engine.generate(prompt, constraint)
    assert result.token_ids == by_hand(model, auto, prompt, constraint)
    assert result.usage.passes < len(result.token_ids)


def test_both_runtimes_need_fewer_passes_for_the_same_answer(new_engine):
    plain, drafted = (
        new_engine(jump_forward=jump, synchronous=True).generate(
            ADA, CARD_CONSTRAINT, logprobs=True
        )
        for jump in (False, True)
    )
    assert drafted.token_ids == plain.token_ids and drafted.value["full_name"] == "Ada Lovelace"
    assert np.allclose(drafted.logprobs, plain.logprobs, atol=0.1)
    assert drafted.usage.passes < plain.usage.passes / 2


CARD_CONSTRAINT = Constraint.json_schema(CARD)
VARIED = [
    (CARD_CONSTRAINT, {"max_tokens": 48}),
    (Constraint.json_schema(CARD, compact=True), {"max_tokens": 44, "budget": False}),
    (Constraint.json_schema(PERSON), {"logprobs": True, "bad_words": ["a"], "max_tokens": 60}),
    (Constraint.regex("(yes|no), because [a-z]{3}"), {"reasoning": Reasoning("!", max_tokens=3)}),
    (Constraint.choice(["left hand", "left foot"]), {"logprobs": True}),
    (
        Constraint.tools([{"name": "save", "parameters": PERSON}], tool_choice="save"),
        {"max_tokens": 99},
    ),
    (None, {"max_tokens": 9}),
]


@pytest.mark.parametrize("temperature", [0, 1.0])
def test_a_seed_gives_the_same_output_with_and_without_drafts(
    tiny_model, sentencepiece, temperature
):
    outputs, passes = [], []
    for jump in (False, True):
        options = {"tokenizer": sentencepiece, "max_batch_size": 3, "jump_forward": jump}
        with Engine(tiny_model, synchronous=True, **options) as engine:
            for seed, (constraint, own) in enumerate(VARIED * 3):
                engine.add_request(
                    [1, 300 + seed], constraint, temperature=temperature, seed=seed, **own
                )
            results = []
            while engine.has_unfinished_requests:
                results += engine.step()
        assert not any(result.error for result in results)
        outputs.append({r.request_id: (r.token_ids, r.finish_reason) for r in results})
        passes.append(sum(result.usage.passes for result in results))
    assert outputs[0] == outputs[1] and passes[1] < passes[0]


def test_sampling_keeps_the_models_distribution(drivers, awkward, small_model):
    """The probability of each text is summed over all its spellings, from the model itself."""
    model, on = (
        small_model("llama", intermediate_size=8, initializer_range=0.15),
        drivers(awkward, "auto"),
    )
    model.resize_token_embeddings(len(awkward))
    model.generation_config.eos_token_id = on.stop
    constraint, expected = Constraint.regex("(ax|by)(c|dz|ew)"), Counter()
    paths = [([], 1.0, on.grammar(constraint))]
    while paths:
        tokens, share, grammar = paths.pop()
        if grammar.is_finished:
            expected[awkward.decode(tokens[:-1])] += share
            continue
        allowed = sorted(on.allowed(grammar))
        with torch.inference_mode():
            shares = model(torch.tensor([[5, *tokens]])).logits[0, -1, allowed].softmax(0)
        for token, own in zip(allowed, shares.tolist(), strict=True):
            (after := grammar.fork()).accept([token])
            paths.append(([*tokens, token], share * own, after))
    with Engine(model, tokenizer=awkward, synchronous=True, max_batch_size=4) as engine:
        (results,) = engine.generate_many([[5]], constraint, n=1500, temperature=1.0, seed=0)
    found = Counter(result.text for result in results)
    chi_square = sum((found[t] - 1500 * p) ** 2 / (1500 * p) for t, p in expected.items())
    assert len(expected) == 6 and chi_square < 20.5  # One in a thousand, at 5 degrees of freedom.
    assert sum(r.usage.passes for r in results) < 0.8 * sum(len(r.token_ids) for r in results)


def test_a_draft_stays_within_the_context(tiny_model, sentencepiece):
    with Engine(tiny_model, tokenizer=sentencepiece, cache_tokens=12) as engine:
        result = engine.generate([1, 300], Constraint.regex("x{1}(, then more){9}"), budget=False)
    assert (result.finish_reason, len(result.token_ids)) == ("length", 10)


def test_a_pass_that_fails_for_its_draft_is_tried_without(small_model, tokenizer):
    def refuse_drafts(module, arguments, options):
        if len(options.get("logits_to_keep", ())) > 1 and is_armed:
            raise MemoryError

    model, is_armed = small_model("llama", intermediate_size=8), False
    model.register_forward_pre_hook(refuse_drafts, with_kwargs=True)
    with Engine(model, tokenizer=tokenizer) as engine:
        is_armed = True
        assert json.loads(
            engine.generate("Go.", Constraint.json_schema({"const": [1, 2]})).text
        ) == [1, 2]


def widths(monkeypatch, seconds_for, odds, requests=1):
    """The draft tokens that one pass gets, once passes of every size have been timed."""
    monkeypatch.setattr(drafts, "draft_of", lambda _, limit: Draft([7] * len(odds), odds))
    chooser = drafts.Drafts(24, is_timed=True)
    for size in [*range(1, 80)] * 2:
        chooser.note_pass(size, seconds_for(size))
    monkeypatch.setattr(Request, "awaits_scores", False)
    running = [Request(number, None, [], 99, 0, grammar=True) for number in range(requests)]
    return sum(map(len, chooser.choose(dict.fromkeys(running, 8), 512).values()))


def test_the_width_follows_the_measured_costs(monkeypatch):
    odds = [0.95, 0.9, 0.5, 0.2]
    assert widths(monkeypatch, lambda n: 1 + n / 100, odds) == 4
    assert widths(monkeypatch, lambda n: 1 + n, odds) == 2
    assert widths(monkeypatch, lambda n: n, odds) == 0
    assert widths(monkeypatch, lambda n: 0.5 + n, odds, requests=16) == 0


def test_drafting_rests_while_it_costs_more_than_it_saves(monkeypatch):
    made = []
    monkeypatch.setattr(drafts, "draft_of", lambda *_: made.append(1) or Draft([], []))
    monkeypatch.setattr(Request, "awaits_scores", False)
    chooser, request = drafts.Drafts(24, is_timed=True), Request(0, None, [], 99, 0, grammar=True)
    for _ in range(200):
        chooser.note_pass(1, 1e-7)
        chooser.choose({request: 8}, 512)
    assert 2 < len(made) < 12


def test_one_slow_pass_does_not_rule_out_its_size():
    costs = PassCosts(24)
    for size, seconds in [(1, 0.1), (1, 0.1), (4, 9.0), (8, 0.2), (8, 5.0)]:
        costs.note(size, seconds)
    assert 0.1 < costs.of(np.array([4]))[0] < 0.2


@pytest.mark.parametrize("reads_a_weight", [False, True])
def test_reordered_weights_give_the_same_logits(small_model, reads_a_weight):
    model, tokens = small_model("qwen2", intermediate_size=24).eval(), torch.tensor([[5, 9, 2, 7]])
    if reads_a_weight:
        mlp = model.model.layers[0].mlp
        mlp.forward = lambda states: states * mlp.up_proj.weight[0, 0]
    with torch.inference_mode():
        before = model(tokens).logits
    reorder_weights(model)
    assert (type(model.lm_head) is torch.nn.Linear) == reads_a_weight
    with torch.inference_mode():
        assert torch.allclose(model(tokens).logits, before, atol=1e-5)
