"""What vLLM's engine core and scheduler call in place of their own manager."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray
from vllm import envs
from vllm.logger import init_logger
from vllm.reasoning import ReasoningParserManager
from vllm.sampling_params import SamplingParams
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.structured_output import StructuredOutputManager as StockManager

from ..._util.sized_cache import SizedCache
from ...constraint import Constraint
from ...decoding.reasoning import Reasoning
from ...errors import UnsupportedError
from ...grammar import Grammar
from ..serving.metrics import Report
from ..serving.own_calls import read_tag
from ..serving.service import Service
from ..serving.strictness import loosened
from . import BUDGET_FORCED, BUDGETS, DRAFTS
from .plans import Plan
from .reasoning import reasoning_of
from .settings import constraint_of, is_ours, manager_config, may_bypass, source_of

_MAX_PARSER_SETTINGS = 64
_logger = init_logger("vllm.structured_output")


class NoMarkerError(UnsupportedError):
    """Only vLLM's reasoning parser can tell where this request's thinking ends."""


class VllmManager:
    """`grammar_init` comes from vLLM's input thread, and all else from its scheduler's."""

    def __init__(self, vllm_config: Any) -> None:
        self._config, self._model = vllm_config, vllm_config.model_config
        self._settings = settings = vllm_config.structured_outputs_config
        self._drafts: int = vllm_config.num_speculative_tokens
        speculation = vllm_config.speculative_config
        self._makes_drafts = speculation is not None and speculation.custom_method == DRAFTS
        # The Rust front end would report the text to Anthropic's clients as a stop sequence.
        self._forced_reason = None if envs.VLLM_USE_RUST_FRONTEND else BUDGET_FORCED
        self._parser_class: Any = None
        if settings.reasoning_parser_plugin:
            ReasoningParserManager.import_reasoning_parser(settings.reasoning_parser_plugin)
        if settings.reasoning_parser and not settings.enable_in_reasoning:
            self._parser_class = ReasoningParserManager.get_reasoning_parser(
                settings.reasoning_parser
            )
        self._reasonings: SizedCache[str, tuple[Reasoning | None]] = SizedCache(
            _MAX_PARSER_SETTINGS, _MAX_PARSER_SETTINGS, len
        )
        parallel = vllm_config.parallel_config
        # Each rank has a scheduler of its own there, and they must admit a request in one step.
        self._is_in_step = parallel.distributed_executor_backend == "external_launcher"
        self._bypasses = ThreadPoolExecutor(1)
        self.tokenizer = cached_tokenizer_from_config(model_config=self._model)
        self._service: Service | None = None
        if is_ours(self._model, settings, self.tokenizer):
            config = manager_config(self._model, self.tokenizer, synchronous=self._is_in_step)
            self._service = Service(config, parallel.data_parallel_index, BUDGETS)
            if settings.backend != "auto":
                _logger.info("%s serves only the requests that bypass the plugin", settings.backend)

    @cached_property
    def _stock(self) -> Any:
        return StockManager(self._config)

    def grammar_init(self, request: Any) -> None:
        if (wanted := request.structured_output_request) is None:
            return
        if (service := self._service) is None:
            self._stock.grammar_init(request)
            return
        ready: Future[Grammar] = Future()
        wanted.grammar = ready

        def refuse(error: Exception) -> None:
            if not (isinstance(error, NoMarkerError) or may_bypass(wanted.params, error)):
                ready.set_exception(service.refusal(error))
            elif self._is_in_step:
                self._bypass(service, request, error, ready)
            else:
                self._bypasses.submit(self._bypass, service, request, error, ready)

        def admit(grammar: Grammar) -> None:
            if self._makes_drafts:
                Plan(grammar).attach(request.sampling_params)
            ready.set_result(grammar)

        source = source_of(wanted.params)[1]
        service.admit(source, partial(self._read, service, request), admit, refuse)

    def grammar_bitmask(
        self,
        requests: dict[str, Any],
        structured_output_request_ids: list[str],
        scheduled_spec_decode_tokens: dict[str, list[int]],
    ) -> NDArray[np.int32] | None:
        """Each request has `1 + num_speculative_tokens` rows."""
        began = time.perf_counter()
        ids, scheduled = structured_output_request_ids, scheduled_spec_decode_tokens
        grammars = [_grammar(requests[name]) for name in ids]
        if self._service is None or not any(grammars):
            return self._stock.grammar_bitmask(requests, ids, scheduled) if ids else None
        stride, drafts = 1 + self._drafts, [_unpadded(scheduled.get(name, [])) for name in ids]
        bitmask = self._service.manager.grammar_bitmask(
            # After its stop token a request is free, which is what ignore_eos asks for.
            [None if each and each.is_finished and not each.error else each for each in grammars],
            [[*draft, *[-1] * (self._drafts - len(draft))] for draft in drafts]
            if self._drafts
            else None,
        )
        for index, draft in enumerate(drafts):
            if draft and (grammar := grammars[index]):
                self._service.count_draft(grammar.validate(draft))
            # What follows a stop token in a draft is free too, as it would be in the next step.
            stops = requests[ids[index]].sampling_params.all_stop_token_ids if draft else ()
            if ends := [at for at, token in enumerate(draft) if token in stops]:
                bitmask[index * stride + ends[0] + 1 : (index + 1) * stride] = -1
        self._service.meter.time("mask", began)
        if others := [index for index, grammar in enumerate(grammars) if grammar is None]:
            theirs = self._stock.grammar_bitmask(requests, [ids[i] for i in others], scheduled)
            bitmask.reshape(len(ids), stride, -1)[others] = theirs.reshape(len(others), stride, -1)
        return bitmask

    def accept_tokens(self, request: Any, new_token_ids: list[int]) -> bool:
        if not request.use_structured_output or not new_token_ids:
            return True
        if self._service is None or (grammar := _grammar(request)) is None:
            return bool(self._stock.accept_tokens(request, new_token_ids))
        if grammar.is_finished and not grammar.error:
            return True
        if self._drafts:
            self._service.meter.count("accepted_draft_tokens", len(new_token_ids) - 1)
        # With ignore_eos, or in a draft, tokens may follow the stop token.
        is_accepted = grammar.accept(new_token_ids) or (
            grammar.accept(new_token_ids[: grammar.validate(new_token_ids)])
            and grammar.is_finished
            and not grammar.error
        )
        wanted = request.structured_output_request
        if grammar.is_thinking and wanted.reasoner is not None:
            # If the parser sees an end that no marker stands for, the answer would be free.
            history = request.all_token_ids
            is_accepted &= not wanted.reasoner.is_reasoning_end_streaming(history, new_token_ids)
        elif not grammar.is_thinking:
            wanted.reasoning_ended = True
        if grammar.is_finished or not is_accepted:
            self._service.count_ending(grammar, not is_accepted)
            if is_accepted and grammar.budget_forced and self._forced_reason:
                request.stop_reason = self._forced_reason
        return is_accepted

    def trim_spec_tokens(self, request: Any, spec_tokens: list[int]) -> list[int]:
        if not request.use_structured_output:
            return spec_tokens
        if (grammar := _grammar(request)) is None:
            return list(self._stock.trim_spec_tokens(request, spec_tokens))
        draft = _unpadded(spec_tokens)
        # The first illegal token stays, since rejection sampling has to see it to be unbiased.
        return [] if grammar.is_finished else draft[: grammar.validate(draft) + 1]

    def clear_backend(self) -> None:
        if self._service:
            self._service.manager.close()
        self._bypasses.shutdown(cancel_futures=True)
        if "_stock" in vars(self):
            self._stock.clear_backend()

    def take_report(self) -> Report | None:
        return self._service.meter.take_report() if self._service else None

    def _read(
        self, service: Service, request: Any, source: Any
    ) -> tuple[Constraint, dict[str, Any]]:
        sampling, parameters = request.sampling_params, request.structured_output_request.params
        room = min(request.max_tokens, self._model.max_model_len - request.num_prompt_tokens)
        # The prefill leg of a split request samples one token, and is not told how many follow.
        is_prefill = request.max_tokens == 1 or (request.kv_transfer_params or {}).get(
            "do_remote_decode"
        )
        options = {
            "max_tokens": None if is_prefill else service.budget(sampling.extra_args, room),
            "stop_token_ids": sorted(sampling.all_stop_token_ids) or None,
        }
        own = read_tag(source) if parameters.structural_tag else None
        if own is None:
            constraint = constraint_of(parameters, self._settings, source)
            return constraint, options | {"reasoning": self._reasoning(request)}
        # vLLM's own manager cannot read this tag, so the template's word on thinking must do.
        with suppress(NoMarkerError):
            if reasoning := self._reasoning(request):
                return own[0], options | {"reasoning": reasoning}
        request.structured_output_request.reasoner = None
        return own[0], options | {
            "reasoning": own[1],
            "prompt_token_ids": request.prompt_token_ids or (),
        }

    def _reasoning(self, request: Any) -> Reasoning | None:
        """`None` if the request has no thinking to do."""
        wanted = request.structured_output_request
        if self._parser_class is None or wanted.reasoning_ended:
            return None
        options = wanted.reasoning_parser_kwargs or {}
        new_parser = partial(self._parser_class, tokenizer=self.tokenizer, **options)
        wanted.reasoner = parser = new_parser()
        is_over = parser.is_reasoning_end(request.prompt_token_ids or [])
        # A parser that cannot tell, as Granite's cannot, would leave the whole output free.
        if is_over is None or (is_over and wanted.reasoning_ended is None):
            return None
        if (found := self._reasonings.get(key := repr(options))) is None:
            self._reasonings.put(key, found := (reasoning_of(new_parser, self.tokenizer),))
        if found[0] is None:
            raise NoMarkerError(
                f"no marker ends the thinking for {self._settings.reasoning_parser}"
            )
        return found[0]

    def _bypass(self, service: Service, request: Any, why: Exception, ready: Future[Any]) -> None:
        """Give the request to vLLM's own manager, which replaces `ready` with its own future."""
        sampling = request.sampling_params
        try:
            validate = SamplingParams._validate_structured_outputs.__wrapped__
            name, source = source_of(parameters := sampling.structured_outputs)
            for other in [*loosened(source), None]:
                try:
                    parameters._backend = None
                    validate(sampling, self._model, self._settings, self.tokenizer)
                    break
                except Exception:
                    if other is None:
                        raise
                    setattr(parameters, name, other)
            self._stock.grammar_init(request)
        except Exception as error:
            ready.set_exception(service.refusal(error if isinstance(why, NoMarkerError) else why))
        else:
            service.meter.count("bypasses")
            _logger.warning_once("Some requests are left to vLLM's own manager: see the manual")
            _logger.debug("Request %s is left to it, because %s", request.request_id, why)


def _grammar(request: Any) -> Grammar | None:
    grammar = request.structured_output_request.grammar
    return grammar if isinstance(grammar, Grammar) else None


def _unpadded(draft: list[int]) -> list[int]:
    return list(takewhile(lambda token: token >= 0, draft))
