"""The plugin, in a real SGLang server, through OpenAI's own client."""

import json
import re
import sys
from pathlib import Path

import jsonschema
import live_servers as live
import openai
import pytest
from huggingface_hub import snapshot_download
from live_servers import ADA, DISTINCT, NOT_YES, SAY_YES, STORY, TOOLS, document
from support import MODEL, PERSON

OPTIONS = [
    *("--device", "cpu", "--attention-backend", "torch_native"),
    *("--dtype", "float32", "--max-total-tokens", "30000", "--context-length", "512"),
    *("--sleep-on-idle", "--skip-server-warmup"),
]
#: In the tests' tokenizer, unlike a real thinking model's, "</think>" is a special token.
KEEPS_MARKERS = {"skip_special_tokens": False}
OURS = ("--grammar-backend", "structured_output")


class Sglang(live.Server):
    def fields_for(self, kind, source):
        if kind == "json":
            form = {"name": "answer", "schema": source}
            return {"response_format": {"type": "json_schema", "json_schema": form}}
        if kind == "structural_tag":
            return {"response_format": json.loads(source)}
        return {"ebnf" if kind == "grammar" else kind: source}

    def budget_fields(self):
        return {"custom_params": {"token_budget": 1}}


def serve(*options, env=None):
    # Given a name, SGLang asks the hub again and again for files that the model does not have.
    model = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    launcher = Path(__file__).with_name("cpu_server.py")
    command = [sys.executable, launcher, "--model-path", model, *OPTIONS, *options]
    return live.running(Sglang, command, env or {})


def test_being_installed_changes_nothing():
    with serve() as server:
        assert re.fullmatch(r"\d\d", server.under("Hi", regex=r"\d\d").message.content)
        assert "is the grammar backend" not in server.log


class TestPlugin:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        with serve(*OURS, "--enable-metrics", "--tool-call-parser", "hermes") as server:
            yield server

    def test_concurrent_requests_of_every_kind(self, server):
        assert server.metrics().keys() >= {"requests", "hit_rate", "mask_seconds_count"}
        live.check_every_kind(server)

    def test_500_mixed_requests(self, server):
        live.check_500_mixed_requests(server)

    def test_a_failure_is_an_error(self, server):
        live.check_a_failure_is_an_error(server)

    def test_a_slow_compile_holds_up_no_stream(self, server):
        live.check_a_slow_compile_holds_up_no_stream(server)

    @pytest.mark.parametrize(
        "choice", ["required", {"type": "function", "function": {"name": "save"}}]
    )
    def test_tool_choice(self, server, choice):
        options = {"tools": TOOLS, "tool_choice": choice, "parallel_tool_calls": False}
        reply = server.chat(ADA, extra=server.budget_fields(), **options)
        jsonschema.validate(json.loads(reply.message.tool_calls[0].function.arguments), PERSON)

    def test_tools_that_are_not_strict(self, server):
        live.check_tools_that_are_not_strict(server)
        form = {"type": "json_schema", "name": "one", "schema": live.ONE}
        tool = {"type": "function"} | live.TWICE["function"]
        reply = server.client.responses.create(
            model="model", input="Hi", tools=[tool], text={"format": form}, max_output_tokens=16
        )
        assert reply.output_text.lstrip().startswith("{")

    def test_a_budget_belongs_to_its_request_alone(self, server):
        for budget, limit in ((True, 12), (False, 12), (True, 20)):
            reply = server.under("Tell a long story.", json=STORY, budget=budget, max_tokens=limit)
            assert document(reply, STORY) if budget else reply.finish_reason == "length"

    def test_a_stop_token_waits_until_the_output_is_complete(self, server, tokenizer):
        (stop,) = tokenizer.encode(" two")
        reply = server.under("Count.", regex="one two three", extra={"stop_token_ids": [stop]})
        assert reply.message.content.startswith("one two three")

    def test_the_native_route_and_several_samples(self, server):
        sampling = {"json_schema": json.dumps(NOT_YES), "n": 3}
        body = {"text": SAY_YES, "sampling_params": sampling}
        assert [one["text"] for one in json.loads(server.post("/generate", body))] == ['"no"'] * 3


class TestReasoningWithFlagsAndBudgets:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, tmp_path_factory):
        options = [
            *("--tokenizer-path", live.thinking_tokenizer(tmp_path_factory.mktemp("thinker"))),
            *("--reasoning-parser", "deepseek-r1", "--constrained-json-disable-any-whitespace"),
            *("--tool-call-parser", "qwen3_coder", "--enable-metrics"),
        ]
        with serve(*OURS, *options, env={"STRUCTURED_OUTPUT_SGLANG_BUDGETS": "1"}) as server:
            yield server

    def test_thinking_is_free_and_ends_in_time_for_the_answer(self, server):
        reply = server.under("Say 1, 2, 3.", json=DISTINCT, max_tokens=24, extra=KEEPS_MARKERS)
        assert len(reply.message.reasoning_content) > 20 and document(reply, DISTINCT)
        assert re.fullmatch(r"\[\d,\d,\d\]", reply.message.content)

    def test_a_request_may_limit_its_thinking(self, server, tokenizer):
        extra = {"custom_params": {"thinking_budget": 3}} | KEEPS_MARKERS
        reply = server.under("Tell a story.", regex=r"\d{3}", extra=extra)
        assert len(tokenizer.encode(reply.message.reasoning_content)) <= 3
        assert re.fullmatch(r"\d{3}", reply.message.content)

    def test_too_small_a_budget_is_a_bad_request(self, server):
        with pytest.raises(openai.BadRequestError, match=r"needs \d+ tokens"):
            server.under(ADA, json=PERSON, max_tokens=3)


def test_a_setting_that_would_be_ignored_stops_the_server():
    with (
        pytest.raises(ChildProcessError, match="not support --constrained-json-max-whitespace-cnt"),
        serve(*OURS, "--constrained-json-max-whitespace-cnt", "3"),
    ):
        pass


def test_a_parser_that_makes_no_constraint_gets_the_templates_format(tokenizer):
    with live.pythonic_template() as options, serve(*OURS, "--enable-metrics", *options) as server:
        live.check_calls_in_the_models_own_format(server, tokenizer)
