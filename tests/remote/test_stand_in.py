"""An engine on a server that misbehaves."""

import asyncio
import json
import logging
import pickle
import socket
import threading
import time
import traceback
from typing import Literal

import pytest
from pydantic import BaseModel, field_validator
from stand_in import Cut, Stall, Status, call, scored, stand_in

from structured_output import (
    AsyncEngine,
    Constraint,
    ConstraintError,
    Engine,
    EngineProcess,
    Reasoning,
    Server,
    StructuredOutputError,
    ToolCall,
    Verbatim,
)

KEY = "sk-0123456789abcdef"


class Person(BaseModel):
    name: str
    age: int

    @field_validator("age")
    @classmethod
    def is_grown(cls, age):
        assert age >= 18, "only adults count"
        return age


def weather(city: Literal["Oslo", "Rome"]):
    """Tell the weather."""


ADA = '{"age": 36, "name": "Ada"}'
TOOLS = Constraint.tools([weather], format="pythonic")


def outcome(answer, constraint, settings=None, **options):
    with stand_in(answer) as server, Engine(Server(server.url, **settings or {})) as engine:
        return engine.generate_many(["Go."], constraint, **options)[0]


def test_an_answer_is_judged_by_its_value_and_typed():
    result = outcome(' {\n"age":3.6e1, "n\\u0061me": "Ada"}\n', Person)
    assert result.parsed == Person(name="Ada", age=36) and result.usage.output_tokens == 3


