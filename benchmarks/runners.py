"""The contenders of `end_to_end.py`. Each runs one job on one thread, and says what that took."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from workloads import CALL_END, CALL_START, MAX_TOKENS

import structured_output


class Cost(NamedTuple):
    #: CPU time, without and with loading the model.
    seconds: float
    with_start: float
    peak_bytes: int
    output_tokens: int


def peak_bytes(pid="self"):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith("VmHWM"))


def timed(run, rounds):
    """`run` takes a round, and gives its number of output tokens."""
    began = time.process_time()
    tokens = sum(map(run, rounds))
    return Cost(time.process_time() - began, time.process_time(), peak_bytes(), tokens)


def ours(model, rounds, batch):
    """It uses only what the first release has too."""
    os.environ["OMP_NUM_THREADS"] = "1"
    options = {"threads": 1} if str(model).endswith(".gguf") else {}

    def run(requests):
        for request in requests:
            engine.add_request(request.messages, request.constraint, max_tokens=MAX_TOKENS)
        results = []
        while engine.has_unfinished_requests:
            results += engine.step()
        assert not any(result.error for result in results), results
        return sum(len(result.token_ids) for result in results)

    with structured_output.Engine(model, max_batch_size=batch, **options) as engine:
        return timed(run, rounds)


def our_command(model, rounds, batch):
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        file.write("".join(f"{request.line}\n" for own in rounds for request in own))
        file.flush()
        command = [sys.executable, "-m", "structured_output", "generate", "--batch", file.name]
        command += [
            "--model",
            model,
            "--threads",
            "1",
            "--batch-size",
            str(min(batch, len(rounds[0]))),
        ]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        records, usage = list(map(json.loads, process.stdout)), os.wait4(process.pid, 0)[2]
    seconds, tokens = (
        usage.ru_utime + usage.ru_stime,
        sum(r["usage"]["output_tokens"] for r in records),
    )
    return Cost(seconds, seconds, usage.ru_maxrss << 10, tokens)


def with_prompts(model, rounds):
    """The peers are given the tokens of our prompts, and so are spared the chat template."""
    from structured_output.answers.prompts import Prompts

    encode = Prompts(structured_output.load_tokenizer(model)).encode
    return [[(r, encode(r.messages, r.constraint)) for r in own] for own in rounds]


def gbnf_of(request):
    """By llama.cpp's own converter."""
    from llama_cpp.llama_grammar import json_schema_to_gbnf

    if request.kind == "choice":
        return f"root ::= {' | '.join(map(json.dumps, request.source))}"
    rules = json_schema_to_gbnf(json.dumps(request.schema))
    if request.kind == "schema":
        return rules
    wrapped = f"root ::= {json.dumps(CALL_START)} call {json.dumps(CALL_END)}\n"
    return wrapped + rules.replace("root ::=", "call ::=")


def call(url, body=None):
    request = urllib.request.Request(url, body and json.dumps(body).encode())
    return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))


@contextmanager
def serving(program, model, batch):
    """The address and the process of a `llama-server`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "--model", model, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--threads", "1", "--parallel", str(batch), "--kv-unified"]
    server = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        for _ in range(600):
            with suppress(OSError):
                call(f"http://127.0.0.1:{port}/health")
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}", server
    finally:
        server.kill()
        server.wait()


def llama_server(model, rounds, batch, program):
    def complete(pair):
        body = {"prompt": pair[1], "grammar": gbnf_of(pair[0]), "n_predict": MAX_TOKENS}
        return call(f"{url}/completion", body | {"temperature": 0})["tokens_predicted"]

    rounds = with_prompts(model, rounds)
    with serving(program, model, batch) as (url, server):
        began = sum(server.cpu_times()[:2])
        with ThreadPoolExecutor(batch) as clients:
            tokens = sum(sum(clients.map(complete, own)) for own in rounds)
        ended = sum(server.cpu_times()[:2])
        return Cost(ended - began, ended, peak_bytes(server.pid), tokens)


def llama_cpp_python(model, rounds, batch):
    """It has no batches."""
    from llama_cpp import Llama, LlamaGrammar

    llama = Llama(model, n_ctx=4096, n_threads=1, n_threads_batch=1, verbose=False)

    def complete(request, prompt):
        grammar = LlamaGrammar.from_string(gbnf_of(request), verbose=False)
        reply = llama(prompt, grammar=grammar, max_tokens=MAX_TOKENS, temperature=0)
        return reply["usage"]["completion_tokens"] + 1

    return timed(lambda own: sum(complete(*pair) for pair in own), with_prompts(model, rounds))


def transformers_with_xgrammar(name, rounds, batch):
    import torch
    import xgrammar
    from transformers import AutoModelForCausalLM, AutoTokenizer
    from xgrammar.contrib.hf import LogitsProcessor

    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    compiler = xgrammar.GrammarCompiler(
        xgrammar.TokenizerInfo.from_huggingface(tokenizer), max_threads=1
    )

    def compiled(request):
        if request.kind == "choice":
            return compiler.compile_grammar(
                f"root ::= {' | '.join(map(json.dumps, request.source))}"
            )
        grammar = xgrammar.Grammar.from_json_schema(json.dumps(request.schema))
        start, end = (
            xgrammar.Grammar.from_ebnf(f"root ::= {json.dumps(t)}") for t in (CALL_START, CALL_END)
        )
        is_call = request.kind == "tools"
        return compiler.compile_grammar(
            xgrammar.Grammar.concat(start, grammar, end) if is_call else grammar
        )

    def complete(pairs):
        inputs = tokenizer.pad({"input_ids": [prompt for _, prompt in pairs]}, return_tensors="pt")
        processor = LogitsProcessor([compiled(request) for request, _ in pairs])
        rows = model.generate(
            **inputs, logits_processor=[processor], max_new_tokens=MAX_TOKENS, do_sample=False
        )
        return int((rows[:, inputs["input_ids"].shape[1] :] != tokenizer.pad_token_id).sum()) + len(
            pairs
        )

    def run(own):
        return sum(complete(own[start : start + batch]) for start in range(0, len(own), batch))

    return timed(run, with_prompts(name, rounds))
