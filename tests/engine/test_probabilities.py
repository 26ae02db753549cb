"""The scores of whole options, and the confidence in a field."""

import re
from typing import Literal

import pydantic
import pytest
import torch
from support import own_logprobs

from structured_output import Constraint, Engine, Reasoning
from structured_output.loop.options import Option, OptionSearch, OptionTree

MOODS = ["positive", "negative", "positive and negative", "neither", "It is positive.", ""]
PROMPTS = ["Is 'I love it' positive or negative?", "Good or bad? It broke, twice.", "Hi"]


def judged(model, tokenizer, prompt, options):
    spelled = ([*tokenizer.encode(option), tokenizer.eos_token_id] for option in options)
    totals = [sum(own_logprobs(model, tokenizer, prompt, ids)) for ids in spelled]
    return dict(zip(options, torch.tensor(totals).softmax(dim=0).tolist(), strict=True))


def assert_scores_are_right(engine, model, tokenizer, options, rounding=1e-3):
    choice = Constraint.choice(options)
    other = engine.add_request("Tell a long story.", max_tokens=2)
    plain = engine.generate_many(PROMPTS, choice)
    scored = engine.generate_many(PROMPTS, choice, logprobs=True)
    assert [result.request_id for result in engine.step()] == [other]
    for prompt, first, second in zip(PROMPTS, plain, scored, strict=True):
        wanted = judged(model, tokenizer, prompt, options)
        assert second.probabilities == pytest.approx(wanted, rel=2 * rounding)
        assert first.text == second.text == max(wanted, key=wanted.get)
        logprobs = own_logprobs(model, tokenizer, prompt, second.token_ids)
        assert second.logprobs == pytest.approx(logprobs, abs=rounding)


@pytest.mark.parametrize("options", [MOODS, ["good", "bad"]])
def test_a_greedy_choice_is_the_likeliest_whole_option(engine, source, model, tokenizer, options):
    assert_scores_are_right(engine, model, tokenizer, options, 1e-3 if source is model else 0.1)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gpt2", {}),
        ("mistral", {"sliding_window": 4}),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
    ],
)
def test_options_are_scored_under_other_kinds_of_cache(small_model, tokenizer, family, settings):
    stop = tokenizer.eos_token_id
    model = small_model(family, initializer_range=0.2, eos_token_id=stop, **settings).eval()
    with Engine(model, tokenizer=tokenizer) as engine:
        assert_scores_are_right(engine, model, tokenizer, ["a b c", "a b d", "a c e", "x y z"])
        text = engine.generate("Hi", list[bool], max_tokens=8, budget=True, logprobs=True)
    assert text.field_probabilities.keys() == text.confidence.keys()


def test_few_of_50_000_options_are_read(engine):
    choice = Constraint.choice([str(number) for number in range(50_000)])
    result = engine.generate("Repeat this number, and say nothing else: 31415", choice)
    assert result.text == "31415" and result.usage.passes < 20


def test_each_listed_field_has_the_probabilities_of_its_whole_values(engine, model, tokenizer):
    moods = ["positive", "negative", "positive and negative"]
    fields = {
        "note": str,
        "mood": Literal[tuple(moods)],
        "flags": tuple[bool, Literal[1, 10] | None],
    }
    review = pydantic.create_model("Review", **{k: (v, ...) for k, v in fields.items()})
    prompt = "Review: I love it. Write a note of one word, its mood and flags as JSON."
    result = engine.generate(prompt, review, logprobs=True)
    found = result.field_probabilities
    assert {pointer: set(own) for pointer, own in found.items()} == {
        "/mood": set(moods),
        "/flags/0": {True, False},
        "/flags/1": {1, 10, None},
    }
    assert [sum(own.values()) for own in found.values()] == pytest.approx([1, 1, 1])

    before = result.text[: re.search(r'"mood":\s*"', result.text).end()]
    count = next(n for n in range(99) if tokenizer.decode(result.token_ids[:n]) == before)
    closing = [token for text, token in tokenizer.get_vocab().items() if text.startswith('"')]
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}], add_generation_prompt=True
    )
    totals = []
    for mood in moods:
        own = tokenizer.encode(mood)
        with torch.inference_mode():
            ids = torch.tensor([[*chat["input_ids"], *result.token_ids[:count], *own]])
            rows = model(ids).logits[0, -len(own) - 1 :].log_softmax(dim=-1)
        totals.append(rows[range(len(own)), own].sum() + rows[-1, closing].logsumexp(dim=0))
    wanted = dict(zip(moods, torch.stack(totals).softmax(dim=0).tolist(), strict=True))
    assert found["/mood"] == pytest.approx(wanted, rel=0.1)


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


@pytest.mark.parametrize("values", [("Other (specify)", "Other"), ("Why?", "Why")])
def test_a_value_counts_where_its_end_shares_a_token_with_the_quote(engine, values):
    model = pydantic.create_model("Reply", a=(Literal[values], ...))
    result = engine.generate(f'Repeat exactly: {{"a": "{values[0]}"}}', model, logprobs=True)
    share = result.field_probabilities["/a"][result.parsed.a]
    assert result.parsed.a == values[0] and share == pytest.approx(
        result.confidence["/a"], abs=0.15
    )


def test_values_that_end_after_the_same_tokens_are_scored_apart():
    options = [Option("Why?", [], [0]), Option("Why", [], [1])]
    search = OptionSearch(OptionTree(["Why?", "Why"], options), 0, scores_all=True)
    search.read((), torch.tensor([0.1, 0.4, 0.5]).log().numpy())
    assert search.probabilities() == pytest.approx({"Why": 0.8, "Why?": 0.2})
