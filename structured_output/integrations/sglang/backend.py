"""The grammar backend that SGLang's scheduler asks for each request's grammar."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

from sglang.srt.constrained.base_grammar_backend import BaseGrammarBackend, InvalidGrammarObject
from sglang.srt.runtime_context import (
    get_disagg,
    get_observability,
    get_parallel,
    get_serving,
    get_spec,
    is_scheduler_io_rank,
)

from ...config import ManagerConfig
from ...constraint import Constraint
from ...errors import ConstraintError, UsageError
from ...grammar import Grammar, with_prompt
from ..serving.metrics import REPORT_SECONDS, export
from ..serving.own_calls import read_tag
from ..serving.service import Service
from . import BUDGETS, NAME
from .grammar import GrammarObject, OpenedGrammarObject
from .reasoning import Thinking

_UNSUPPORTED_SETTINGS = (
    "constrained_json_whitespace_pattern",
    "constrained_json_max_whitespace_cnt",
    "enable_strict_thinking",
)
# The scheduler waits this long for a grammar, which saves a known one a round of SGLang's polling.
_QUICK_SECONDS = 0.0005


class Backend(BaseGrammarBackend):  # type: ignore[misc]
    def __init__(self, tokenizer: Any, vocab_size: int) -> None:
        super().__init__()
        serving = get_serving()
        for name in _UNSUPPORTED_SETTINGS:
            if (value := getattr(serving, name)) is not None and value is not False:
                flag = name.replace("_", "-")
                raise UsageError(f"structured-output does not support --{flag}; leave it out")
        self._tokenizer = tokenizer
        self._is_compact = bool(serving.constrained_json_disable_any_whitespace)
        parser = serving.reasoning_parser
        self._thinking = Thinking(parser, tokenizer) if parser else None
        # A prefill server samples one token, and is not told how many will follow it.
        self._knows_budgets = get_disagg().disaggregation_mode != "prefill"
        self._makes_drafts = str(get_spec().speculative_algorithm).lower() == NAME
        config = ManagerConfig(tokenizer, vocab_size=vocab_size)
        self._service = Service(config, get_parallel().dp_rank or 0, BUDGETS)
        self._service.manager.warm_up()
        self._request: Any = None
        #: A grammar that allows nothing but the token that opens the thinking.
        self._openings: dict[int, Grammar] = {}
        if self._thinking and (token := self._thinking.opening_for(None)) is not None:
            only = Constraint.structural_tag({"type": "token", "token": token})
            self._openings[token] = self._service.manager.grammar_init(only).result()
        # Every rank of a model sees the same requests, so only the first reports them.
        if get_observability().enable_metrics and is_scheduler_io_rank():
            threading.Thread(target=self._report_forever, daemon=True).start()

    @contextmanager
    def admitting(self, request: Any) -> Iterator[None]:
        self._request = request
        try:
            yield
        finally:
            self._request = None

    def get_cached_or_future_value(
        self, key: tuple[str, str], require_reasoning: bool
    ) -> tuple[Future[Any], bool]:
        """It never reports a hit: the ranks' caches may differ, and only a miss is agreed on."""
        service, future = self._service, Future[Any]()
        future.set_running_or_notify_cancel()  # An abort then leaves it alone.

        def refuse(error: Exception) -> None:
            future.set_result(InvalidGrammarObject(str(service.refusal(error))))

        kind, text = key
        request, extras = self._request, self._request.sampling_params.custom_params
        thinking = self._thinking if require_reasoning and kind != "full_assistant_ebnf" else None
        opening = thinking.opening_for(extras) if thinking else None

        def read(text: Any) -> tuple[Constraint, dict[str, Any]]:
            options = self._options(request, reserved=int(opening is not None))
            options["reasoning"] = thinking.reasoning_for(extras) if thinking else None
            own = read_tag(text) if kind == "structural_tag" else None
            if own and not thinking:
                options |= {"reasoning": own[1], "prompt_token_ids": request.origin_input_ids}
            return own[0] if own else self._constraint(kind, text), options

        def ready(grammar: Grammar) -> None:
            if self._makes_drafts:
                grammar = with_prompt(grammar, request.origin_input_ids_unpadded)
            if opening is None:
                future.set_result(GrammarObject(service, grammar))
            else:
                future.set_result(OpenedGrammarObject(service, grammar, self._openings[opening]))

        self.executor.submit(service.admit, text, read, ready, refuse)
        wait([future], _QUICK_SECONDS)
        return future, False

    def set_cache(self, key: tuple[str, str], value: Any) -> None:
        """A grammar has its request's budget, and the manager already caches what is shared.

        SGLang copies a grammar only to pass it here, so ours need no `copy` of their own.
        """

    def _options(self, request: Any, reserved: int) -> dict[str, Any]:
        sampling, tokenizer = request.sampling_params, self._tokenizer
        stops = {
            *(sampling.stop_token_ids or ()),
            *(request.eos_token_ids or ()),
            *(getattr(tokenizer, "additional_stop_token_ids", None) or ()),
            tokenizer.eos_token_id,
        }
        options: dict[str, Any] = {"stop_token_ids": sorted(stops - {None})}
        if self._knows_budgets:
            room = sampling.max_new_tokens - reserved
            options["max_tokens"] = self._service.budget(sampling.custom_params, room)
        return options

    def _constraint(self, kind: str, text: str) -> Constraint:
        if not isinstance(text, str):
            raise ConstraintError(f"a constraint is given as text, not {type(text).__name__}")
        if kind == "json":
            schema = {} if text == "$$ANY$$" else text
            return Constraint.json_schema(schema, compact=self._is_compact)
        if kind == "structural_tag":
            return Constraint.structural_tag(text)
        return Constraint.regex(text) if kind == "regex" else Constraint.grammar(text)

    def _report_forever(self) -> None:
        while True:
            export(self._service.meter.take_report())
            time.sleep(REPORT_SECONDS)
