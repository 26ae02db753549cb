"""Start `vllm serve` on loopback."""

import sys
from pathlib import Path

from live_servers import Server, running
from support import MODEL

ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "DO_NOT_TRACK": "1",
    "PYTHONPATH": str(Path(__file__).parent),
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_TARGET_DEVICE": "cpu",
}
ON = {"STRUCTURED_OUTPUT_VLLM": "1"}
REAL_RUNNER = {"TRITON_INTERPRET": "1"}
OPTIONS = [
    *("--max-model-len", "512", "--worker-cls", "cpu_worker.Worker"),
    *("--enforce-eager", "--no-enable-prefix-caching"),
    *("--distributed-executor-backend", "vllm.v1.executor.uniproc_executor.UniProcExecutor"),
]
REAL_RUNNER_OPTIONS = [
    *("--worker-cls", "real_runner.Worker", "--dtype", "float32", "--max-num-seqs", "2"),
    *("--kv-cache-memory-bytes", str(1 << 26)),
    *("--compilation-config", '{"custom_ops": ["none"]}'),
    *("--kernel-config", '{"enable_jit_warmup": false}'),
]


class Vllm(Server):
    def fields_for(self, kind, source):
        return {"structured_outputs": {kind: source}}

    def budget_fields(self):
        return {"vllm_xargs": {"token_budget": 1}}


def serve(*options, env=ON):
    command = [Path(sys.executable).with_name("vllm"), "serve", MODEL, *OPTIONS, *options]
    return running(Vllm, command, ENVIRONMENT | env)
