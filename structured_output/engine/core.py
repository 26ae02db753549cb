"""The engine's loop: admit, run the model, mask, sample, retire."""

import itertools
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from functools import partial
from typing import Any, Self

from .._util import checks
from ..config import ManagerConfig
from ..constraint import Constraint
from ..decoding.reasoning import Reasoning
from ..errors import ConstraintError, StructuredOutputError, UsageError, summarise
from ..manager import StructuredOutputManager
from .model import DEFAULT_MODEL, Model, Prompt
from .request import Request, Sampling
from .result import FinishReason, Result, result_of

DEFAULT_MAX_TOKENS = 512

# Prompts are padded to the longest of their pass; this bounds the memory that one pass needs.
_MAX_PREFILL_TOKENS = 4096
_IDLE_WAIT_SECONDS = 0.05


class Engine:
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
        self._results: list[Result] = []
        self._jump_forward = jump_forward
        self._closed = False

    @property
    def has_unfinished_requests(self) -> bool:
        """Whether `step` has anything left to do or to report."""
        return bool(self._waiting or self._running or self._results)

    def add_request(
        self,
        prompt: Prompt,
        constraint: Constraint | None = None,
        *,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int | None = None,
        budget: bool = True,
        reasoning: Reasoning | None = None,
        bad_words: Iterable[str | Sequence[int]] | None = None,
    ) -> int:
        """Queue a request and return its id. `prompt` is text, chat messages or token ids.

        With `budget`, a constrained output is steered to end within `max_tokens`; without, it is
        cut off there. A bad argument raises here. A constraint that cannot be compiled, or not
        within its budget, ends as a result with the finish reason `error`.
        """
        if self._closed:
            raise UsageError("the engine is closed")
        if not isinstance(budget, bool):
            raise UsageError(f"budget must be True or False, not {budget!r}")
        sampling = Sampling(temperature, top_p, seed)
        max_tokens = checks.integer("max_tokens", max_tokens, 1)
        ids = self._model.encode(prompt, constraint)
        if self._model.context_length:
            max_tokens = min(max_tokens, self._model.context_length - len(ids))
        request = Request(next(self._ids), ids, constraint, max_tokens, sampling, reasoning)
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

    def step(self) -> list[Result]:
        """Give each request that can run its next token, and return those that have ended."""
        import torch

        with torch.inference_mode():
            admitted = self._admit()
            if self._running or admitted:
                self._decode(admitted)
            elif self._waiting and not self._results:
                compiling = [r.compiling for r in self._waiting if r.compiling]
                wait(compiling, _IDLE_WAIT_SECONDS, FIRST_COMPLETED)
        results, self._results = self._results, []
        return results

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

    def _admit(self) -> list[Request]:
        """The waiting requests that start now. One whose grammar is not ready is passed over."""
        admitted: list[Request] = []
        waiting, self._waiting = self._waiting, []
        longest, room = 0, self._capacity - len(self._running)
        for request in waiting:
            if request.compiling and not request.compiling.done():
                self._waiting.append(request)
            elif request.compiling and isinstance(
                error := request.compiling.exception(), Exception
            ):
                self._finish(request, "error", error)
            else:
                longest = max(longest, len(request.prompt))
                fits = not admitted or longest * (len(admitted) + 1) <= _MAX_PREFILL_TOKENS
                if fits and len(admitted) < room:
                    request.grammar = request.compiling.result() if request.compiling else None
                    admitted += [] if self._jump(request) else [request]
                else:
                    self._waiting.append(request)
        return admitted

    def _decode(self, admitted: list[Request]) -> None:
        import torch

        from .sampler import sample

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
        masks.apply(logits)
        tokens = zip(due, sample(logits, due), strict=True)
        self._retire({r for r, token in tokens if self._append(r, token) or self._jump(r)})

    def _jump(self, request: Request) -> bool:
        """Record the tokens that the grammar forces, and tell whether they ended the request."""
        forced = request.grammar.forced_tokens() if request.grammar and self._jump_forward else []
        return any(self._append(request, token) for token in forced)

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
        """Record a sampled token, and tell whether that ended the request."""
        grammar = request.grammar
        if token < 0:
            self._finish(request, "error", StructuredOutputError("the logits are not finite"))
        elif grammar and grammar.error and len(request.output) + 1 == request.max_tokens:
            self._finish(request, "length")  # A budget cannot steer every grammar.
        elif grammar and not grammar.accept([token]):
            reason = grammar.error or f"the grammar rejected token {token}"
            self._finish(request, "error", ConstraintError(reason))
        else:
            request.output.append(token)
            if token in self._model.stop_ids:
                self._finish(request, "stop")
            elif len(request.output) >= request.max_tokens:
                self._finish(request, "length")
            else:
                return False
        return True

    def _retire(self, ended: set[Request]) -> None:
        self._batch.keep([row for row, r in enumerate(self._running) if r not in ended])
        self._running = [request for request in self._running if request not in ended]

    def _finish(
        self, request: Request, reason: FinishReason, error: Exception | None = None
    ) -> None:
        self._results.append(result_of(request, reason, error, self._model.tokenizer))
