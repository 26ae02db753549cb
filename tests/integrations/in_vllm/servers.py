"""Start `vllm serve` on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import openai
from support import MODEL

ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "DO_NOT_TRACK": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "PYTHONPATH": str(Path(__file__).parent),
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_TARGET_DEVICE": "cpu",
}
ON = {"STRUCTURED_OUTPUT_VLLM": "1"}
OPTIONS = [
    *("--host", "127.0.0.1", "--max-model-len", "512", "--served-model-name", "model"),
    *("--worker-cls", "cpu_worker.Worker", "--enforce-eager", "--no-enable-prefix-caching"),
    *("--distributed-executor-backend", "vllm.v1.executor.uniproc_executor.UniProcExecutor"),
]


class Server:
    def __init__(self, port, log):
        self.client = openai.OpenAI(
            base_url=f"http://127.0.0.1:{port}/v1", api_key="-", max_retries=0
        )
        self._log = log

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def chat(self, prompt, *, extra=None, **options):
        options = {"temperature": 0, "max_tokens": 80} | options
        messages = [{"role": "user", "content": prompt}]
        reply = self.client.chat.completions.create(
            model="model", messages=messages, extra_body=extra, **options
        )
        return reply.choices[0]

    def under(self, prompt, *, extra=None, **options):
        """With the fields of `structured_outputs` as options."""
        kinds = (
            "json",
            "json_object",
            "regex",
            "choice",
            "grammar",
            "structural_tag",
            "disable_any_whitespace",
        )
        wanted = {name: options.pop(name) for name in kinds if name in options}
        return self.chat(prompt, extra={"structured_outputs": wanted, **(extra or {})}, **options)


@contextmanager
def serve(*options, env=ON, model=MODEL):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("vllm"), "serve", model, "--port", str(port)]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            [*command, *OPTIONS, *options],
            env=os.environ | ENVIRONMENT | env,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            server, deadline = Server(port, log), time.monotonic() + 300
            while not _answers(server):
                assert process.poll() is None and time.monotonic() < deadline, server.log[-6000:]
                time.sleep(0.5)
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _answers(server):
    try:
        return bool(server.client.models.list().data)
    except openai.APIConnectionError:
        return False
