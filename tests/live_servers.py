"""Run a real inference server on loopback, and check what both plugins promise."""

import json
import os
import random
import re
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import jsonschema
import openai
import pytest
from parser_templates import LOCK, OURS, TWICE
from support import PERSON

ADA = "Ada is 36. Describe her as JSON."
NOT_YES = {"enum": ["yes", "no"], "not": {"const": "yes"}}
SAY_YES = 'Reply with the JSON string "yes".'
DISTINCT = {"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 3, "uniqueItems": True}
STORY = {"type": "object", "properties": {"story": {"type": "string"}}, "required": ["story"]}
TOOLS = [{"type": "function", "function": {"name": "save", "parameters": PERSON, "strict": True}}]
ONE = {"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"]}
DIGIT_TAG = {"type": "tag", "begin": "<p>", "content": {"type": "regex", "pattern": "[0-9]"}}
XML_TAG = {"type": "json_schema", "json_schema": ONE | {"additionalProperties": False}}
#: Only "a" can come, and after some dozens of them there are too many ways to parse the output.
AMBIGUOUS = 'root ::= x "a"{5000}\nx ::= "a" x "a" | "a" x | "a" x x x | ""'


class Server:
    """A subclass says how its server takes a constraint and a budget."""

    def __init__(self, port, log):
        self.url, self._log = f"http://127.0.0.1:{port}", log
        self.client = openai.OpenAI(base_url=f"{self.url}/v1", api_key="-", max_retries=0)

    def fields_for(self, kind, source):
        raise NotImplementedError

    def budget_fields(self):
        raise NotImplementedError

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def chat(self, prompt, *, extra=None, **options):
        options = {"temperature": 0, "max_tokens": 80} | options
        messages = [{"role": "user", "content": prompt}]
        reply = self.client.chat.completions.create(
            model="model", messages=messages, extra_body=extra, **options
        )
        return reply if options.get("stream") else reply.choices[0]

    def under(self, prompt, *, extra=None, budget=False, **options):
        """With one of `json`, `regex`, `grammar` and `structural_tag` among the options."""
        (kind,) = options.keys() & {"json", "regex", "grammar", "structural_tag"}
        extra = self.fields_for(kind, options.pop(kind)) | (extra or {})
        return self.chat(prompt, extra=extra | (self.budget_fields() if budget else {}), **options)

    def post(self, path, body):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as reply:
            return reply.read().decode()

    def metrics(self, engine="0"):
        """The plugin's, without their prefix, once its latest report has had time to arrive."""
        from prometheus_client.parser import text_string_to_metric_families

        time.sleep(3)
        with urllib.request.urlopen(f"{self.url}/metrics") as reply:
            families = list(text_string_to_metric_families(reply.read().decode()))
        samples = (sample for family in families for sample in family.samples)
        return Counter(
            {
                sample.name.removeprefix("structured_output_").removesuffix("_total"): sample.value
                for sample in samples
                if sample.name.startswith("structured_output_")
                and sample.labels["engine"] == engine
            }
        )


@contextmanager
def running(kind, command, environment, name_option="--served-model-name"):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port), name_option, "model"],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "DO_NOT_TRACK": "1"} | environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            server, deadline = kind(port, log), time.monotonic() + 300
            while not _answers(server):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise ChildProcessError(server.log[-6000:])
                time.sleep(0.5)
            yield server
        finally:
            print(Path(log.name).read_text()[-6000:])  # pytest shows it if a test fails.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _answers(server):
    try:
        return bool(server.client.models.list().data)
    except (openai.APIConnectionError, openai.InternalServerError):
        return False


def thinking_tokenizer(folder):
    """Three of the model's spare control tokens get the names that parsers look for."""
    from support import MODEL
    from transformers import AutoTokenizer

    AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    names = {"<repo_name>": "<think>", "<reponame>": "</think>", "<file_sep>": "<tool_call>"}
    for path in folder.glob("*.json"):
        path.write_text(re.sub("|".join(names), lambda name: names[name[0]], path.read_text()))
    return str(folder)


def tag(form):
    return json.dumps({"type": "structural_tag", "format": form})


def document(choice, schema):
    assert choice.finish_reason == "stop"
    value = json.loads(choice.message.content)
    jsonschema.validate(value, schema)
    return value


