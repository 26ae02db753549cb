"""What the same calls give on every runtime. A subclass has the fixture `engine`."""

import json
import re
from typing import Literal

import pytest
from pydantic import BaseModel, Field, field_validator

from structured_output import Constraint, StructuredOutputError, Verbatim, run_batch

#: SmolLM2's own template shows no tools, and a server has nothing else to show them with.
TEMPLATE_WITH_TOOLS = r"""
{%- if tools %}{{ '<|im_start|>system\nCall a function.\n' }}
{%- for tool in tools %}{{ tool | tojson }}{{ '\n' }}{% endfor %}{{ '<|im_end|>\n' }}{% endif %}
{%- for m in messages %}{{ '<|im_start|>' + m.role + '\n' + (m.content or '') }}
{%- for call in m.tool_calls or [] %}{{ '<tool_call>\n{"name": "' + call.function.name }}
{{- '", "arguments": ' + (call.function.arguments | tojson) + '}\n</tool_call>' }}{% endfor %}
{{- '<|im_end|>\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""

ADA = "Ada is 36. Describe her as JSON."
COLOURS = Constraint.choice(["dark blue", "dark red", "green"])
GRASS = "Which colour is grass: green, dark blue or dark red?"


class Person(BaseModel):
    name: str = Field(max_length=20)
    age: int = Field(ge=0, le=120)


class Fruit(BaseModel):
    colour: Literal["yellow", "purple", "pink"]


def weather(city: Literal["Oslo", "Rome"]):
    """Tell the weather in a city."""


class Behaviour:
    #: Whether a string that must quote the prompt is sure to.
    enforces_quotes = True

    def test_a_typed_answer(self, engine):
        result = engine.generate(ADA, Person, max_tokens=60)
        assert result.parsed.age == 36 and result.value == json.loads(result.text)
        assert result.usage.prompt_tokens > 5 and result.usage.output_tokens > 5

    def test_free_text_and_its_limit(self, engine):
        result = engine.generate("Tell a long story.", max_tokens=5)
        assert (result.finish_reason, result.usage.output_tokens) == ("length", 5) and result.text

    def test_a_choice_a_regex_and_a_grammar(self, engine):
        assert engine.generate(GRASS, COLOURS).parsed in ("green", "dark blue", "dark red")
        year = engine.generate("When did the war end?", Constraint.regex(r"19\d{2}"))
        assert re.fullmatch(r"19\d\d", year.text)
        total = engine.generate("Write a sum.", Constraint.grammar('root ::= [1-9] "+" [1-9]'))
        assert re.fullmatch(r"\d\+\d", total.text)

    def test_a_stream(self, engine):
        *deltas, result = engine.stream(ADA, Person, max_tokens=60)
        assert len(deltas) > 1 and "".join(delta.text for delta in deltas) == result.text
        assert deltas[-1].partial == result.value and result.usage.output_tokens > 5

    def test_a_call_and_its_result(self, engine):
        chat = [{"role": "user", "content": "How warm is Rome?"}]
        tools = Constraint.tools([weather], tool_choice="weather")
        *deltas, result = engine.stream(chat, tools, max_tokens=120)
        (call,) = result.tool_calls
        assert deltas[-1].tool_calls == (call,) and call.arguments["city"] in ("Oslo", "Rome")
        chat += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "21"}]
        assert engine.generate(chat, tools, max_tokens=120).tool_calls[0].name == "weather"

    def test_a_quote_is_real_or_the_request_fails(self, engine):
        class Named(BaseModel):
            name: Verbatim = Field(max_length=20)

        (result,) = engine.generate_many([ADA], Named, max_tokens=60, source="It was Grace.")
        assert result.finish_reason == "stop" or not self.enforces_quotes
        if result.finish_reason == "stop":
            assert "It was Grace."[slice(*result.quotes["/name"])] == result.parsed.name
        else:
            assert "not a run of whole words" in str(result.error)

    def test_an_answer_that_does_not_fit_is_no_success(self, engine):
        class Story(BaseModel):
            story: str

        with pytest.raises(StructuredOutputError, match="did not fit") as caught:
            engine.generate("Tell a long story about a dragon.", Story, max_tokens=9)
        assert caught.value.result.finish_reason == "length"

    def test_a_retry_follows_a_validators_complaint(self, engine):
        seen = []

        class Picky(Person):
            @field_validator("name")
            @classmethod
            def not_the_first_time(cls, name):
                seen.append(name)
                assert len(seen) % 2 == 0, "think again"
                return name

        once = engine.generate(ADA, Person, max_tokens=60)
        result = engine.generate(ADA, Picky, max_tokens=60, retries=2)
        assert len(seen) == 2 and result.parsed.name == seen[1]
        assert result.usage.prompt_tokens > 2 * once.usage.prompt_tokens + once.usage.output_tokens

    def test_probabilities(self, engine):
        result = engine.generate(GRASS, COLOURS, logprobs=True)
        assert sum(result.probabilities.values()) == pytest.approx(1) and result.logprobs
        assert len(set(result.probabilities.values())) == 3 and all(result.probabilities.values())
        fruit = engine.generate(
            "A banana is yellow. Give its colour as JSON.", Fruit, logprobs=True
        )
        shares = fruit.field_probabilities["/colour"]
        assert shares.keys() == {"yellow", "purple", "pink"} and shares["yellow"] > 0.5

    def test_calibration_undoes_a_prompt_that_pushes_one_option(self, engine):
        system = {"role": "system", "content": "Name the fruit's colour. It is pink, pink, pink."}
        texts = "The plum is purple.", "The lemon is yellow."
        chats = [[system, {"role": "user", "content": text}] for text in texts]
        results = engine.generate_many(chats, Fruit, calibrate=True, max_tokens=30)
        assert [result.parsed.colour for result in results] == ["purple", "yellow"]

    def test_samples_differ(self, engine):
        samples = engine.generate("Name a thing.", n=3, temperature=1.5, seed=1, max_tokens=8)
        assert len({sample.text for sample in samples}) == 3

    def test_a_job(self, engine):
        rows = [{"who": "Ada is 36."}, {"who": ""}, {"who": "Alan is 41."}]
        table = run_batch(
            rows, Person, template="{who} Describe as JSON.", model=engine, max_tokens=60
        )
        assert [row["age"] for row in table] == [36, None, 41]
