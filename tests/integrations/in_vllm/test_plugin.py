"""The plugin, in a real `vllm serve`, through OpenAI's own client."""

import json
import os
import re

import jsonschema
import live_servers as live
import openai
import pytest
from live_servers import ADA, DISTINCT, NOT_YES, SAY_YES, STORY, TOOLS, document
from servers import ENVIRONMENT, ON, serve
from support import PERSON, run_python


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
        live.check_every_kind(server)

    def test_500_mixed_requests(self, server):
        live.check_500_mixed_requests(server)

    def test_a_failure_is_an_error(self, server):
        live.check_a_failure_is_an_error(server)

    def test_a_slow_compile_holds_up_no_stream(self, server):
        live.check_a_slow_compile_holds_up_no_stream(server)

    def test_tools_that_are_not_strict(self, server):
        live.check_tools_that_are_not_strict(server)

    @pytest.mark.parametrize("stream", [False, True])
    def test_a_forced_ending_is_no_stop_sequence_for_anthropic(self, server, stream):
        before = server.metrics()
        body = {"model": "model", "max_tokens": 12, "stream": stream} | server.budget_fields()
        body["messages"] = [{"role": "user", "content": "Tell a long story."}]
        body["output_config"] = {"format": {"type": "json_schema", "schema": STORY}}
        reply = server.post("/v1/messages", body)
        assert (server.metrics() - before)["forced_endings"] == 1
        assert '"stop_reason":"end_turn"' in reply and "token_budget" not in reply

    def test_a_tag_that_only_vllm_reads_is_left_to_it(self, server):
        form = {"type": "any_text", "max_chars": 3, "max_tokens": 3}
        before = server.metrics()
        reply = server.under("Hi", structural_tag=live.tag(form), max_tokens=9)
        assert reply.finish_reason == "stop" and (server.metrics() - before)["bypasses"] == 1

    def test_a_refusal_may_quote_a_lone_surrogate(self, server):
        with pytest.raises(openai.BadRequestError, match="ud800"):
            server.under("Hi", json=r'{"patternProperties": {"(\ud800": {}}}', timeout=60)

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
        extra = {"ignore_eos": True, "structured_outputs": {"choice": ["yes"]}}
        reply = server.chat("Hi", max_tokens=6, extra=extra)
        assert reply.finish_reason == "length" and reply.message.content.startswith("yes")

    def test_a_request_may_ask_for_compact_json(self, server):
        wanted = {"json": DISTINCT, "disable_any_whitespace": True}
        reply = server.chat("Say 1, 2, 3.", extra={"structured_outputs": wanted})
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
        live.check_every_kind(server)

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
        folder = live.thinking_tokenizer(tmp_path_factory.mktemp("thinker"))
        drafts = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 3}
        options = ["--reasoning-parser", "qwen3", "--speculative-config", json.dumps(drafts)]
        with serve("--tokenizer", folder, *options) as server:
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


def test_the_rust_front_end_is_served_by_the_plugin():
    with serve(env=ON | {"VLLM_USE_RUST_FRONTEND": "1"}) as server:
        assert "does not export the metrics" in server.log
        assert document(server.under(SAY_YES, json=NOT_YES), NOT_YES)
        assert document(
            server.under("Tell a story.", json=STORY, budget=True, max_tokens=12), STORY
        )
        with pytest.raises(openai.BadRequestError, match=r"needs \d+ tokens"):
            server.under(ADA, json=PERSON, budget=True, max_tokens=3)


def test_ray_is_told_to_pass_the_switches_on():
    code = """
        from vllm.plugins import load_general_plugins
        from vllm.ray.ray_env import get_env_vars_to_copy

        load_general_plugins()
        print(*get_env_vars_to_copy())
    """
    names = run_python(code, env=os.environ | ENVIRONMENT | ON).stdout.split()
    assert {"STRUCTURED_OUTPUT_VLLM", "STRUCTURED_OUTPUT_VLLM_BUDGETS"} <= set(names)


def test_an_engine_without_the_plugin_stops_the_server(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "if '--multiprocessing-fork' in sys.orig_argv: del os.environ['STRUCTURED_OUTPUT_VLLM']"
    )
    path = f"{tmp_path}{os.pathsep}{ENVIRONMENT['PYTHONPATH']}"
    env = ON | {"PYTHONPATH": path, "VLLM_WORKER_MULTIPROC_METHOD": "spawn"}
    with pytest.raises(ChildProcessError, match="runs without the plugin"), serve(env=env):
        pass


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


def test_a_parser_that_makes_no_constraint_gets_the_templates_format(tokenizer):
    with (
        live.pythonic_template() as options,
        serve("--enable-auto-tool-choice", *options) as server,
    ):
        live.check_calls_in_the_models_own_format(server, tokenizer)
        live.check_tools_that_are_not_strict(server)
        tool = {"type": "function"} | live.LOCK["function"]
        reply = server.client.responses.create(
            model="model",
            input="Lock it.",
            tools=[tool],
            parallel_tool_calls=False,
            max_output_tokens=40,
            extra_body={"logit_bias": {tokenizer.convert_tokens_to_ids("["): 100}},
        )
        assert json.loads(reply.output[0].arguments) == {"code": "zq-481"}
