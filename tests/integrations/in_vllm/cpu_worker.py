"""A worker that lets vLLM's own front end, engine core and scheduler run without its kernels.

The logits come from transformers, one request at a time. vLLM's own code applies the bitmask.
"""

from itertools import accumulate
from types import SimpleNamespace

import torch
from transformers import AutoModelForCausalLM, DynamicCache
from vllm.v1.outputs import DraftTokenIds, ModelRunnerOutput
from vllm.v1.worker.cpu.structured_outputs import CPUStructuredOutputsWorker
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase


class Sequence:
    def __init__(self, request):
        self.tokens, self.draft = list(request.prefill_token_ids), []
        self.temperature = request.sampling_params.temperature
        self.bias = request.sampling_params.logit_bias or {}
        self.random = torch.Generator().manual_seed(request.sampling_params.seed or 0)
        self.cache = DynamicCache()

    def forward(self, model, scheduled):
        # Under async scheduling, -1 stands for a draft that only the worker knows yet.
        self.draft = [*self.guess(len(scheduled)), *[0] * len(scheduled)][: len(scheduled)]
        unseen = (self.tokens + self.draft)[self.cache.get_seq_length() :]
        output = model(
            torch.tensor([unseen]), past_key_values=self.cache, logits_to_keep=len(self.draft) + 1
        )
        return output.logits[0]

    def sample(self, logits):
        for token, bias in self.bias.items():
            logits[:, token] += bias
        """Its tokens for as long as they agree with the draft, and one more."""
        if self.temperature:
            weights = (logits / self.temperature).softmax(dim=-1)
            tokens = torch.multinomial(weights, 1, generator=self.random)[:, 0].tolist()
        else:
            tokens = logits.argmax(dim=-1).tolist()
        agreed = next(at for at, token in enumerate(tokens) if self.draft[at : at + 1] != [token])
        if agreed < len(self.draft):
            self.cache.crop(agreed - len(self.draft))
        self.tokens += tokens[: agreed + 1]
        return tokens[: agreed + 1]

    def guess(self, count):
        """What followed the last token when it came before."""
        *earlier, last = self.tokens
        after = len(earlier) - earlier[::-1].index(last) if last in earlier else len(self.tokens)
        return self.tokens[after : after + count]


class Worker(WorkerBase):
    def init_device(self):
        self.sequences, self.step = {}, {}
        self.width = self.vllm_config.num_speculative_tokens
        self.masker = CPUStructuredOutputsWorker(0, 0, None, self.width + 1)

    def load_model(self, **_):
        self.model = AutoModelForCausalLM.from_pretrained(
            self.model_config.model, dtype=torch.float32
        )

    @torch.inference_mode()
    def execute_model(self, plan):
        for name in plan.finished_req_ids:
            self.sequences.pop(name, None)
        self.sequences |= {new.req_id: Sequence(new) for new in plan.scheduled_new_reqs}
        drafts = plan.scheduled_spec_decode_tokens
        self.step = {
            name: self.sequences[name].forward(self.model, drafts.get(name, []))
            for name in plan.num_scheduled_tokens
        }
        return None if self.step else ModelRunnerOutput(req_ids=[])

    @torch.inference_mode()
    def sample_tokens(self, masks):
        names, sizes = list(self.step), list(map(len, self.step.values()))
        logits = torch.cat(list(self.step.values()))
        if masks:
            batch = SimpleNamespace(
                req_ids=names, cu_num_logits=torch.tensor([0, *accumulate(sizes)])
            )
            self.masker.apply_grammar_bitmask(
                logits, batch, masks.structured_output_request_ids, masks.grammar_bitmask
            )
        parts = zip(names, logits.split(sizes), strict=True)
        tokens = [self.sequences[name].sample(rows) for name, rows in parts]
        return ModelRunnerOutput(req_ids=names, sampled_token_ids=tokens)

    def take_draft_token_ids(self):
        return DraftTokenIds(
            list(self.step), [self.sequences[n].guess(self.width) for n in self.step]
        )

    def get_supported_tasks(self):
        return ("generate",)

    def get_kv_cache_layer_configs(self):
        return {}

    def get_supported_kv_cache_layouts(self):
        return ["LBNHC"]

    def initialize_from_config(self, config):
        pass

    def compile_or_warm_up_model(self):
        return CompilationTimes(0.0, 0.0)