@pytest.mark.parametrize(
    ("answer", "constraint", "cause"),
    [
        ('{"name": "Ada"}', Person, '"age" is missing'),
        ('{"name": "Ada", "age": "36"}', Person, '/age: "36" breaks type'),
        ('{"name": "Ada", "age": 36, "x": 1}', Person, 'no property "x"'),
        ('{"name": "Ada", "age": 3, "age": 36}', Person, "same key twice"),
        ('{"name": "Ada", "age": 3}', Person, "only adults count"),
        (f"```json\n{ADA}\n```", Person, "invalid JSON"),
        ("[NaN]", list[float], "not a finite number"),
        ("[1, 1]", Constraint.json_schema({"uniqueItems": True}), "breaks uniqueItems"),
        ("[" * 5000 + "]" * 5000, Constraint.json_schema({}), "nested too deeply"),
        ('{"value": "maybe"}', Constraint.choice(["yes", "no"]), "not one of"),
        ('{"value": "12a"}', Constraint.regex(r"\d+"), "offset 2"),
        ("", Person, "empty"),
        ("", None, "empty"),
        ({"content": None}, TOOLS, "empty"),
        ({"content": None, "refusal": "I will not."}, None, "refused: I will not."),
        ({"content": ADA, "finish_reason": "content_filter"}, Person, "content_filter"),
        ({"content": ADA, "finish_reason": None}, Person, "ended before"),
        (b"[1]", Person, "not a chat completion"),
        (b'{"choices": []}', Person, "ended before"),
        ({"tool_calls": [call("weather", '{"city": "Bern"}')]}, TOOLS, "breaks enum"),
        ({"tool_calls": [call("weather", '{"city": "Os')]}, TOOLS, "not a JSON object"),
        ({"tool_calls": [call("rm", "{}")]}, TOOLS, "'rm' is not one of the tools"),
        ("Sunny.", Constraint.tools([weather], tool_choice="required"), "must call a tool"),
        (
            {"tool_calls": [call("weather", '{"city": "Oslo"}')] * 2},
            Constraint.tools([weather], parallel_tool_calls=False),
            "only one tool",
        ),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_bad_answer_is_never_a_stop(answer, constraint, cause):
    result = outcome(answer, constraint)
    assert (result.finish_reason, result.parsed) == ("error", None) and cause in str(result.error)


@pytest.mark.parametrize("ending", [{"finish_reason": "length"}, {"stop_reason": "token_budget"}])
def test_an_answer_that_did_not_fit_raises(ending):
    with (
        stand_in({"content": ADA} | ending) as server,
        Engine(Server(server.url)) as engine,
        pytest.raises(StructuredOutputError, match="did not fit") as caught,
    ):
        engine.generate("Go.", Person)
    assert (caught.value.result.finish_reason, caught.value.result.parsed) == ("length", None)


@pytest.mark.parametrize("fault", [Status(429), Status(500), Stall(1)])
def test_the_client_tries_again_and_then_gives_up(fault):
    with (
        stand_in(fault, ADA, fault) as server,
        Engine(Server(server.url, timeout=0.3, max_retries=1)) as engine,
    ):
        first, second = (engine.generate_many(["Go."], Person)[0] for _ in range(2))
    assert first.parsed.age == 36 and len(server.bodies) == 4
    assert second.finish_reason == "error" and "server" in str(second.error)


@pytest.mark.parametrize("is_tidy", [False, True])
def test_a_cut_stream_raises_though_its_text_is_valid(is_tidy):
    with (
        stand_in(Cut("12", is_tidy)) as server,
        Engine(Server(server.url)) as engine,
        pytest.raises(StructuredOutputError, match=r"cut off|ended before"),
    ):
        list(engine.stream("Go.", int))


def test_a_stream_has_partial_values_reasoning_and_calls():
    answers = (
        {"reasoning_content": "She is Ada.", "content": "\n\n" + ADA},
        {"content": "Let me see.", "tool_calls": [call("weather", '{"city": "Oslo"}')] * 2},
        '{"value": "strongly agree"}',
    )
    with stand_in(*answers) as server, Engine(Server(server.url)) as engine:
        constraints = Person, TOOLS, Constraint.choice(["strongly agree", "no"])
        streams = [list(engine.stream("Go.", each)) for each in constraints]
    for *deltas, result in streams:
        assert len(deltas) > 1 and "".join(delta.text for delta in deltas) == result.text
        assert "".join(delta.reasoning for delta in deltas) == (result.reasoning or "")
    person, calls, choice = streams
    assert person[-1].reasoning == "She is Ada." and person[-2].partial == json.loads(ADA)
    assert (
        calls[-1].tool_calls == calls[-2].tool_calls == (ToolCall("weather", {"city": "Oslo"}),) * 2
    )
    assert (calls[-1].value, choice[-1].parsed) == ("Let me see.", "strongly agree")


def test_thinking_that_the_server_left_in_the_text_is_split_off():
    result = outcome(f"Hm.</think>\n{ADA}", Person, reasoning=Reasoning("</think>"))
    assert (result.reasoning, result.parsed.age) == ("Hm.", 36)


def test_a_retry_has_the_cause_keeps_the_source_and_adds_up_the_usage():
    class Quote(BaseModel):
        who: Verbatim

    answers = '{"who": "Bob"}', "", '{"who": "accepted"}', '{"who": "Ada"}'
    with stand_in(*answers) as server, Engine(Server(server.url)) as engine:
        result = engine.generate("I met Ada.", Quote, retries=3)
    assert result.quotes == {"/who": (6, 9)} and result.usage.output_tokens == 12
    roles = [[m["role"] for m in body["messages"]] for body in server.bodies]
    assert roles[1] == roles[2] == ["user", "assistant", "user"] and len(roles[3]) == 5
    assert server.bodies[1]["messages"][1] == {"role": "assistant", "content": answers[0]}
    assert "not a run of whole words" in server.bodies[1]["messages"][2]["content"]


def test_requests_of_add_request_are_retried_under_their_own_ids():
    def answer(body):
        return ADA if len(body["messages"]) > 1 else '{"name": "Ada", "age": 3}'

    with stand_in(answer) as server, Engine(Server(server.url)) as engine:
        ids, results = [engine.add_request("Go.", Person, retries=n % 2) for n in range(6)], []
        while engine.has_unfinished_requests:
            results += engine.step()
    assert {r.request_id: r.finish_reason for r in results} == dict(
        zip(ids, ["error", "stop"] * 3, strict=True)
    )


def test_requests_run_together_up_to_the_limit():
    lock, counts = threading.Lock(), [0, 0]

    def answer(body):
        with lock:
            counts[0] += 1
            counts[1] = max(counts)
        time.sleep(0.1)
        with lock:
            counts[0] -= 1
        return body["messages"][0]["content"]

    async def ask(url):
        async with AsyncEngine(Server(url), max_batch_size=5) as engine:
            return await asyncio.gather(*(engine.generate(str(n), int) for n in range(20)))

    with stand_in(answer) as server:
        assert [result.parsed for result in asyncio.run(ask(server.url))] == [*range(20)]
    assert counts == [0, 5]


def test_an_abort_or_a_close_does_not_wait_for_the_server():
    threads = threading.active_count()
    with stand_in(Stall(3)) as server:
        began = time.monotonic()
        with Engine(Server(server.url)) as engine:
            first, second = (engine.add_request("Go.") for _ in range(2))
            assert engine.step() == [] and engine.abort(first)
            assert [(r.request_id, r.finish_reason) for r in engine.step()] == [(first, "abort")]
        assert [result.request_id for result in engine.step()] == [second]
        assert time.monotonic() - began < 2.5
    assert not any(t.name == "structured-output" for t in threading.enumerate()[threads:])


def test_a_child_process_can_use_a_server():
    with (
        stand_in({"tool_calls": [call("weather", '{"city": "Rome"}')]}) as server,
        EngineProcess(Server(server.url)) as engine,
    ):
        assert engine.generate("Go.", TOOLS).tool_calls == (ToolCall("weather", {"city": "Rome"}),)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"bad_words": ["a"]}, "bad_words"),
        ({"budget": True}, "budget=True"),
        ({"template_options": {"a": 1}}, "template_options"),
        ({"reasoning": Reasoning("</think>", max_tokens=5)}, "max_tokens of a reasoning"),
        ({"logprobs": True}, "logprobs"),
        ({"constraint": Constraint.grammar('root ::= "a"')}, "a grammar"),
        ({"prompt": [1, 2]}, "token ids"),
    ],
)
def test_an_option_that_the_server_cannot_give_is_refused_by_name(options, name):
    with stand_in(ADA) as server, Engine(Server(server.url)) as engine:
        with pytest.raises(StructuredOutputError, match=name):
            engine.generate(**{"prompt": "Go.", "constraint": Person} | options)
        with pytest.raises(StructuredOutputError, match="threads is for a model that runs here"):
            Engine(Server(server.url), threads=2)