def check_every_kind(server):
    """All at once, with a refusal among them."""
    form = {"type": "json_schema", "json_schema": {"name": "person", "schema": PERSON}}

    def refused():
        with pytest.raises(openai.BadRequestError, match="#/pattern: a back-reference"):
            server.under(ADA, json={"type": "string", "pattern": r"(a)\1"})
        return True

    def matches(pattern, **options):
        reply = server.under("1 + 1, 1 + 1, 1 + 1 =", **options)
        return re.fullmatch(pattern, reply.message.content)

    xml = tag(XML_TAG | {"style": "qwen_xml", "max_whitespace_cnt": 2})
    sampled = {"temperature": 0.7, "budget": True}
    checks = [
        lambda: document(server.chat(ADA, response_format=form), PERSON),
        lambda: document(server.under(ADA, json=PERSON, **sampled), PERSON),
        lambda: document(server.under("Say 1, 1, 1.", json=DISTINCT), DISTINCT),
        lambda: document(server.under(SAY_YES, json=NOT_YES), NOT_YES),
        lambda: matches(r"(1 \+ 1, ){3}\d", regex=r"(1 \+ 1, ){3}\d"),
        lambda: matches(r"\(*\d\)*", grammar='root ::= "(" root ")" | [0-9]'),
        lambda: matches(r"<p>\d</p>", structural_tag=tag(DIGIT_TAG | {"end": "</p>"})),
        lambda: matches(r"(?s)\s*<parameter=a>\s*1\s*</parameter>\s*", structural_tag=xml),
        lambda: server.chat("Say hello.", max_tokens=4).message.content,
        refused,
    ]
    with ThreadPoolExecutor(len(checks)) as pool:
        assert all(pool.map(lambda check: check(), checks))


def check_a_failure_is_an_error(server):
    before = server.metrics()
    with pytest.raises(openai.InternalServerError):
        server.under("Go.", grammar=AMBIGUOUS, max_tokens=400)
    assert (server.metrics() - before)["failures"] == 1


def check_a_slow_compile_holds_up_no_stream(server):
    """It is refused after seconds of work, and at once the second time."""
    members = {
        f"m{n}": {"type": "string", "pattern": f"^[a-z]{{{n % 50}}}-{n}$"} for n in range(9000)
    }
    slow = {"type": "object", "properties": members | {"last": {"pattern": r"(a)\1"}}}

    def seconds_to_refuse():
        began = time.monotonic()
        with pytest.raises(openai.BadRequestError, match="back-reference"):
            server.under(ADA, json=slow)
        return time.monotonic() - began

    before = server.metrics()
    with server.under("Count.", regex=r"\d{450}", max_tokens=460, stream=True) as stream:
        next(chunk for chunk in stream if chunk.choices[0].delta.content)
        with ThreadPoolExecutor(1) as pool:
            first, arrivals = pool.submit(seconds_to_refuse), [time.monotonic()]
            while not first.done() and next(stream, None):
                arrivals.append(time.monotonic())
    assert max(b - a for a, b in pairwise(arrivals)) < first.result() / 2
    seconds_to_refuse()
    assert (server.metrics() - before)["compiles"] == 2  # The stream's, and one for both refusals.


