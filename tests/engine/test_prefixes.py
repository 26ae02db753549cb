"""The model's cache: prefixes are read once, and a full cache makes requests wait."""

import pydantic
import pytest

from structured_output import Constraint, Engine, StructuredOutputError

RULES = "You keep the records of a small town. Write each person as JSON, exactly as told. " * 4
PEOPLE = [("Ada", 36), ("Grace", 85), ("Alan", 41), ("Emmy", 53), ("Kurt", 71)]
PROMPTS = [f"{RULES}\n\n{name} is {age}. Describe this person as JSON." for name, age in PEOPLE]


class Person(pydantic.BaseModel):
    name: str
    age: int


def people_in(results):
    return [(result.parsed.name, result.parsed.age) for result in results]


def test_rows_and_later_calls_read_their_common_prefix_once(new_engine, tokenizer):
    engine, shared = new_engine(max_batch_size=4, synchronous=True), len(tokenizer.encode(RULES))
    results = engine.generate_many(PROMPTS, Person)
    plain = new_engine(reuse_prefixes=False).generate_many(PROMPTS, Person)
    assert people_in(results) == people_in(plain) == PEOPLE
    assert [r.usage.cached_tokens > shared for r in results] == [False, True, True, True, True]
    assert not any(result.usage.cached_tokens for result in plain)
    again = engine.generate(PROMPTS[-1], Person)
    assert again.text == results[-1].text
    usage = again.usage
    assert (usage.cached_tokens, usage.output_tokens) == (
        usage.prompt_tokens - 1,
        len(again.token_ids),
    )
    assert 1 < usage.passes <= usage.output_tokens


def test_the_turns_of_a_chat_read_only_what_is_new(engine):
    chat, known = [], 0
    for name, age in PEOPLE[:3]:
        chat.append({"role": "user", "content": f"{name} is {age}. Describe this person as JSON."})
        result = engine.generate(chat, Person)
        chat.append({"role": "assistant", "content": result.text})
        assert result.parsed == Person(name=name, age=age) and result.usage.cached_tokens >= known
        known = result.usage.prompt_tokens


def test_in_a_full_cache_requests_wait_their_turn(new_engine):
    engine = new_engine(cache_tokens=256, reuse_prefixes=False)
    *results, too_long = engine.generate_many([*PROMPTS[:4], RULES * 4], Person)
    assert people_in(results) == PEOPLE[:4] and "context holds 256" in str(too_long.error)


def test_a_search_narrows_to_fit_the_cache(new_engine):
    choice = Constraint.choice([f"{a} {b} c" for a in "abcdefgh" for b in "ijklmn"])
    prompt = list(range(100, 350))
    tight, roomy = (
        new_engine(cache_tokens=size).generate(prompt, choice, logprobs=True) for size in (256, 999)
    )
    assert tight.probabilities == pytest.approx(roomy.probabilities, abs=0.05)


def test_bad_words_from_a_generator_hold_for_every_prompt(engine):
    prompts = ["What is the capital of France?"] * 2
    results = engine.generate_many(prompts, max_tokens=12, bad_words=iter(["Paris"]))
    assert ["Paris" in result.text for result in results] == [False, False]


def test_a_cache_that_grows_keeps_its_sequences(new_engine, monkeypatch, source, model):
    module = "transformers.cells._FIRST_SIZE" if source is model else "llama_cpp._FIRST_CACHE"
    monkeypatch.setattr(f"structured_output.runtimes.{module}", 256)
    engine = new_engine()
    first = engine.generate_many(PROMPTS[:2], Person)
    engine.generate(list(range(100, 500)), max_tokens=1)
    again = engine.generate_many(PROMPTS[:3], Person)
    assert people_in(first + again) == PEOPLE[:2] + PEOPLE[:3]
    assert again[1].usage.cached_tokens == again[1].usage.prompt_tokens - 1


def test_a_pass_that_fails_spoils_only_the_request_at_fault(tiny_model, sentencepiece):
    def fail(module, arguments, options):
        if 777 in options["input_ids"]:
            raise MemoryError("out of memory")

    hook = tiny_model.register_forward_pre_hook(fail, with_kwargs=True)
    try:
        with Engine(tiny_model, tokenizer=sentencepiece) as engine:
            results = engine.generate_many([[5, 6], [5, 777], [9]], Constraint.regex("[ab]{3}"))
            with pytest.raises(StructuredOutputError, match="the model failed: out of memory"):
                engine.generate([777])
    finally:
        hook.remove()
    assert [result.finish_reason for result in results] == ["stop", "error", "stop"]