def test_a_constraint_that_cannot_be_checked_is_not_sent():
    with (
        stand_in(ADA) as server,
        Engine(Server(server.url)) as engine,
        pytest.raises(ConstraintError, match="example"),
    ):
        engine.generate("Go.", Constraint.json_schema({"$ref": f"{server.url}/example"}))
    assert server.bodies == []


def test_the_model_is_the_only_one_that_is_listed_or_must_be_named():
    with stand_in(ADA, models=["a", "b"]) as server:
        with pytest.raises(StructuredOutputError, match="are: a, b"):
            Engine(Server(server.url))
        with Engine(Server(server.url.removesuffix("/v1"), model="b")) as engine:
            engine.generate("Go.")
    assert server.bodies[0]["model"] == "b"


def test_a_server_that_is_not_there_is_named():
    with socket.create_server(("127.0.0.1", 0)) as held:
        url = f"http://127.0.0.1:{held.getsockname()[1]}/v1"
    with pytest.raises(StructuredOutputError, match=f"cannot reach the server at {url}"):
        Engine(Server(url, max_retries=0))


def test_the_key_is_our_own_and_appears_nowhere(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
    monkeypatch.setenv("OPENAI_ORG_ID", "not-for-this-server")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: not-for-this-server")
    with stand_in(Status(401, f"{KEY} is wrong")) as server:
        for key, variable in ((None, ""), (KEY, ""), (None, f"{KEY}\n")):
            monkeypatch.setenv("STRUCTURED_OUTPUT_API_KEY", variable)
            with Engine(address := Server(server.url, api_key=key)) as engine:
                (result,) = engine.generate_many(["Go."])
            if key or variable:
                shown = repr(address), repr(result), *traceback.format_exception(result.error)
                assert "401" in str(result.error) and KEY not in "".join(shown) + caplog.text
                assert KEY.encode() not in pickle.dumps(result) and not result.error.__context__
    assert [KEY in headers["authorization"] for headers in server.headers] == [False, True, True]
    assert "not-for-this-server" not in str(server.headers)
    for bad in ({"base_url": f"http://me:{KEY}@127.0.0.1/"}, {"api_key": f"{KEY}\nx"}):
        with pytest.raises(StructuredOutputError) as caught:
            Engine(Server(**{"base_url": server.url} | bad))
        assert KEY not in str(caught.value)


def test_options_that_part_later_are_asked_for_again():
    first = scored(['{"value":', ' "', {"Play": 0.4, "Search": 0.3, "The": 0.2, "Book": 0.1}, '"}'])
    second = scored(['{"value": "', "Search", {"Web": 0.6, '"': 0.2}, '"}'])
    options = ["Play", "Search", "SearchWeb", "Book"]
    with stand_in(first, second) as server, Engine(Server(server.url)) as engine:
        result = engine.generate("Go.", Constraint.choice(options), logprobs=True)
    wanted = {"Play": 0.5, "SearchWeb": 0.375 * 0.75, "Book": 0.125, "Search": 0.375 * 0.25}
    assert result.probabilities == pytest.approx(wanted) and [*result.probabilities] == [*wanted]
    assert (
        '["Search", "SearchWeb"]' in json.dumps(server.bodies[1])
        and result.usage.output_tokens == 6
    )


def test_a_batch_is_calibrated_by_its_mean_and_one_prompt_by_an_empty_input():
    class Mood(BaseModel):
        mood: Literal["good", "bad"]
        is_long: bool

    def answer(body):
        bad = {"glad": 0.01, "sad": 0.3, "N/A": 0.1}[body["messages"][-1]["content"]]
        return scored(['{"mood": "', {"good": 1 - bad, "bad": bad}, '", "is_long":', " true", "}"])

    with stand_in(answer) as server, Engine(Server(server.url)) as engine:
        many = engine.generate_many(["glad", "sad"] * 8, Mood, calibrate=True)
        assert [r.parsed.mood for r in many] == ["good", "bad"] * 8 and len(server.bodies) == 16
        few = [engine.generate(prompt, Mood, calibrate=True) for prompt in ("glad", "sad")]
    assert [json.loads(r.text)["mood"] for r in few] == ["good", "bad"] and len(server.bodies) == 19
    assert few[1].field_probabilities["/mood"]["bad"] == pytest.approx(3 / (3 + 0.7 / 0.9))


@pytest.mark.parametrize("reply", ['{"value": "a\\nb"}', '{"value": ""}', '{"answer": "a"}'])
def test_the_object_around_a_regexs_answer_is_never_the_answer(reply):
    with (
        stand_in(reply) as server,
        Engine(Server(server.url)) as engine,
        pytest.raises(ValueError, match="the answer is"),
    ):
        engine.generate("Say something.", Constraint.regex(".+"))