def check_500_mixed_requests(server):
    """50 at a time. Only the bad ones fail, and the metrics say what the clients saw."""

    def matching(pattern, **options):
        reply = server.under("Go.", **options)
        assert reply.finish_reason == "stop" and re.fullmatch(pattern, reply.message.content)
        return "completed"

    def refused(cause, **options):
        with pytest.raises(openai.BadRequestError, match=cause):
            server.under("Go.", **options)
        return "refused"

    def forced(_):
        digits = {"type": "string", "pattern": "^[0-9]*$", "minLength": 3}
        reply = server.under("Count to 99.", json=digits, budget=True, max_tokens=6)
        return document(reply, digits) and "forced"

    def aborted(_):
        with server.under("Go.", regex=r"\d{400}", max_tokens=410, stream=True) as stream:
            next(chunk for chunk in stream if chunk.choices[0].delta.content)
        return "aborted"

    def free(_):
        return server.chat("Hello.", max_tokens=2).message.content and "free"

    huge = {"enum": [f"item {number}" for number in range(30_000)]}
    kinds = {
        lambda n: matching(rf"{n}[a-z]", regex=rf"{n}[a-z]"): 110,
        lambda n: matching(rf"{n}|{n + 1}", json={"enum": [n, n + 1]}): 110,
        lambda _: matching("yes|no", grammar='root ::= "yes" | "no"'): 50,
        lambda _: matching(r"<p>\d", structural_tag=tag(DIGIT_TAG | {"end": ""})): 30,
        lambda _: matching(r'"item \d+"', json=huge): 6,
        lambda _: refused("the limit is", regex="a" * 4_000_001): 4,
        lambda n: refused("back-reference", regex=rf"(a)\1{{{n}}}"): 30,
        lambda _: refused("no text can satisfy|#", json={"enum": [1], "minimum": 2}): 20,
        lambda _: refused("too small", json=PERSON, budget=True, max_tokens=3): 20,
        forced: 40,
        aborted: 30,
        free: 50,
    }
    requests = [kind for kind, count in kinds.items() for _ in range(count)]
    random.Random(0).shuffle(requests)
    before = server.metrics()
    with ThreadPoolExecutor(50) as pool:
        seen = Counter(pool.map(lambda kind, number: kind(number), requests, range(500)))
    after = server.metrics()
    grown = after - before
    assert seen.total() == 500 and grown["requests"] == 500 - seen["free"]
    assert grown["refusals"] == seen["refused"] and not grown["failures"] + grown["bypasses"]
    assert grown["admission_seconds_count"] == grown["requests"] - grown["refusals"]
    assert grown["completions"] == seen["completed"] + seen["forced"]
    assert grown["forced_endings"] == seen["forced"]
    assert 250 < grown["compiles"] < 260 and grown["compile_seconds"] > 0
    assert grown["masks_served"] > grown["mask_seconds_count"] > 0 < grown["mask_seconds_sum"]
    assert after["hit_rate"] == pytest.approx(1 - after["masks_computed"] / after["masks_served"])
    assert after["cache_bytes"] > 0


@contextmanager
def pythonic_template():
    """Options for a server whose tool parser makes no constraint."""
    with tempfile.NamedTemporaryFile("w", suffix=".jinja") as file:
        thought = "{% if m.reasoning_content %}"
        template = OURS["llama4_pythonic pythonic"]
        file.write(template.replace(thought, thought + "<think>{{ m.reasoning_content }}</think>"))
        file.flush()
        yield "--tool-call-parser", "pythonic", "--chat-template", file.name


def check_calls_in_the_models_own_format(server, tokenizer):
    # This token opens a call, and the masks allow it nowhere else.
    options = {"logit_bias": {tokenizer.convert_tokens_to_ids("["): 100}, "max_tokens": 40}
    options |= {"tool_choice": "auto", "parallel_tool_calls": False}
    (call,) = server.chat("Lock it.", tools=[LOCK], **options).message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("lock", {"code": "zq-481"})
    # The server has no reasoning parser, so the template's thinking is followed.
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "<think>I"}]
    extra = {"continue_final_message": True, "add_generation_prompt": False}
    reply = server.client.chat.completions.create(
        model="model", messages=chat, tools=[LOCK], max_tokens=4, temperature=0, extra_body=extra
    )
    assert reply.usage.completion_tokens == 4


def check_tools_that_are_not_strict(server):
    options = {"tool_choice": "required", "parallel_tool_calls": False}
    (call,) = server.chat("Lock it.", tools=[LOCK], **options).message.tool_calls
    assert json.loads(call.function.arguments) == {"code": "zq-481"}
    before = server.metrics()
    assert server.chat("Hi", tools=[LOCK, TWICE], max_tokens=3).finish_reason
    assert (server.metrics() - before)["open_tools"] == 1
    strict = {"type": "function", "function": TWICE["function"] | {"strict": True}}
    with pytest.raises(openai.BadRequestError, match="back-reference"):
        server.chat("Hi", tools=[LOCK, strict])
    form = {"name": "one", "strict": False, "schema": ONE | {"additionalProperties": False}}
    reply = server.chat(
        "Hi", tools=[LOCK], response_format={"type": "json_schema", "json_schema": form}
    )
    assert reply.message.tool_calls or json.loads(reply.message.content) == {"a": 1}
