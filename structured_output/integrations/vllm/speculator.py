"""Make drafts in vLLM's worker, whose model runner takes none from the scheduler."""

from concurrent.futures import Future
from typing import Any

import torch
from vllm.distributed import get_tp_group
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.worker.gpu.spec_decode.ngram.speculator import NgramGPUSpeculator

from ...grammar import Grammar, with_prompt
from ...manager import StructuredOutputManager
from .plans import plan_of
from .settings import manager_config


class _Output:
    """Follows one request with a grammar of its own. The scheduler's may be a step behind."""

    def __init__(self, request: Any, start: Future[Grammar], stop: int) -> None:
        #: A stop token is seldom legal, so padding with it does not count as a draft.
        self.filler = stop
        self.request_id, self._start = request.req_id, start
        self._prompt = request.prompt_token_ids or ()
        self._grammar: Grammar | None = None
        self._length = len(request.prefill_token_ids)
        #: A request that was preempted comes back with its output so far.
        self._unread: list[int] = request.prefill_token_ids[request.prompt_len :]
        self._is_lost = False

    def draft(self, length: int, latest: list[int], limit: int) -> list[int]:
        """The request now has `length` tokens, which end with `latest`."""
        new, self._length = length - self._length, length
        if self._is_lost or new <= 0:
            return []
        self._unread += latest[-new:]
        if self._grammar is None:
            if not self._start.done():
                return []
            if self._start.exception():
                self._is_lost = True
                return []
            self._grammar = with_prompt(self._start.result(), self._prompt)
        unread, self._unread = self._unread, []
        # Tokens may follow a stop token, and then the output is no longer the grammar's.
        self._is_lost = not all(self._grammar.accept([token]) for token in unread)
        return [] if self._is_lost else self._grammar.draft(limit)


class Speculator(NgramGPUSpeculator):  # type: ignore[misc]
    """A request with no constraint gets vLLM's n-gram draft, which copies from its own tokens."""

    def __init__(self, vllm_config: Any, device: torch.device, req_states: Any) -> None:
        super().__init__(vllm_config, device, req_states)
        #: The runner's slots that have a constraint. Only a model's first rank follows them.
        self._constrained: set[int] = set()
        self._outputs: dict[int, _Output] = {}
        self._own_manager: StructuredOutputManager | None = None

    def add_request(self, req_index: int, new_req_data: Any) -> None:
        self._constrained.discard(req_index)
        self._outputs.pop(req_index, None)
        if plan := plan_of(new_req_data.sampling_params):
            self._constrained.add(req_index)
            if get_tp_group().is_first_rank:
                self._outputs[req_index] = _Output(
                    new_req_data, plan.grammar(self._manager), plan.stop
                )

    def on_requests_finished(self, finished_req_ids: set[str]) -> None:
        outputs = self._outputs.items()
        self._outputs = {slot: o for slot, o in outputs if o.request_id not in finished_req_ids}

    @torch.inference_mode()
    def propose(self, input_batch: Any, *arguments: Any, **options: Any) -> Any:
        slots = input_batch.idx_mapping_np.tolist()
        if options.get("dummy_run") or self._constrained.isdisjoint(slots):
            return super().propose(input_batch, *arguments, **options)
        if not self._constrained.issuperset(slots):
            super().propose(input_batch, *arguments, **options)
        drafts = self.drafts[: len(slots)]
        if own := self._drafts_for(slots, input_batch.idx_mapping):
            drafts[list(own)] = torch.tensor(list(own.values()), device=drafts.device)
        # The ranks of one model must all feed the same tokens.
        return get_tp_group().broadcast(drafts)

    def shutdown(self) -> None:
        if self._own_manager:
            self._own_manager.close()
        super().shutdown()

    def _drafts_for(self, slots: list[int], slots_on_device: Any) -> dict[int, list[int]]:
        """By the row of the batch. It waits for the device, to read the tokens just sampled."""
        if not self._outputs:
            return {}
        rows, width = slots_on_device.long()[:, None], self.num_speculative_steps
        lengths = self.req_states.total_len.gpu[rows].long()
        places = (lengths + torch.arange(-width - 1, 0, device=rows.device)).clamp(min=0)
        tails = torch.cat([lengths, self.req_states.all_token_ids.gpu[rows, places].long()], dim=1)
        drafts = {}
        for row, (slot, (length, *latest)) in enumerate(zip(slots, tails.tolist(), strict=True)):
            if output := self._outputs.get(slot):
                draft = output.draft(length, latest, width)
                # The runner feeds the whole width, and -1 would reach the embedding.
                drafts[row] = draft + [output.filler] * (width - len(draft))
        return drafts

    def _manager(self) -> StructuredOutputManager:
        if self._own_manager is None:
            model = self.vllm_config.model_config
            tokenizer = cached_tokenizer_from_config(model_config=model)
            self._own_manager = StructuredOutputManager(manager_config(model, tokenizer))
        return self._own_manager
