"""Thinking that a model opens itself, or skips."""

import random
import re

import pytest
from support import needed, run_at_random

from structured_output import Constraint, Reasoning, StructuredOutputError

OPTIONAL = Reasoning(optional=True, blank_line=True)
#: It starts as the marker does.
TAG = Constraint.regex("<th>[0-9]")


@pytest.mark.parametrize(
    ("prompt", "taken", "refused"),
    [
        (
            "Go.",
            ["<th>1", "<think>Hm.</think>\n\n<th>1", "<think></think><th>1"],
            ["Hm.</think><th>1", "<thin", "<think>Hm."],
        ),
        ("Go.<think>\n", ["Hm.</think><th>1"], ["<th>1"]),
        ("Go.<think>\n\n</think>\n\n", ["<th>1"], ["<think></think><th>1"]),
        ("Say <think>.<|im_end|>", ["<th>1", "<think></think><th>1"], ["Hm.</think><th>1"]),
    ],
)
def test_the_prompt_or_the_first_tokens_decide(driver, prompt, taken, refused):
    grammar = driver.grammar(TAG, reasoning=OPTIONAL, prompt_token_ids=driver.encode(prompt))
    assert all(driver.takes(grammar, text) for text in taken)
    assert not any(driver.takes(grammar, text) for text in refused)


def test_it_counts_as_thinking_once_the_answer_cannot_start_so(small):
    grammar, states = small.grammar(TAG, reasoning=OPTIONAL), []
    for token in small.encode("<think>"):
        assert grammar.accept([token])
        states.append(grammar.is_thinking)
    assert states == [False] * 3 + [True] * 4
    grammar.rollback(4)
    assert small.takes(grammar, ">1") and not grammar.is_thinking


def test_a_budget_needs_no_room_for_it_and_is_always_kept(small):
    assert needed(small, TAG, reasoning=OPTIONAL) == needed(small, TAG) == 6
    thoughts = 0
    for budget in range(6, 40):
        grammar = small.grammar(TAG, reasoning=OPTIONAL, max_tokens=budget)
        ids = run_at_random(small, grammar, random.Random(budget), b"inkt")
        text = b"".join(small.pieces[token] for token in ids)
        assert len(ids) <= budget and re.fullmatch(rb"(?s)(<think>.*</think>\n*)?<th>[0-9]", text)
        thoughts += text.startswith(b"<think>")
    assert thoughts > 10


def test_it_needs_a_start():
    with pytest.raises(StructuredOutputError, match="needs a start"):
        Reasoning(start=None, optional=True)
