"""`bad_words` bans sequences of tokens, with or without a constraint."""

import json
import random

import pytest
import torch
from support import PERSON, run_at_random
from transformers import NoBadWordsLogitsProcessor

from structured_output import Constraint, Reasoning, StructuredOutputError


def test_the_bans_are_those_of_transformers(auto):
    words, rng = [[50], [51, 52], [51, 53], [52, 51, 54], [53, 53, 53]], random.Random(0)
    grammar, judge, ids = (
        auto.grammar(None, bad_words=words),
        NoBadWordsLogitsProcessor(words),
        [9] * 3,
    )
    for _ in range(100):
        scores = judge(torch.tensor([ids]), torch.zeros(1, len(auto.tokenizer)))[0]
        allowed = auto.allowed(grammar)
        assert allowed == set(scores.isfinite().nonzero()[:, 0].tolist())
        token = rng.randrange(50, 56)
        assert grammar.accept([token]) == (token in allowed)
        ids += [token] * (token in allowed)


@pytest.mark.parametrize("constraint", [None, Constraint.regex("[a-zA-Z ]+")], ids=repr)
def test_a_text_is_banned_with_and_without_a_space(driver, constraint):
    grammar = driver.grammar(constraint, bad_words=["New York", "cat"])
    for text, allowed in {"cat": 0, "a cat": 0, "in New York": 0, "New Jersey or York": 1}.items():
        assert driver.takes(grammar, text) == allowed


def test_thinking_is_covered_too(auto):
    grammar = auto.grammar(Constraint.regex(".*"), reasoning=Reasoning(), bad_words=["cat"])
    assert auto.takes(grammar, "a dog</think>a dog")
    assert not auto.takes(grammar, "a cat</think>") and not auto.takes(grammar, "</think>a cat")


def test_a_budget_finds_a_closing_without_them(auto):
    words = ["name", "age"]
    grammar = auto.grammar(Constraint.json_schema(PERSON), bad_words=words, max_tokens=14)
    ids = run_at_random(auto, grammar, random.Random(0))
    assert list(json.loads(auto.tokenizer.decode(ids[:-1]))) == words
    assert not set(ids) & {auto.encode(word)[0] for word in words}


@pytest.mark.parametrize(
    "constraint", [Constraint.json_schema(PERSON), Constraint.regex(r"[a-z ]*\d{3}")], ids=repr
)
def test_a_budget_finds_another_text_where_the_shortest_is_banned(auto, constraint):
    grammar = auto.grammar(constraint, bad_words=["0", "1"], max_tokens=20)
    text = auto.tokenizer.decode(run_at_random(auto, grammar, random.Random(0)))
    assert not grammar.error and not {"0", "1"} & set(text)


def test_a_forced_marker_is_exempt(auto):
    grammar = auto.grammar(
        Constraint.regex("a"), reasoning=Reasoning(max_tokens=0), bad_words=["think"]
    )
    assert auto.takes(grammar, "</think>a")


def test_a_constraint_that_they_leave_no_way_through_fails_with_the_cause(auto):
    grammar = auto.grammar(Constraint.regex("a"), bad_words=["a"])
    assert auto.allowed(grammar) == {auto.stop} and "bad_words" in grammar.error


@pytest.mark.parametrize(
    "words", ["cat", [""], [[]], [5], [[-1]], [[10**9]], ["\ud800"], ["a"] * 10_001]
)
def test_bad_lists_are_refused(auto, words):
    with pytest.raises(StructuredOutputError, match=r"bad.words"):
        auto.grammar(None, bad_words=words)
