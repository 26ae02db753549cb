"""The scores of whole options, and the confidence in a field."""

from typing import Literal

import pydantic
import pytest
import torch
import transformers
from support import own_logprobs

from structured_output import Constraint, Engine, Reasoning

MOODS = ["positive", "negative", "positive and negative", "neither", "It is positive.", ""]
PROMPTS = ["Is 'I love it' positive or negative?", "Good or bad? It broke, twice.", "Hi"]


def judged(model, tokenizer, prompt, options):
    spelled = ([*tokenizer.encode(option), tokenizer.eos_token_id] for option in options)
    totals = [sum(own_logprobs(model, tokenizer, prompt, ids)) for ids in spelled]
    return dict(zip(options, torch.tensor(totals).softmax(dim=0).tolist(), strict=True))


def assert_scores_are_right(model, tokenizer, options):
    choice = Constraint.choice(options)
    with Engine(model, tokenizer=tokenizer) as engine:
        other = engine.add_request("Tell a long story.", max_tokens=3)
        plain = engine.generate_many(PROMPTS, choice)
        scored = engine.generate_many(PROMPTS, choice, logprobs=True)
        assert [result.request_id for result in engine.step()] == [other]
    for prompt, first, second in zip(PROMPTS, plain, scored, strict=True):
        wanted = judged(model, tokenizer, prompt, options)
        assert second.probabilities == pytest.approx(wanted, rel=1e-2)
        assert first.text == second.text == max(wanted, key=wanted.get)
        logprobs = own_logprobs(model, tokenizer, prompt, second.token_ids)
        assert second.logprobs == pytest.approx(logprobs, abs=1e-3)


@pytest.mark.parametrize("options", [MOODS, ["good", "bad"]])
def test_a_greedy_choice_is_the_likeliest_whole_option(model, tokenizer, options):
    assert_scores_are_right(model, tokenizer, options)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gpt2", {}),
        ("mistral", {"sliding_window": 4}),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
    ],
)
def test_options_are_scored_under_other_kinds_of_cache(tokenizer, family, settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(tokenizer),
        num_key_value_heads=2,
        initializer_range=0.2,
        eos_token_id=tokenizer.eos_token_id,
        **sizes | settings,
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    assert_scores_are_right(model, tokenizer, ["a b c", "a b d", "a c e", "x y z"])


def test_few_of_50_000_options_are_read(engine, model):
    fed = []
    hook = model.register_forward_hook(
        lambda _, __, options, ___: fed.append(options["input_ids"].numel()), with_kwargs=True
    )
    try:
        choice = Constraint.choice([str(number) for number in range(50_000)])
        result = engine.generate("Repeat this number, and say nothing else: 31415", choice)
    finally:
        hook.remove()
    assert result.text == "31415" and sum(fed) < 1000


def test_a_choice_respects_bad_words_and_follows_the_thinking(engine):
    choice = Constraint.choice(MOODS)
    first, second, *_ = engine.generate(PROMPTS[0], choice, logprobs=True).probabilities
    assert engine.generate(PROMPTS[0], choice, bad_words=[first]).text == second
    thinking = Reasoning.preset("qwen", max_tokens=3)
    result = engine.generate(PROMPTS[0], choice, reasoning=thinking, logprobs=True)
    assert result.reasoning and result.text == next(iter(result.probabilities))


def test_the_only_possible_value_has_a_confidence_of_1(engine):
    fields = {"team": Literal["billing"], "level": Literal[7], "open": Literal[True], "note": None}
    ticket = pydantic.create_model("Ticket", **{k: (v, ...) for k, v in fields.items()})
    for compact in (False, True):
        constraint = Constraint.json_schema(ticket, compact=compact)
        result = engine.generate("Hello!", constraint, logprobs=True)
        assert result.confidence == {f"/{name}": 1.0 for name in fields}


@pytest.mark.parametrize(
    ("kind", "steps", "wanted"),
    [
        # A token that the mask bans, other layout, and another split of the same text do not count.
        (bool, [{" true": 0.3, " false": 0.1, " maybe": 0.4, "\n": 0.2}], 0.75),
        (Literal["yes", "no"], [' "', {"yes": 0.5, "y": 0.3, "no": 0.2}, '"'], 0.8),
        (Literal["yes", "yet"], [' "', {"yes": 0.5, "y": 0.3, "yet": 0.2}, '"'], 0.5),
        (str, [' "', {"a": 0.6, "b": 0.4}, {'"': 0.5, '"}': 0.3, "x": 0.2}], 0.48),
        # The space before a number is a token of its own.
        (int | None, [{" null": 0.6, " ": 0.4}], 0.6),
        (
            int | None,
            [{" ": 0.6, " null": 0.4}, {"3": 0.9, "4": 0.1}, {"\n": 0.7, "6": 0.3}],
            0.378,
        ),
    ],
)
def test_confidence_is_the_probability_among_the_allowed_values(puppet, kind, steps, wanted):
    engine = puppet.wants('{"a":', *steps, "}")
    result = engine.generate("Go.", pydantic.create_model("A", a=(kind, ...)), logprobs=True)
    assert result.confidence == {"/a": pytest.approx(wanted, abs=1e-3)}
