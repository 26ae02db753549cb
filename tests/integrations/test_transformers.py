"""`ConstraintLogitsProcessor` under each of transformers' ways to decode."""

import copy
import json
import re

import jsonschema
import pytest
import torch
from support import PERSON
from transformers import pipeline

from structured_output import (
    Constraint,
    ConstraintError,
    Reasoning,
    StructuredOutputError,
)
from structured_output.integrations.transformers import ConstraintLogitsProcessor

SCHEMA = Constraint.json_schema(PERSON, compact=True)
DIGITS = Constraint.regex(r"\d{3}")
PROMPT = '{"name":"Bob","age":41}<|im_end|>\n{"name":"Bob","age":41}<|im_end|>\n'


@pytest.fixture(scope="module")
def padded(tokenizer):
    twin = copy.deepcopy(tokenizer)
    twin.padding_side = "left"
    return twin


@pytest.fixture
def generate(model, padded):
    def run(processor, prompts=(PROMPT,), **options):
        torch.manual_seed(0)
        inputs = padded(list(prompts), return_tensors="pt", padding=True)
        options = {"max_new_tokens": 16, "do_sample": False} | options
        run.sequences = model.generate(**inputs, logits_processor=[processor], **options)
        outputs = run.sequences[:, inputs["input_ids"].shape[1] :]
        return padded.batch_decode(outputs, skip_special_tokens=True)

    return run


@pytest.fixture
def processor(auto):
    return ConstraintLogitsProcessor(auto.manager, SCHEMA, max_tokens=16)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_sample": True, "temperature": 2.0, "top_k": 5, "num_return_sequences": 3},
        {"num_beams": 3, "num_return_sequences": 3},
        {"num_beams": 2, "do_sample": True},
        {"min_new_tokens": 16},
    ],
    ids=str,
)
def test_every_sequence_is_valid(generate, processor, options):
    texts = generate(processor, **options)
    assert len(texts) == options.get("num_return_sequences", 1)
    for text in texts:
        jsonschema.validate(json.loads(text), PERSON)
    assert all(g.is_finished and not g.error for g in processor.replay(generate.sequences))


def test_drafts_change_nothing_of_a_greedy_output(generate, processor, model):
    assistant = copy.copy(model)
    assistant.generation_config = copy.deepcopy(model.generation_config)
    assistant.generation_config.suppress_tokens = [36]  # So that some of its drafts are wrong.
    wanted = generate(processor)
    assert generate(processor, prompt_lookup_num_tokens=6) == wanted
    assert generate(processor, assistant_model=assistant) == wanted


@pytest.mark.parametrize("options", [{}, {"num_beams": 2, "num_return_sequences": 2}], ids=str)
def test_each_prompt_of_a_padded_batch_has_its_own_constraint(auto, generate, options):
    processor = ConstraintLogitsProcessor(
        auto.manager, [DIGITS, None, Constraint.choice(["a", "b"])]
    )
    texts = generate(
        processor, ["Hi", "Once upon a time there", "Pick"], max_new_tokens=5, **options
    )
    patterns = [r"\d{3}", r"(?s).* \w+ .*", "[ab]"]
    for row, text in enumerate(texts):
        assert re.fullmatch(patterns[row * 3 // len(texts)], text)
    with pytest.raises(StructuredOutputError, match="3 constraints for 2 rows"):
        generate(processor, ["a", "b"])


def test_it_can_be_used_again(auto, generate, padded):
    processor = ConstraintLogitsProcessor(auto.manager, DIGITS)
    (first,) = generate(processor, ["Count: "])
    whole = padded.decode(generate.sequences[0])
    for prompt in ["Count: ", "Count: 7", "Count: ", "Count: :", whole, "Count: " + first + "-"]:
        assert re.fullmatch(r"\d{3}", generate(processor, [prompt])[0])


def test_a_draft_may_run_past_a_stop_token(auto, generate):
    processor = ConstraintLogitsProcessor(auto.manager, Constraint.regex(r"\d{3,4}"))
    prompts = ["94<|im_end|>5555\nThe second world war ended in "]
    assert generate(processor, prompts, prompt_lookup_num_tokens=6) == generate(processor, prompts)


def test_replay_holds_after_every_beam_has_stopped(auto, generate):
    processor = ConstraintLogitsProcessor(auto.manager, Constraint.choice(["A"]))
    assert generate(processor, num_beams=2, early_stopping="never") == ["A"]
    assert processor.replay(generate.sequences)[0].is_finished


def test_outside_generate_a_new_call_is_told_by_its_tokens(auto):
    processor, (one,) = (
        ConstraintLogitsProcessor(auto.manager, Constraint.regex("1")),
        auto.encode("1"),
    )

    def allowed(*ids):
        scores = processor(torch.tensor([ids]), torch.zeros(1, len(auto.tokenizer)))
        return scores[0].isfinite().nonzero()[:, 0].tolist()

    assert [allowed(9), allowed(9, one), allowed(9, one, auto.stop)] == [[one], [auto.stop], [one]]
    assert [allowed(9), allowed(9, one), allowed(9, one)] == [[one], [auto.stop], [one]]
    allowed(9)
    processor.reset()
    assert allowed(9, one) == [one]


def test_it_works_in_a_pipeline(auto, model, padded):
    processor = ConstraintLogitsProcessor(auto.manager, DIGITS)
    generator = pipeline("text-generation", model=model, tokenizer=padded, device="cpu")
    options = {"logits_processor": [processor], "return_full_text": False, "max_new_tokens": 8}
    for (output,) in generator(["One", "Two more words", "Three"], batch_size=2, **options):
        assert re.fullmatch(r"\d{3}", output["generated_text"])


def test_the_options_of_a_request_apply(auto, generate):
    options = {"reasoning": Reasoning("=", max_tokens=2), "bad_words": iter(["1", "0"])}
    (text,) = generate(ConstraintLogitsProcessor(auto.manager, DIGITS, **options), ["Count"])
    assert re.fullmatch(r"(?s).+=[2-9]{3}", text)


def test_a_refusal_comes_at_once_and_a_failure_raises(auto, generate):
    with pytest.raises(ConstraintError, match="back-reference"):
        ConstraintLogitsProcessor(auto.manager, Constraint.regex(r"(a)\1"))
    processor = ConstraintLogitsProcessor(auto.manager, Constraint.regex("a"), bad_words=["a"])
    with pytest.raises(StructuredOutputError, match="bad_words"):
        generate(processor, do_sample=True)
