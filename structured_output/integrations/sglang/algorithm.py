"""The speculative algorithm `STRUCTURED_OUTPUT`. To the rest of SGLang it is `NGRAM`."""

from typing import Any

from sglang.srt.runtime_context import attn_dp_enabled_of
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm
from sglang.srt.speculative.spec_registry import CustomSpecAlgo

from . import NAME

#: SGLang counts the last sampled token among a draft's.
_USUAL_TOKENS, _USUAL_REQUESTS = 9, 48


class Algorithm(CustomSpecAlgo):  # type: ignore[misc]
    def is_ngram(self) -> bool:
        return True

    def has_draft_kv(self) -> bool:
        return False

    def has_draft_model(self) -> bool:
        return False

    def build_disagg_draft_input(self, *arguments: Any, **options: Any) -> Any:
        return SpeculativeAlgorithm.NGRAM.build_disagg_draft_input(*arguments, **options)

    def handle_server_args(self, server_args: Any) -> None:
        """Every draft is a chain, which all attention backends can verify."""
        if server_args.grammar_backend != NAME:
            raise ValueError(f"--speculative-algorithm {self.name} needs --grammar-backend {NAME}")
        if attn_dp_enabled_of(server_args):
            raise ValueError(f"--speculative-algorithm {self.name} cannot run with DP attention")
        tokens = server_args.speculative_num_draft_tokens or _USUAL_TOKENS
        server_args.speculative_num_draft_tokens = server_args.speculative_num_steps = tokens
        server_args.speculative_eagle_topk = 1
        server_args.speculative_ngram_min_bfs_breadth = 1
        server_args.speculative_ngram_max_bfs_breadth = 1
        server_args.max_running_requests = server_args.max_running_requests or _USUAL_REQUESTS
        server_args.enable_mixed_chunk = False
        if server_args.device == "cpu":
            server_args.disable_overlap_schedule = True


def register_algorithm() -> None:
    SpeculativeAlgorithm.register(NAME, supports_overlap=True, spec_class=Algorithm)(_worker_class)


def _worker_class(_: Any) -> Any:
    from .worker import Worker

    return Worker
