"""The engine's loop: admit, run the model, mask, sample, retire."""

import itertools
import json
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from .._util import checks
from ..config import ManagerConfig
from ..constraint import Constraint, source_of
from ..errors import ConstraintError, StructuredOutputError, UsageError, summarise
from ..manager import StructuredOutputManager
from .calls import Calls
from .choices import Choices, finish_searches, starts_the_answer
from .inputs import Options
from .model import DEFAULT_MODEL, Model, Prompt
from .options import OptionSearch
from .outputs import progress_of, result_of
from .request import Request, Sampling
from .result import FinishReason, Progress

_MAX_PREFILL_TOKENS, _MAX_PADDING_TOKENS = 4096, 256
_IDLE_WAIT_SECONDS = 0.05


class Engine(Calls):
    """Continuous batching of constrained and free requests. Any thread may call it.

    Args:
        model: A hub id, a folder, a GGUF file or a loaded transformers causal model.
        tokenizer: Whatever `load_tokenizer` takes. By default, the model's own.
        device: By default, CUDA where there is one. A loaded model stays where it is.
        backend: As in `ManagerConfig`.
        max_batch_size: How many requests decode together.
        synchronous: Compile in `add_request`, so that the batches do not depend on timing.
        jump_forward: Feed the tokens that a grammar forces together, without sampling them.
    """

    def __init__(
        self,
        model: Any = DEFAULT_MODEL,
        *,
        tokenizer: Any = None,
        device: str | None = None,
        backend: str = "auto",
        max_batch_size: int = 16,
        synchronous: bool = False,
        jump_forward: bool = True,
    ) -> None:
        from .batch import Batch, can_share_cache

        super().__init__()
        checks.integer("max_batch_size", max_batch_size, 1)
        self._model = Model(model, tokenizer, device)
        self._manager = StructuredOutputManager(
            ManagerConfig(
                self._model.tokenizer,
                backend,
                self._model.vocab_size,
                self._model.stop_ids or None,
                synchronous=synchronous,
            )
        )
        shared = can_share_cache(self._model.module)
        self._capacity = max_batch_size if shared else 1
        self._new_batch = partial(Batch, self._model.module, shared)
        self._batch = self._new_batch()
        self._ids = itertools.count()
        self._waiting: list[Request] = []
        self._running: list[Request] = []
        #: All the unfinished requests, wherever a step has them for the moment.
        self._requests: dict[int, Request] = {}
        #: Set while they are being changed. If it stays set, Ctrl-C has left them half changed.
        self._is_changing = False
        self._choices = Choices(self._model.stop_ids)
        self._jump_forward = jump_forward
        self._closed = False

    def close(self) -> None:
        """Abort every request and stop the manager's threads."""
        with self._turn():
            self._closed = True
            for request_id in list(self._requests):
                self._abort(request_id)
        self._manager.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _is_busy(self) -> bool:
        return bool(self._requests)

    def _add(self, prompt: Prompt, constraint: Constraint | None, options: Options) -> int:
        if self._closed:
            raise UsageError("the engine is closed")
        ids, max_tokens = (
            self._model.encode(prompt, constraint, options.describe),
            int(options.max_tokens),
        )
        if self._model.context_length:
            max_tokens = min(max_tokens, self._model.context_length - len(ids))
        sampling = Sampling(options.temperature, options.top_p, options.seed)
        request = Request(next(self._ids), ids, constraint, max_tokens, sampling, options.reasoning)
        request.accepts_cuts = options.budget is True
        request.logprobs = [] if options.logprobs else None
        if not (constraint is None and options.reasoning is None and options.bad_words is None):
            request.compiling = self._manager.grammar_init(
                constraint,
                max_tokens=max_tokens if options.budget is not False and constraint else None,
                reasoning=options.reasoning,
                prompt_token_ids=ids,
                bad_words=options.bad_words,
            )
        with self._changing():
            self._requests[request.id] = request
            self._waiting.append(request)
        return request.id

    def _abort(self, request_id: int) -> bool:
        with self._changing():
            if (request := self._requests.get(request_id)) is None:
                return False
            self._finish(request, "abort")
            if request.compiling:
                request.compiling.cancel()
            self._waiting = [other for other in self._waiting if other is not request]
            self._retire({request})
        return True

    def _advance(self) -> None:
        import torch

        with torch.inference_mode(), self._changing():
            known, admitted = len(self._results), self._admit()
            if self._running or admitted:
                self._decode(admitted)
                return
        if self._waiting and len(self._results) == known:
            compiling = [r.compiling for r in self._waiting if r.compiling]
            wait(compiling, _IDLE_WAIT_SECONDS, FIRST_COMPLETED)

    def _progress(self, request_id: int) -> Progress:
        with self._changing():
            return progress_of(self._requests[request_id], self._model.tokenizer)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """After an interrupted change, every request starts again, and gives the same output."""
        if self._is_changing:
            self._waiting = [
                r.restarted() for r in self._requests.values() if r.id not in self._results
            ]
            self._requests = {request.id: request for request in self._waiting}
            self._batch, self._running = self._new_batch(), []
        self._is_changing = True
        yield
        self._is_changing = False

    def _admit(self) -> list[Request]:
        """The waiting requests that start now. One whose grammar is not ready is passed over."""
        admitted: list[Request] = []
        waiting, self._waiting = self._waiting, []
        lengths: list[int] = []
        for request in waiting:
            if request.compiling and not request.compiling.done():
                self._waiting.append(request)
            elif request.compiling and isinstance(
                error := request.compiling.exception(), Exception
            ):
                self._finish(request, "error", error)
            else:
                is_twin = bool(admitted) and admitted[-1].prompt == request.prompt
                grown = lengths if is_twin else [*lengths, len(request.prompt)]
                has_room = len(self._running) + len(admitted) < self._capacity
                if has_room and (not admitted or _are_worth_one_pass(grown)):
                    request.start()
                    if not self._jump(request):
                        admitted.append(request)
                        lengths = grown
                else:
                    self._waiting.append(request)
        return admitted

    def _decode(self, admitted: list[Request]) -> None:
        import torch

        from .sampler import choose

        running = self._running
        width = self._batch.best_width([len(r.output) - r.fed for r in running]) if running else 0
        feeds = [r.output[r.fed : r.fed + width] for r in running]
        for request, feed in zip(running, feeds, strict=True):
            request.fed += len(feed)
        for request in admitted:
            request.fed = len(request.output)
        # A request that still has forced tokens to feed samples nothing in this step.
        due = [request for request in running + admitted if request.fed == len(request.output)]
        masks = self._manager.masks([request.grammar for request in due])

        parts = self._run_model(self._batch, running, feeds)
        if not parts:
            self._batch, self._running = self._new_batch(), []
        fresh = self._new_batch()
        if started := self._run_model(fresh, admitted, [r.prompt + r.output for r in admitted]):
            self._batch.join(fresh)
            self._running = self._running + admitted
        rows = [row for row, request in enumerate(self._running) if request in due]
        if not rows:
            return
        if len(rows) < len(due):
            due = [self._running[row] for row in rows]
            masks = self._manager.masks([request.grammar for request in due])
        logits = torch.cat(parts + started)[rows]
        unmasked = {
            request: logits[at].clone() for at, request in enumerate(due) if request.awaits_scores
        }
        tokens = choose(logits, due, masks, self._manager)
        chosen = {request: [token] for request, token in zip(due, tokens, strict=True)}
        searches = {
            request: self._choices.start(request, own)
            for request, own in unmasked.items()
            if request.grammar and starts_the_answer(request.grammar, chosen[request][0])
        }
        ended = self._score(searches, chosen) if searches else set()
        for request, own in chosen.items():
            if request not in ended and (
                any(self._append(request, token) for token in own) or self._jump(request)
            ):
                ended.add(request)
        self._retire(ended)

    def _score(
        self, searches: dict[Request, OptionSearch], chosen: dict[Request, list[int]]
    ) -> set[Request]:
        """Put each greedy request's likeliest option in `chosen`. Returns those that failed."""
        try:
            finish_searches(self._batch, {self._running.index(r): s for r, s in searches.items()})
        except Exception as error:
            self._fail(list(searches), error)
            return set(searches)
        for request, search in searches.items():
            request.is_scored = True
            if search.best and request.logprobs is not None and request.constraint:
                request.probabilities = search.probabilities(
                    json.loads(source_of(request.constraint))
                )
            if search.best and request.sampling.temperature == 0:
                chosen[request], request.ahead = list(search.best.tokens), []
                if request.logprobs:
                    request.logprobs[-1:] = search.best.logprobs
        return set()

    def _jump(self, request: Request) -> bool:
        """Record the tokens that the grammar forces. Tell whether the request left the batch."""
        can_jump = self._jump_forward and not request.ahead and not request.awaits_scores
        forced = request.forced_tokens() if can_jump else []
        if request.logprobs is None:
            return any(self._append(request, token) for token in forced)
        request.ahead += forced
        return False

    def _run_model(self, batch: Any, requests: list[Request], feeds: list[list[int]]) -> list[Any]:
        """The logits of one pass, in a list that is empty if the pass failed its requests."""
        try:
            return [batch.forward(feeds)] if requests else []
        except Exception as error:
            self._fail(requests, error)
            return []

    def _fail(self, requests: list[Request], cause: Exception) -> None:
        failure = StructuredOutputError(f"the model failed: {summarise(cause)}")
        failure.__cause__ = cause
        for request in requests:
            self._finish(request, "error", failure)

    def _append(self, request: Request, token: int) -> bool:
        """Record a token, and tell whether the request leaves the batch with it."""
        grammar = request.steering or request.grammar
        if token < 0:
            self._finish(request, "error", StructuredOutputError("the logits are not finite"))
        elif grammar and not request.accept(token):
            reason = grammar.error or f"the grammar rejected token {token}"
            self._finish(request, "error", ConstraintError(reason))
        else:
            request.output.append(token)
            has_stopped = token in self._model.stop_ids
            if has_stopped and len(request.output) <= request.max_tokens:
                self._finish(request, "stop")
            elif not has_stopped and len(request.output) < self._room_for(request):
                return False
            elif request.rewind():
                self._waiting.insert(0, request)
            else:
                self._finish(request, "length")
        return True

    def _room_for(self, request: Request) -> int:
        room = request.max_tokens + (
            request.budget.overrun(request.max_tokens) if request.budget else 0
        )
        context = self._model.context_length
        return min(room, context - len(request.prompt)) if context else room

    def _retire(self, ended: set[Request]) -> None:
        self._batch.keep([row for row, r in enumerate(self._running) if r not in ended])
        self._running = [request for request in self._running if request not in ended]

    def _finish(
        self, request: Request, reason: FinishReason, error: Exception | None = None
    ) -> None:
        self._results[request.id] = result_of(request, reason, error, self._model.tokenizer)
        del self._requests[request.id]


def as_text(engine: Engine, text: str) -> str:
    """`text` for use in a prompt, with the names of control tokens made ordinary text."""
    return str(engine._model.prompts.as_text(text))


def _are_worth_one_pass(lengths: list[int]) -> bool:
    """Whether to read these prompts in one pass, in which all are padded to the longest."""
    padded = max(lengths) * len(lengths)
    return padded <= _MAX_PREFILL_TOKENS and padded - sum(lengths) <= _MAX_PADDING_TOKENS
