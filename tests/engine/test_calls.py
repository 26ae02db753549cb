import enum
import itertools
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pydantic
import pytest
from support import PERSON, own_logprobs

from structured_output import (
    Constraint,
    Engine,
    EngineProcess,
    Reasoning,
    StructuredOutputError,
    Verbatim,
)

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


def test_a_type_gives_an_instance_and_the_value_stays_plain(engine):
    result = engine.generate(ADA, Person)
    assert result.parsed == Person(name="Ada", age=36) and result.value == dict(result.parsed)
    assert engine.generate("Is 'I love it' positive or negative?", Mood).parsed in Mood


def test_a_validator_that_fails_raises_with_the_result(engine):
    with pytest.raises(StructuredOutputError, match="/age: Value error, too old") as raised:
        engine.generate(ADA, Child)
    result = raised.value.result
    assert (result.finish_reason, result.parsed, result.value["age"]) == ("error", None, 36)
    assert isinstance(raised.value.__cause__, pydantic.ValidationError)
    with pytest.raises(StructuredOutputError, match="too old"):
        list(engine.stream(ADA, Child))
    assert engine.generate_many([ADA], Child)[0].finish_reason == "error"


def test_optional_fields_may_come_in_another_order(engine):
    fields = {"name": str, "age": int, "city": str}
    person = pydantic.create_model("Person", **{k: (v | None, None) for k, v in fields.items()})
    prompt = 'Copy this JSON exactly: {"city": "London", "age": 36, "name": "Ada"}'
    assert engine.generate(prompt, person).parsed == person(name="Ada", age=36, city="London")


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
    assert result.logprobs == pytest.approx(wanted, abs=0.1)
    assert list(result.confidence) == ["/name", "/age"]


def test_a_stream_grows_its_value_and_ends_with_the_result(engine):
    *deltas, result = engine.stream(ADA, Person)
    assert "".join(delta.text for delta in deltas) == result.text and result.parsed.age == 36
    partials = [delta.partial for delta in deltas]
    names = [partial["name"] for partial in partials if partial and partial.keys() == {"name"}]
    assert names and all(map("Ada".startswith, names)) and partials[-1] == result.value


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
    *deltas, result = engine.stream("Tell a long story.", constraint, budget=True, **options)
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
    roomy, tight = (engine.generate(prompt, story, max_tokens=n, budget=True) for n in (60, 30))
    assert tight.parsed.hero == roomy.parsed.hero and tight.parsed.story != roomy.parsed.story
    assert tight.budget_forced and tight.budget_overrides == ("/story",)
    tools = Constraint.tools([story], tool_choice="Story")
    assert "/0/story" in engine.generate(prompt, tools, max_tokens=33, budget=True).budget_overrides


def test_verbatim_fields_quote_the_prompt_or_the_source(engine):
    person = pydantic.create_model("Person", name=Verbatim, age=int)
    result = engine.generate(ADA, person)
    assert (result.parsed.name, result.quotes) == ("Ada", {"/name": (0, 3)})
    assert engine.generate(ADA, person, source="(Grace)").parsed.name in "(Grace)"


def test_a_child_process_has_the_same_calls(tiny_gguf):
    local = enum.Enum("Local", {"A": "a", "B": "b"})  # It cannot be pickled.
    with EngineProcess(tiny_gguf) as engine:
        assert [r.parsed in local for r in engine.generate_many(["Hi", "Ho"], local)] == [True] * 2
        *deltas, result = engine.stream("Hi", Person, max_tokens=40, budget=True)
        assert isinstance(result.parsed, Person) and deltas[-1].partial == result.value
        assert not engine.has_unfinished_requests


def test_threads_that_share_an_engine_get_their_own_answers(engine):
    ages = [21, 36, 48, 73]

    def ask(age):
        prompt = f"Ada is {age}. Describe her as JSON."
        last = (
            [*engine.stream(prompt, Person)][-1] if age == 48 else engine.generate(prompt, Person)
        )
        return last.parsed.age

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, ages * 2)) == ages * 2
    assert not engine.has_unfinished_requests


def test_an_interrupt_at_any_line_spoils_no_other_request(tiny_model, sentencepiece):
    constraint = Constraint.json_schema(PERSON)
    options = {"max_tokens": 20, "temperature": 1.0, "seed": 1, "logprobs": True, "budget": True}

    def interrupt(frame, *_):
        if not re.search("structured_output/(loop|runtimes)/", frame.f_code.co_filename):
            return None
        if not next(countdown):
            raise KeyboardInterrupt
        return interrupt

    with Engine(tiny_model, tokenizer=sentencepiece, synchronous=True) as engine:
        wanted = engine.generate("Hi", constraint, **options).token_ids
        for lines in range(200, 4000, 131):
            other, countdown = (
                engine.add_request("Hi", constraint, **options),
                itertools.count(lines, -1),
            )
            with pytest.raises(KeyboardInterrupt):
                sys.settrace(interrupt)
                engine.generate("Ho ho", Constraint.regex("[a-z]{200}"))
            sys.settrace(None)
            results = []
            while engine.has_unfinished_requests:
                results += engine.step()
            assert [(r.request_id, r.token_ids) for r in results] == [(other, wanted)]
