"""The engine's loop: admit, run the model, mask, sample, retire."""

import itertools
import json
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import replace
from functools import partial
from typing import Any, Self

from .._util import checks
from ..config import ManagerConfig
from ..constraint import kind_of, source_of
from ..decoding.reasoning import Reasoning
from ..errors import ConstraintError, StructuredOutputError, UsageError, summarise
from ..grammar import answer_tokens, options_of
from ..manager import StructuredOutputManager
from .calls import Calls
from .inputs import constraint_for
from .model import DEFAULT_MODEL, Model, Prompt
from .outputs import progress_of, result_of
from .request import Request, Sampling
from .result import FinishReason, Progress

DEFAULT_MAX_TOKENS = 512

_MAX_PREFILL_TOKENS, _MAX_PADDING_TOKENS = 4096, 256
_IDLE_WAIT_SECONDS = 0.05


class Engine(Calls):
    """Continuous batching of constrained and free requests. Drive it from one thread.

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
        self._jump_forward = jump_forward
        self._closed = False

    @property
    def has_unfinished_requests(self) -> bool:
        """Whether `step` has anything left to do or to report."""
        return bool(self._waiting or self._running or self._has_results)

    def add_request(
        self,
        prompt: Prompt,
        constraint: Any = None,
        *,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int | None = None,
        budget: bool = True,
        reasoning: Reasoning | None = None,
        bad_words: Iterable[str | Sequence[int]] | None = None,
        source: str | None = None,
        describe: bool = False,
        logprobs: bool = False,
    ) -> int:
        """Queue a request and return its id. `prompt` is text, chat messages or token ids.

        A bad argument raises here. A constraint that cannot be compiled, or not within its budget,
        ends as a result with the finish reason `error`.

        Args:
            constraint: A `Constraint`, or a Python type.
            budget: Steer a constrained output to end within `max_tokens`, and do not cut it off.
            source: The text that verbatim strings quote. By default it is the schema's own or,
                if that has none, the user's last message.
            describe: List the schema's fields and their descriptions in the prompt.
            logprobs: Give the result its `logprobs`, `confidence` and `probabilities`.
        """
        if self._closed:
            raise UsageError("the engine is closed")
        for name, flag in {"budget": budget, "describe": describe, "logprobs": logprobs}.items():
            if not isinstance(flag, bool):
                raise UsageError(f"{name} must be True or False, not {flag!r}")
        sampling = Sampling(temperature, top_p, seed)
        max_tokens = checks.integer("max_tokens", max_tokens, 1)
        constraint = constraint_for(prompt, constraint, source)
        ids = self._model.encode(prompt, constraint, describe)
        if self._model.context_length:
            max_tokens = min(max_tokens, self._model.context_length - len(ids))
        request = Request(next(self._ids), ids, constraint, max_tokens, sampling, reasoning)
        request.logprobs = [] if logprobs else None
        if not (constraint is None and reasoning is None and bad_words is None):
            request.compiling = self._manager.grammar_init(
                constraint,
                max_tokens=max_tokens if budget and constraint else None,
                reasoning=reasoning,
                prompt_token_ids=ids,
                bad_words=bad_words,
            )
        self._waiting.append(request)
        return request.id

    def abort(self, request_id: int) -> bool:
        """End a request; the next `step` reports it. Returns `False` if it had already ended."""
        for request in self._waiting + self._running:
            if request.id == request_id:
                if request.compiling:
                    request.compiling.cancel()
                self._finish(request, "abort")
                self._waiting = [other for other in self._waiting if other is not request]
                self._retire({request})
                return True
        return False

    def close(self) -> None:
        """Abort every request and stop the manager's threads."""
        self._closed = True
        for request in self._waiting + self._running:
            self.abort(request.id)
        self._manager.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _advance(self) -> None:
        import torch

        with torch.inference_mode():
            known, admitted = len(self._results), self._admit()
            if self._running or admitted:
                self._decode(admitted)
            elif self._waiting and len(self._results) == known:
                compiling = [r.compiling for r in self._waiting if r.compiling]
                wait(compiling, _IDLE_WAIT_SECONDS, FIRST_COMPLETED)

    def _progress(self, request_id: int) -> Progress:
        request = next(r for r in self._running + self._waiting if r.id == request_id)
        return progress_of(request, self._model.tokenizer)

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
        tokens = choose(torch.cat(parts + started)[rows], due, masks, self._manager)
        pairs = zip(due, tokens, strict=True)
        self._retire({r for r, token in pairs if self._append(r, token) or self._jump(r)})

    def _jump(self, request: Request) -> bool:
        """Record the tokens that the grammar forces. Tell whether the request left the batch."""
        forced = request.forced_tokens() if self._jump_forward and not request.ahead else []
        if request.logprobs is None:
            return any(self._append(request, token) for token in forced)
        request.ahead += forced
        return False

    def _run_model(self, batch: Any, requests: list[Request], feeds: list[list[int]]) -> list[Any]:
        """The logits of one pass, in a list that is empty if the pass failed its requests."""
        try:
            return [batch.forward(feeds)] if requests else []
        except Exception as error:
            failure = StructuredOutputError(f"the model failed: {summarise(error)}")
            failure.__cause__ = error
            for request in requests:
                self._finish(request, "error", failure)
            return []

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
            if token in self._model.stop_ids:
                self._finish(request, "stop")
            elif len(request.output) < request.max_tokens:
                return False
            elif request.rewind():
                self._waiting.insert(0, request)
            else:
                self._finish(request, "length")
        return True

    def _retire(self, ended: set[Request]) -> None:
        self._batch.keep([row for row, r in enumerate(self._running) if r not in ended])
        self._running = [request for request in self._running if request not in ended]

    def _finish(
        self, request: Request, reason: FinishReason, error: Exception | None = None
    ) -> None:
        result = result_of(request, reason, error, self._model.tokenizer)
        is_choice = request.constraint and kind_of(request.constraint) == "choice"
        if is_choice and result.logprobs and result.finish_reason == "stop":
            result = replace(result, probabilities=self._probabilities(request))
        self._results[request.id] = result

    def _probabilities(self, request: Request) -> dict[str, float]:
        from .scores import option_probabilities

        assert request.grammar and request.constraint
        answer = answer_tokens(request.grammar) if request.reasoning else request.output
        prompt = request.prompt + request.output[: len(request.output) - len(answer)]
        encode = options_of(request.grammar).stops.vocabulary.encode
        options = {option: encode(option) for option in json.loads(source_of(request.constraint))}
        stops = self._model.stop_ids
        return option_probabilities(self._new_batch(), prompt, options, stops, self._capacity)


def as_text(engine: Engine, text: str) -> str:
    """`text` for use in a prompt, with the names of control tokens made ordinary text."""
    return str(engine._model.prompts.as_text(text))


def _are_worth_one_pass(lengths: list[int]) -> bool:
    """Whether to read these prompts in one pass, in which all are padded to the longest."""
    padded = max(lengths) * len(lengths)
    return padded <= _MAX_PREFILL_TOKENS and padded - sum(lengths) <= _MAX_PADDING_TOKENS
