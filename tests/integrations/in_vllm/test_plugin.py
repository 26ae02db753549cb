"""The plugin, in a real `vllm serve`, through OpenAI's own client."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openai
import pytest
from servers import ENVIRONMENT, ON, serve
from support import MODEL, PERSON, run_python

ADA = "Ada is 36. Describe her as JSON."
NOT_YES = {"enum": ["yes", "no"], "not": {"const": "yes"}}
SAY_YES = 'Reply with the JSON string "yes".'
DISTINCT = {"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 3, "uniqueItems": True}
STORY = {"type": "object", "properties": {"story": {"type": "string"}}, "required": ["story"]}
TOOLS = [{"type": "function", "function": {"name": "save", "parameters": PERSON, "strict": True}}]
ONE = {"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"]}
XML_STYLE = {
    "type": "structural_tag",
    "format": {
        "type": "json_schema",
        "json_schema": ONE | {"additionalProperties": False},
        "style": "qwen_xml",
        "max_whitespace_cnt": 2,
    },
}


def document(choice, schema):
    assert choice.finish_reason == "stop"
    value = json.loads(choice.message.content)
    jsonschema.validate(value, schema)
    return value


def mixed_requests(server):
    """All at once, with a refusal among them."""
    form = {"type": "json_schema", "json_schema": {"name": "person", "schema": PERSON}}
    tag = {
        "type": "structural_tag",
        "format": {
            "type": "tag",
            "begin": "<p>",
            "content": {"type": "regex", "pattern": "[0-9]"},
            "end": "</p>",
        },
    }

    def refused():
        with pytest.raises(openai.BadRequestError, match="#/pattern: a back-reference"):
            server.under(ADA, json={"type": "string", "pattern": r"(a)\1"})
        return True

    def matches(pattern, **options):
        return re.fullmatch(
            pattern, server.under("1 + 1, 1 + 1, 1 + 1 =", **options).message.content
        )

    checks = [
        lambda: document(server.chat(ADA, response_format=form), PERSON),
        lambda: document(
            server.under(ADA, json=PERSON, temperature=0.7, seed=3, max_tokens=200), PERSON
        ),
        lambda: document(server.under("Say 1, 1, 1.", json=DISTINCT), DISTINCT),
        lambda: document(server.under(SAY_YES, json=NOT_YES), NOT_YES),
        lambda: matches(r"(1 \+ 1, ){3}\d", regex=r"(1 \+ 1, ){3}\d"),
        lambda: matches("two|three", choice=["two", "three"]),
        lambda: matches(r"\(*\d\)*", grammar='root ::= "(" root ")" | [0-9]'),
        lambda: matches(r"<p>\d</p>", structural_tag=json.dumps(tag)),
        lambda: matches(
            r"(?s)\s*<parameter=a>\s*1\s*</parameter>\s*", structural_tag=json.dumps(XML_STYLE)
        ),
        lambda: server.chat("Say hello.", max_tokens=4).message.content,
        refused,
    ]
    with ThreadPoolExecutor(len(checks)) as pool:
        assert all(pool.map(lambda check: check(), checks))


class TestStock:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        with serve(env={}) as server:
            yield server

    def test_being_installed_changes_nothing(self, server):
        assert "replaces vLLM's manager" not in server.log

    def test_it_answers_one_of_our_schemas_invalidly(self, server):
        with pytest.raises(jsonschema.ValidationError):
            document(server.under(SAY_YES, json=NOT_YES), NOT_YES)

    def test_it_refuses_another(self, server):
        with pytest.raises(openai.BadRequestError):
            server.under("Say 1, 1, 1.", json=DISTINCT)


class TestPlugin:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        with serve(
            "--async-scheduling", "--enable-auto-tool-choice", "--tool-call-parser", "hermes"
        ) as server:
            yield server

    def test_concurrent_requests_of_every_kind(self, server):
        assert "replaces vLLM's manager" in server.log
        mixed_requests(server)

    def test_json_object_and_streaming(self, server):
        stream = server.client.completions.create(
            model="model",
            prompt='{"a": 1}\n{"a": 2}\n',
            temperature=0,
            stream=True,
            extra_body={"response_format": {"type": "json_object"}},
        )
        assert type(json.loads("".join(chunk.choices[0].text for chunk in stream))) is dict

    @pytest.mark.parametrize(
        "choice", ["required", {"type": "function", "function": {"name": "save"}}]
    )
    def test_tool_choice(self, server, choice):
        reply = server.chat(
            ADA, tools=TOOLS, tool_choice=choice, parallel_tool_calls=False, max_tokens=150
        )
        (call,) = reply.message.tool_calls
        jsonschema.validate(json.loads(call.function.arguments), PERSON)

    def test_a_stop_token_waits_until_the_output_is_complete(self, server, tokenizer):
        (stop,) = tokenizer.encode(" two")
        reply = server.under("Count.", regex="one two three", extra={"stop_token_ids": [stop]})
        assert reply.message.content.startswith("one two three")

    @pytest.mark.parametrize(
        "constraint",
        [
            {"regex": r"(?<n>\(){3}[[:digit:]]{9,99}\p{Pe}{3}\z"},
            {"grammar": '%llguidance {}\nstart: "(" (start | /[0-9]/{9,99}) ")"'},
            {"grammar": 'root ::= "(" (root | Regex("[0-9]{9,99}")) Substring(")") ")"'},
        ],
    )
    def test_another_dialect_comes_to_the_plugin_and_so_gets_a_budget(self, server, constraint):
        extra = {"vllm_xargs": {"token_budget": 1}}
        reply = server.under("Write 100 digits.", max_tokens=14, extra=extra, **constraint)
        assert re.fullmatch(r"\(+\d{9,}\W*\W", reply.message.content)
        assert reply.stop_reason == "token_budget"

    def test_syntax_that_is_not_supported_is_refused_and_not_left_to_vllm(self, server):
        with pytest.raises(openai.BadRequestError, match="the group is not closed"):
            server.under("Hi", regex="(")
        with pytest.raises(openai.BadRequestError, match=r"line 1, column 1: .*invalid_utf8"):
            server.under("Hi", grammar='%llguidance {"allow_invalid_utf8": true}\nstart: "a"')

    def test_ignore_eos_goes_on_freely(self, server):
        reply = server.under("Hi", choice=["yes"], max_tokens=6, extra={"ignore_eos": True})
        assert reply.finish_reason == "length" and reply.message.content.startswith("yes")

    def test_a_request_may_ask_for_compact_json(self, server):
        reply = server.under("Say 1, 2, 3.", json=DISTINCT, disable_any_whitespace=True)
        assert re.fullmatch(r"\[\d,\d,\d\]", reply.message.content)

    def test_budgets_are_off_until_they_are_asked_for(self, server):
        options = {"json": STORY, "max_tokens": 12}
        assert server.under("Tell a long story.", **options).finish_reason == "length"
        reply = server.under(
            "Tell a long story.", extra={"vllm_xargs": {"token_budget": 1}}, **options
        )
        assert document(reply, STORY) and reply.stop_reason == "token_budget"


class TestSpeculationWithFlagsAndBudgets:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        drafts = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 3}
        flags = {
            "backend": "guidance",
            "disable_any_whitespace": True,
            "disable_additional_properties": True,
        }
        options = [
            "--speculative-config",
            json.dumps(drafts),
            "--structured-outputs-config",
            json.dumps(flags),
        ]
        with serve(*options, env=ON | {"STRUCTURED_OUTPUT_VLLM_BUDGETS": "1"}) as server:
            yield server

    def test_concurrent_requests_of_every_kind(self, server):
        mixed_requests(server)

    def test_the_servers_flags_and_budget_hold(self, server):
        reply = server.under("Tell a long story.", json=STORY, max_tokens=20)
        assert re.fullmatch(r'\{"story":".*"\}', reply.message.content) and document(reply, STORY)

    def test_too_small_a_budget_is_a_bad_request(self, server):
        with pytest.raises(openai.BadRequestError, match=r"needs \d+ tokens"):
            server.under(ADA, json=PERSON, max_tokens=3)


class TestReasoning:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, tmp_path_factory):
        """Two of the model's spare control tokens get the names that the parser looks for."""
        from transformers import AutoTokenizer

        folder = tmp_path_factory.mktemp("thinker")
        AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
        for path in folder.glob("*.json"):
            path.write_text(
                path.read_text().replace("<repo_name>", "<think>").replace("<reponame>", "</think>")
            )
        drafts = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 3}
        options = ["--reasoning-parser", "deepseek_r1", "--speculative-config", json.dumps(drafts)]
        with serve("--tokenizer", str(folder), *options) as server:
            yield server

    def complete(self, server, prompt, **extra):
        extra |= {"structured_outputs": {"regex": r"\d{3}"}, "skip_special_tokens": False}
        reply = server.client.completions.create(
            model="model", prompt=prompt, temperature=0, max_tokens=14, extra_body=extra
        )
        return reply.choices[0].text

    def test_thinking_is_free(self, server):
        assert re.search("[a-z]", self.complete(server, "<think>Once upon a"))

    def test_the_marker_may_be_in_the_prompt(self, server):
        assert re.fullmatch(r"\d{3}", self.complete(server, "<think>Hm.</think>"))

    def test_a_budget_ends_the_thinking_in_time(self, server):
        text = self.complete(
            server, "<think>a </think> 1 <think> a b a b a b", vllm_xargs={"token_budget": 1}
        )
        assert re.fullmatch(r"(?s)[^<]+</think>\d{3}", text)


def test_without_a_tokenizer_only_constrained_requests_are_refused():
    with serve("--skip-tokenizer-init") as server:
        create = server.client.completions.create
        assert create(model="model", prompt=[1, 2, 3], max_tokens=2).usage.completion_tokens
        with pytest.raises(openai.BadRequestError, match="skip_tokenizer_init"):
            create(
                model="model", prompt=[1, 2, 3], extra_body={"structured_outputs": {"regex": "a"}}
            )


def test_other_hooks_stop_vllm_at_start_up():
    code = """
        from vllm.plugins import load_general_plugins
        from vllm.v1.structured_output import StructuredOutputManager

        StructuredOutputManager.accept_tokens = lambda self, request_id, tokens: True
        try:
            load_general_plugins()
        except Exception as error:
            print(error)
    """
    printed = run_python(code, env=os.environ | ENVIRONMENT | ON).stdout
    assert "accept_tokens now takes" in printed and "unset STRUCTURED_OUTPUT_VLLM" in printed
