"""The constraint starts after the marker that ends the thinking."""

import json
import random

import jsonschema
import pytest
from families import tokenizer_for
from support import PERSON, allowed_in, byte_tokenizer, run_at_random

from structured_output import Constraint, ConstraintError, Reasoning, StructuredOutputError
from structured_output.decoding.reasoning import ServerReasoning
from structured_output.grammar import answer_tokens

YES = Constraint.choice(["yes", "no"])
ONE_TOKEN = Reasoning("<|im_start|>", start="<file_sep>")


@pytest.mark.parametrize(
    "reasoning", [Reasoning(), ONE_TOKEN, Reasoning("Here is my response:")], ids=str
)
def test_thought_is_free_and_the_answer_is_not(driver, reasoning):
    grammar = driver.grammar(YES, reasoning=reasoning)
    assert grammar.accept(driver.encode("Is it </thin> or {not}? " + reasoning.end[:3]))
    assert grammar.is_thinking and driver.stop not in driver.allowed(grammar)
    assert len(driver.allowed(grammar)) > len(driver.tokenizer) - 200
    assert grammar.accept(driver.encode(reasoning.end)) and not grammar.is_thinking
    assert driver.allowed(grammar) == driver.allowed(driver.grammar(YES))
    assert driver.takes(grammar, "yes") and not driver.takes(grammar, "maybe")
    grammar.rollback(1)
    assert grammar.is_thinking


def test_the_marker_is_found_however_it_is_split(auto):
    grammar = auto.grammar(YES, reasoning=Reasoning())
    assert grammar.accept([t for character in "<</th</think>" for t in auto.encode(character)])
    assert not grammar.is_thinking


def test_a_token_may_end_the_marker_and_start_the_answer_only_if_that_fits(driver):
    (straddling,), (other,) = driver.encode('>"'), driver.encode(">.")
    grammar = driver.grammar(Constraint.json_schema({"const": "a"}), reasoning=Reasoning())
    assert grammar.accept(driver.encode("</think"))
    assert driver.allowed(grammar) & {straddling, other} == {straddling}
    for _ in range(2):
        assert grammar.accept([straddling]) and driver.takes(grammar, 'a"')
        assert not driver.takes(grammar, '"a"')
        grammar.rollback(1)
    assert grammar.accept(driver.encode(">")) and driver.takes(grammar, '"a"')


@pytest.mark.parametrize(
    ("prompt", "thinks"),
    [
        ("Question", True),
        ("Question<think>\n", True),
        ("Question<think>\n\n</think>\n\n", False),
        ("</think>Earlier answer<think>", True),
        ("</think>Earlier answer<|im_end|>Another question", True),
    ],
)
def test_the_marker_may_already_be_in_the_prompt(auto, prompt, thinks):
    grammar = auto.grammar(YES, reasoning=Reasoning(), prompt_token_ids=auto.encode(prompt))
    assert grammar.is_thinking == thinks and auto.takes(grammar, "yes") != thinks


def test_the_prompt_may_end_inside_the_marker(auto):
    grammar = auto.grammar(YES, reasoning=Reasoning(), prompt_token_ids=auto.encode("</think"))
    assert auto.takes(grammar, ">yes")


@pytest.mark.parametrize("limit", [0, 5])
def test_a_thinking_budget_forces_the_marker(auto, limit):
    grammar = auto.grammar(YES, reasoning=Reasoning(max_tokens=limit))
    assert grammar.accept(auto.encode(" so") * limit)
    assert auto.tokenizer.decode(grammar.forced_tokens()) == "</think>"
    text = auto.tokenizer.decode(run_at_random(auto, grammar, random.Random(0))[:-1])
    assert text in ("</think>yes", "</think>no")


@pytest.mark.parametrize("budget", [16, 17, 40])
def test_thinking_leaves_the_tokens_that_the_answer_needs(driver, budget):
    grammar = driver.grammar(
        Constraint.json_schema(PERSON), reasoning=Reasoning(), max_tokens=budget
    )
    ids = run_at_random(driver, grammar, random.Random(budget))
    assert len(ids) <= budget and grammar.budget_forced
    jsonschema.validate(json.loads(driver.tokenizer.decode(ids[:-1]).split("</think>")[1]), PERSON)


def test_a_budget_with_no_room_for_the_marker_is_refused(auto):
    with pytest.raises(ConstraintError, match=r"needs \d+ tokens, .* the end of thinking"):
        auto.grammar(YES, reasoning=Reasoning(), max_tokens=3)


def test_thinking_may_end_in_the_middle_of_a_draft(driver):
    grammar = driver.grammar(YES, reasoning=ONE_TOKEN)
    draft = [*driver.encode(" so<|im_start|>yes"), driver.stop, -1]
    rows = [set(allowed_in(row)) for row in driver.manager.grammar_bitmask([grammar], [draft])]
    assert rows[0] == rows[1] == driver.allowed(grammar) and grammar.is_thinking
    assert rows[2] == driver.allowed(driver.grammar(YES))
    assert rows[3] == rows[4] == {driver.stop} and len(rows[5]) >= len(driver.tokenizer)


def test_a_thinking_budget_needs_no_constraint(auto):
    grammar = auto.grammar(None, reasoning=Reasoning(max_tokens=1))
    assert auto.takes(grammar, "Well</think> anything") and not auto.takes(
        grammar, "Well now</think>"
    )


