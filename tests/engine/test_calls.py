import enum
import math

import pydantic
import pytest
import torch
from support import PERSON

from structured_output import Constraint, EngineProcess, Reasoning, StructuredOutputError, Verbatim

ADA = "Ada is 36. Describe her as JSON."


class Person(pydantic.BaseModel):
    name: str
    age: int


class Mood(enum.Enum):
    GOOD = "positive"
    BAD = "negative"
    MIXED = "positive and negative"


class Child(Person):
    @pydantic.field_validator("age")
    @classmethod
    def is_young(cls, age):
        raise ValueError("too old")


def own_logprobs(model, tokenizer, text, ids):
    chat = [{"role": "user", "content": text}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    with torch.inference_mode():
        logits = model(torch.tensor([[*prompt, *ids]])).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(dim=-1)[range(len(ids)), list(ids)].tolist()


def test_a_type_gives_an_instance_and_the_value_stays_plain(engine):
    result = engine.generate(ADA, Person)
    assert result.parsed == Person(name="Ada", age=36) and result.value == dict(result.parsed)
    assert engine.generate("Is 'I love it' positive or negative?", Mood).parsed in Mood


def test_a_validator_that_fails_is_reported_in_the_result(engine):
    result = engine.generate(ADA, Child)
    assert (result.finish_reason, result.parsed, result.value["age"]) == ("error", None, 36)
    assert "/age: Value error, too old" in str(result.error)
    assert isinstance(result.error.__cause__, pydantic.ValidationError)


def test_many_prompts_keep_their_order_and_fail_alone(engine):
    other = engine.add_request("Hi", max_tokens=1)
    prompts = ["Bob, a tall baker from Leeds, is 51. Describe him as JSON.", [], ADA]
    first, bad, last = engine.generate_many(prompts, Person)
    assert (first.parsed.age, last.parsed.age) == (51, 36) and "empty" in str(bad.error)
    assert [result.request_id for result in engine.step()] == [other]
    assert not engine.has_unfinished_requests


def test_samples_differ_and_each_is_that_of_its_seed(engine):
    options = {"temperature": 1.5, "max_tokens": 5}
    texts = [result.text for result in engine.generate("Hi", n=5, seed=0, **options)]
    assert len(set(texts)) > 2 and texts[3] == engine.generate("Hi", seed=3, **options).text
    with pytest.raises(StructuredOutputError, match="temperature"):
        engine.generate("Hi", n=2)


def test_logprobs_are_those_of_the_model_and_change_no_token(engine, model, tokenizer):
    constraint = Constraint.json_schema(Person, compact=True)
    result = engine.generate(ADA, constraint, logprobs=True)
    assert result.token_ids == engine.generate(ADA, constraint).token_ids
    wanted = own_logprobs(model, tokenizer, ADA, result.token_ids)
    assert result.logprobs == pytest.approx(wanted, abs=1e-3)
    pieces = [tokenizer.decode([token]) for token in result.token_ids]
    age = wanted[pieces.index("age") - 1 : pieces.index("}")]
    assert list(result.confidence) == ["/name", "/age"]
    assert result.confidence["/age"] == pytest.approx(math.exp(sum(age)), rel=1e-2)


def test_a_choice_gives_the_probability_of_each_whole_option(engine, model, tokenizer):
    prompt = "Is 'I love it' positive or negative?"
    options = [mood.value for mood in Mood] + ["neither", "It is positive."]
    found = engine.generate(prompt, Constraint.choice(options), logprobs=True).probabilities
    spelled = ([*tokenizer.encode(option), tokenizer.eos_token_id] for option in options)
    totals = [sum(own_logprobs(model, tokenizer, prompt, ids)) for ids in spelled]
    wanted = dict(zip(options, torch.tensor(totals).softmax(dim=0).tolist(), strict=True))
    assert found == pytest.approx(wanted, rel=1e-2)


def test_a_stream_grows_its_value_and_ends_with_the_result(engine):
    *deltas, result = engine.stream(ADA, Person)
    assert "".join(delta.text for delta in deltas) == result.text and result.parsed.age == 36
    partials = [delta.partial for delta in deltas]
    assert {"name": "Ada"} in partials and partials[-1] == result.value


@pytest.mark.parametrize(
    ("constraint", "options"),
    [
        (None, {"max_tokens": 6}),
        (Constraint.regex("(é😀好){2}"), {}),
        (Constraint.json_schema(PERSON), {"max_tokens": 14}),
        (Constraint.json_schema(PERSON), {"max_tokens": 30, "reasoning": Reasoning()}),
    ],
)
def test_a_stream_never_has_to_take_text_back(engine, constraint, options):
    *deltas, result = engine.stream("Tell a long story.", constraint, **options)
    assert "".join(delta.text for delta in deltas) == result.text
    assert "".join(delta.reasoning for delta in deltas) == (result.reasoning or "")


def test_closing_a_stream_ends_its_request(engine):
    stream = engine.stream("Tell a long story.")
    next(stream)
    stream.close()
    assert not engine.has_unfinished_requests


def test_an_answer_that_just_fits_is_not_changed(engine):
    roomy = engine.generate(ADA, Person)
    tight = engine.generate(ADA, Person, max_tokens=len(roomy.token_ids))
    assert tight.token_ids == roomy.token_ids and not tight.budget_forced


def test_the_fields_that_a_budget_changed_are_named(engine):
    story = pydantic.create_model("Story", hero=str, story=str)
    prompt = "Tell a long story about a fox named Rex, as JSON."
    roomy, tight = (engine.generate(prompt, story, max_tokens=n) for n in (60, 30))
    assert tight.parsed.hero == roomy.parsed.hero and tight.parsed.story != roomy.parsed.story
    assert tight.budget_forced and tight.budget_overrides == ("/story",)
    tools = Constraint.tools([story], tool_choice="Story")
    assert "/0/story" in engine.generate(prompt, tools, max_tokens=33).budget_overrides


def test_verbatim_fields_quote_the_prompt_or_the_source(engine):
    person = pydantic.create_model("Person", name=Verbatim, age=int)
    result = engine.generate(ADA, person)
    assert (result.parsed.name, result.quotes) == ("Ada", {"/name": (0, 3)})
    assert engine.generate(ADA, person, source="(Grace)").parsed.name in "(Grace)"


def test_a_child_process_has_the_same_calls(tiny_gguf):
    local = enum.Enum("Local", {"A": "a", "B": "b"})  # It cannot be pickled.
    with EngineProcess(tiny_gguf) as engine:
        assert [r.parsed in local for r in engine.generate_many(["Hi", "Ho"], local)] == [True] * 2
        *deltas, result = engine.stream("Hi", Person, max_tokens=40)
        assert isinstance(result.parsed, Person) and deltas[-1].partial == result.value
        assert not engine.has_unfinished_requests
