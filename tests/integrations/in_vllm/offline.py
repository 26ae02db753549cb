"""vLLM in this process, on its own model runner. Import this before vLLM."""

import os

from servers import ENVIRONMENT, ON, REAL_RUNNER
from support import MODEL

os.environ |= ENVIRONMENT | ON | REAL_RUNNER
os.environ |= {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "GLOO_SOCKET_IFNAME": "lo"}


class Offline:
    """It counts the model's steps."""

    def __init__(self, has_drafts, is_async, **options):
        import real_runner  # noqa: F401
        from vllm import LLM
        from vllm.platforms.cpu import CpuPlatform

        stock = CpuPlatform.check_and_update_config

        def configure(config):
            stock(config)
            config.scheduler_config.async_scheduling = is_async  # As on a GPU.

        CpuPlatform.check_and_update_config = staticmethod(configure)
        self.llm = LLM(
            MODEL,
            dtype="float32",
            max_model_len=256,
            max_num_seqs=3,
            kv_cache_memory_bytes=1 << 26,
            enforce_eager=True,
            enable_prefix_caching=False,
            distributed_executor_backend="uni",
            compilation_config={"custom_ops": ["none"]},
            kernel_config={"enable_jit_warmup": False},
            speculative_config={"method": "structured_output"} if has_drafts else None,
            **options,
        )
        self.core, self.steps = self.llm.llm_engine.engine_core.engine_core, 0
        sample = self.core.model_executor.sample_tokens

        def counted(*arguments, **keywords):
            self.steps += 1
            return sample(*arguments, **keywords)

        self.core.model_executor.sample_tokens = counted

    def answers(self, requests, max_tokens=96):
        """For pairs of messages and a schema or `None`: the texts, and the steps for them all."""
        from vllm.sampling_params import SamplingParams, StructuredOutputsParams

        wanted = (schema and StructuredOutputsParams(json=schema) for _, schema in requests)
        settings = [
            SamplingParams(temperature=0, max_tokens=max_tokens, structured_outputs=own)
            for own in wanted
        ]
        before, chats = self.steps, [messages for messages, _ in requests]
        outputs = self.llm.chat(chats, settings, use_tqdm=False)
        return [each.outputs[0].text for each in outputs], self.steps - before