def test_bad_markers_are_refused(auto):
    for make in (
        lambda: Reasoning(""),
        lambda: Reasoning(max_tokens=-1),
        lambda: Reasoning.preset("x"),
    ):
        with pytest.raises(StructuredOutputError):
            make()
    with pytest.raises(ConstraintError, match="stop token"):
        auto.grammar(YES, reasoning=Reasoning("<|im_end|>"))


HARMONY = "<|channel|> <|message|> <|constrain|> <|start|> <|end|>"
FINAL = "<|end|><|start|>assistant<|channel|>final"


@pytest.mark.parametrize(
    ("family", "tokens", "end"),
    [
        ("granite", "", "Here is my response:"),
        ("granite", "", "Here is my Here's my response:"),
        ("granite", "</think>", "</think>"),
        ("granite-4", "", "</think>\n"),
        ("minimax", "</mm:think>", "</mm:think>"),
        ("minimax_m3", "", "</mm:think>"),
        ("kimi-k3", "<|open|> <|close|> <|sep|>", "<|close|>think<|sep|><|open|>response<|sep|>"),
        ("gpt-oss", HARMONY, f"{FINAL}<|message|>"),
        ("gpt-oss", HARMONY, f"{FINAL} <|constrain|>json<|message|>"),
        ("qwen", "</think>", "</think>\n\n"),
        ("deepseek", "", "</think>\n\n"),
    ],
)
def test_a_preset_ends_as_its_models_do(drivers, backend, family, tokens, end):
    on, reasoning = drivers(tokenizer_for(tokens), backend), Reasoning.preset(family)
    grammar = on.grammar(YES, reasoning=reasoning)
    assert on.takes(grammar, f"Hm.{end}yes") and not on.takes(grammar, f"Hm.{end}maybe")
    assert not on.takes(grammar, f"Hm.{end}\n\n\nyes")
    assert not on.grammar(YES, reasoning=reasoning, prompt_token_ids=on.encode(end)).is_thinking


@pytest.mark.parametrize(
    "pieces", [[">", "\n", "\n"], [">", "\n\n"], [">\n", "\n"], [">"]], ids=str
)
def test_the_blank_line_is_no_part_of_the_answer(drivers, pieces):
    on = drivers(tokenizer_for(""), "auto")
    grammar = on.grammar(YES, reasoning=Reasoning.preset("qwen"))
    assert grammar.accept(on.encode("</think"))
    for piece in [*pieces, "n", "o"]:
        token = on.pieces.index(piece.encode())
        assert token in on.allowed(grammar) and grammar.accept([token])
    assert on.vocabulary.decode(answer_tokens(grammar)) == "no"


def test_a_line_break_that_the_answer_can_start_with_is_the_answers(auto):
    grammar = auto.grammar(Constraint.regex("\nx"), reasoning=Reasoning.preset("qwen"))
    assert auto.takes(grammar, "</think>\nx") and not auto.takes(grammar, "</think>x")


@pytest.mark.parametrize("budget", range(13, 20))
def test_the_blank_line_never_takes_the_answers_room(drivers, budget):
    on = drivers(tokenizer_for(""), "auto")
    grammar = on.grammar(YES, reasoning=Reasoning.preset("qwen", max_tokens=2), max_tokens=budget)
    line_break, ids = on.pieces.index(b"\n"), []
    while not grammar.is_finished:
        allowed = on.allowed(grammar)
        ids.append(line_break if line_break in allowed else min(allowed))
        assert grammar.accept(ids[-1:]) and not grammar.error
    assert len(ids) <= budget
    assert on.vocabulary.decode(ids[:-1]).split("</think>")[1].lstrip("\n") in ("yes", "no")


def test_a_marker_that_holds_another_is_refused():
    with pytest.raises(StructuredOutputError, match="holds '</th'"):
        Reasoning(other_ends=("</th",))


@pytest.mark.parametrize("opener", ["<file_sep>", "<tool_call>"], ids=["control", "text"])
def test_an_opener_ends_the_thinking_only_if_the_answer_can_start_with_it(auto, opener):
    reasoning = ServerReasoning(openers=(opener,))
    call = {"type": "const_string", "value": f"{opener}f()"}
    *start, last = auto.encode(f"Hm.{opener}")
    for constraint, fits in ((Constraint.structural_tag(call), True), (YES, False)):
        grammar = auto.grammar(constraint, reasoning=reasoning)
        assert grammar.accept(start)
        assert (last in auto.allowed(grammar)) == grammar.accept([last]) == fits
        assert grammar.is_thinking != fits
        assert auto.takes(grammar, "f()" if fits else "</think>yes")


def test_a_budget_forces_the_end_and_never_an_opener(auto):
    reasoning = ServerReasoning(openers=("<tool_call>",), max_tokens=len(auto.encode("<tool")))
    grammar = auto.grammar(YES, reasoning=reasoning, max_tokens=20)
    assert grammar.accept(auto.encode("<tool"))
    while grammar.is_thinking:
        (forced,) = auto.allowed(grammar)
        assert grammar.accept([forced])
    assert auto.takes(grammar, "no")


@pytest.mark.parametrize("is_special", [False, True])
def test_under_a_server_a_markers_token_cannot_be_spelled_out(drivers, is_special):
    tokenizer = byte_tokenizer()
    tokenizer.add_tokens(["</think>"], special_tokens=is_special)
    on = drivers(tokenizer, "auto")
    grammar = on.grammar(YES, reasoning=ServerReasoning(), max_tokens=30)
    assert grammar.accept(on.encode("</think"))
    assert not on.allowed(grammar) & set(on.encode(">"))
    assert on.takes(grammar, "</think>yes")
