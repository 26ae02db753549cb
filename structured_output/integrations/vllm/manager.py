"""What vLLM's engine core and scheduler call in place of their own manager."""

from concurrent.futures import Future
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray
from vllm.reasoning import ReasoningParserManager
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.structured_output import StructuredOutputManager as StockManager

from ...errors import StructuredOutputError
from ...grammar import Grammar
from ...manager import StructuredOutputManager
from . import BUDGETS, is_on, switch
from .gate import Gate
from .settings import constraint_of, is_ours, manager_config

#: The `stop_reason` of a choice whose ending the budget forced.
BUDGET_FORCED = "token_budget"


class VllmManager:
    """`grammar_init` comes from vLLM's input thread, and all else from its scheduler's."""

    def __init__(self, vllm_config: Any) -> None:
        self._config = vllm_config
        self._settings = settings = vllm_config.structured_outputs_config
        self._drafts: int = vllm_config.num_speculative_tokens
        self._budgets = is_on(BUDGETS)
        self._parser_class: Any = None
        if settings.reasoning_parser_plugin:
            ReasoningParserManager.import_reasoning_parser(settings.reasoning_parser_plugin)
        if settings.reasoning_parser and not settings.enable_in_reasoning:
            self._parser_class = ReasoningParserManager.get_reasoning_parser(
                settings.reasoning_parser
            )

    @cached_property
    def tokenizer(self) -> Any:
        return cached_tokenizer_from_config(model_config=self._config.model_config)

    @cached_property
    def _ours(self) -> StructuredOutputManager:
        # Each rank has a scheduler of its own there, and they must admit a request in one step.
        in_step = self._config.parallel_config.distributed_executor_backend == "external_launcher"
        model = self._config.model_config
        return StructuredOutputManager(
            manager_config(model, self._settings, self.tokenizer, synchronous=in_step)
        )

    @cached_property
    def _stock(self) -> Any:
        return StockManager(self._config)

    def grammar_init(self, request: Any) -> None:
        if (wanted := request.structured_output_request) is None:
            return
        if wanted.params._backend or not is_ours(
            self._config.model_config, self._settings, self.tokenizer
        ):
            self._stock.grammar_init(request)
            return
        ready: Future[Gate] = Future()

        def open_gate(compiled: Future[Grammar]) -> None:
            try:
                ready.set_result(Gate(compiled.result(), parser))
            except Exception as error:
                ready.set_exception(error)

        wanted.grammar = ready
        try:
            parser = self._parser(request)
            self._ours.grammar_init(
                constraint_of(wanted.params, self._settings),
                max_tokens=self._budget(request),
                stop_token_ids=sorted(request.sampling_params.all_stop_token_ids) or None,
            ).add_done_callback(open_gate)
        except StructuredOutputError as error:
            ready.set_exception(error)

    def grammar_bitmask(
        self,
        requests: dict[str, Any],
        structured_output_request_ids: list[str],
        scheduled_spec_decode_tokens: dict[str, list[int]],
    ) -> NDArray[np.int32] | None:
        """Each request has `1 + num_speculative_tokens` rows."""
        ids, scheduled = structured_output_request_ids, scheduled_spec_decode_tokens
        gates = [_gate(requests[name]) for name in ids]
        if not any(gates):
            return self._stock.grammar_bitmask(requests, ids, scheduled) if ids else None
        stride, drafts = 1 + self._drafts, [_unpadded(scheduled.get(name, [])) for name in ids]
        # The manager has one buffer, so whatever else needs it comes before the batch.
        thinking = {
            index: gate.rows(self._ours, requests[ids[index]].all_token_ids, drafts[index])
            for index, gate in enumerate(gates)
            if gate and gate.parser
        }
        bitmask = self._ours.grammar_bitmask(
            [_in_force(gate) if gate else None for gate in gates],
            [[*draft, *[-1] * (self._drafts - len(draft))] for draft in drafts]
            if self._drafts
            else None,
        )
        for index, draft in enumerate(drafts):
            # What follows a stop token is free, as it would be in the next step.
            stops = requests[ids[index]].sampling_params.all_stop_token_ids if draft else ()
            if ends := [at for at, token in enumerate(draft) if token in stops]:
                bitmask[index * stride + ends[0] + 1 : (index + 1) * stride] = -1
        for index, rows in thinking.items():
            bitmask[index * stride : index * stride + len(rows)] = rows
        if others := [index for index, gate in enumerate(gates) if gate is None]:
            theirs = self._stock.grammar_bitmask(requests, [ids[i] for i in others], scheduled)
            bitmask.reshape(len(ids), stride, -1)[others] = theirs.reshape(len(others), stride, -1)
        return bitmask

    def accept_tokens(self, request: Any, new_token_ids: list[int]) -> bool:
        if not request.use_structured_output or not new_token_ids:
            return True
        if (gate := _gate(request)) is None:
            return bool(self._stock.accept_tokens(request, new_token_ids))
        is_accepted = gate.accept(request.all_token_ids, new_token_ids)
        request.structured_output_request.reasoning_ended = gate.parser is None
        if gate.grammar.is_finished and gate.grammar.budget_forced:
            request.stop_reason = BUDGET_FORCED
        return is_accepted

    def trim_spec_tokens(self, request: Any, spec_tokens: list[int]) -> list[int]:
        if not request.use_structured_output:
            return spec_tokens
        if (gate := _gate(request)) is None:
            return list(self._stock.trim_spec_tokens(request, spec_tokens))
        draft = _unpadded(spec_tokens)
        return draft[: gate.usable(request.all_token_ids, draft)]

    def clear_backend(self) -> None:
        if "_ours" in vars(self):
            self._ours.close()
        if "_stock" in vars(self):
            self._stock.clear_backend()

    def _parser(self, request: Any) -> Any:
        """The request's reasoning parser, or `None` if it has no thinking to do."""
        wanted = request.structured_output_request
        if self._parser_class is None or wanted.reasoning_ended:
            return None
        parser = self._parser_class(
            tokenizer=self.tokenizer, **wanted.reasoning_parser_kwargs or {}
        )
        is_over = wanted.reasoning_ended is None and parser.is_reasoning_end(
            request.prompt_token_ids or []
        )
        return None if is_over else parser

    def _budget(self, request: Any) -> int | None:
        room = self._config.model_config.max_model_len - request.num_prompt_tokens
        wanted = (request.sampling_params.extra_args or {}).get("token_budget", self._budgets)
        return max(min(request.max_tokens, room), 1) if switch("token_budget", wanted) else None


def _gate(request: Any) -> Gate | None:
    gate = request.structured_output_request.grammar
    return gate if isinstance(gate, Gate) else None


def _in_force(gate: Gate) -> Grammar | None:
    """After its stop token a request is free, which is what ignore_eos asks for."""
    grammar = gate.grammar
    return None if gate.parser or (grammar.is_finished and not grammar.error) else grammar


def _unpadded(draft: list[int]) -> list[int]:
    return list(takewhile(lambda token: token >= 0, draft))
