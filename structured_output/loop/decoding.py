"""The loop: schedule a pass, run it, and sample."""

import itertools
import random
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from .._util import checks
from ..answers.messages import Parts, is_chat
from ..answers.prompts import Prompts
from ..answers.result import Result
from ..answers.runtime import Piece
from ..answers.task import Task
from ..answers.thinking import reasoning_for
from ..chat.study import ends_of_turns, study_of
from ..config import ManagerConfig
from ..decoding.batch import MaskBatch
from ..errors import StructuredOutputError, TokenizerError, UsageError, summarise
from ..formats.tool_calls import Format
from ..manager import StructuredOutputManager
from ..tokenizer.stop_tokens import default_stop_ids, merge_stop_ids
from .drafts import Drafts
from .model import CacheFullError, Logits, Model
from .outputs import progress_of, usage_of
from .request import Request
from .sampler import choose
from .scheduler import Pass, Scheduler
from .writer import Writer


class Loop:
    """A `Runtime` for a `Model`, with continuous batching. The arguments are as for `Engine`."""

    fixes_the_format = False

    def __init__(
        self,
        model: Model,
        tokenizer: Any,
        *,
        backend: str,
        max_running: int,
        max_kept: int,
        synchronous: bool,
        jump_forward: bool,
    ) -> None:
        stop_ids = merge_stop_ids(
            default_stop_ids(tokenizer), list(model.stop_ids), ends_of_turns(tokenizer)
        )
        config = ManagerConfig(
            tokenizer, backend, model.vocab_size, stop_ids or None, synchronous=synchronous
        )
        self._model, self._tokenizer, self._prompts = model, tokenizer, Prompts(tokenizer)
        self._manager = StructuredOutputManager(config)
        self._writer = Writer(tokenizer, stop_ids, model.context_length)
        # A rejected draft must be taken out of the cache again.
        has_drafts = jump_forward and model.can_truncate
        self._drafts = Drafts(model.pass_cost, is_timed=not synchronous) if has_drafts else None
        self._limits = max_running, max_kept
        self._scheduler = Scheduler(model, *self._limits)
        self._ids = itertools.count()
        #: All the unfinished requests, wherever a step has them for the moment.
        self._requests: dict[int, Request] = {}
        self._results: dict[int, Result] = {}
        #: Set while they are being changed. If it stays set, Ctrl-C has left them half changed.
        self._is_changing = False

    def own_format(self, template_options: Mapping[str, Any] | None) -> Format | None:
        study = study_of(self._tokenizer, template_options)
        return study.calls if study else None

    def submit(self, task: Task) -> int:
        prompt, asked = self._encode(task), task.options
        is_free = task.constraint is None and asked.reasoning is None and asked.bad_words is None
        task = replace(
            task,
            options=replace(task.options, reasoning=reasoning_for(task, prompt, self._tokenizer)),
        )
        constraint, options = task.constraint, task.options
        max_tokens = int(options.max_tokens)
        if self._model.context_length:
            max_tokens = min(max_tokens, self._model.context_length - len(prompt))
        seed = random.SystemRandom().getrandbits(64) if options.seed is None else int(options.seed)
        request = Request(next(self._ids), task, prompt, max_tokens, seed, is_free=is_free)
        if options.reasoning or not is_free:
            request.compiling = self._manager.grammar_init(
                constraint,
                max_tokens=max_tokens if options.budget is not False and constraint else None,
                reasoning=options.reasoning,
                prompt_token_ids=prompt,
                bad_words=options.bad_words,
            )
        with self._changing():
            self._requests[request.id] = request
            self._scheduler.waiting.append(request)
        return request.id

    def poll(self, timeout: float) -> list[Piece | Result]:
        with self._changing():
            self._start_requests()
            if self._scheduler.running:
                self._step()
            streams = (r for r in self._scheduler.running if r.task.streams and not r.result)
            pieces = [Piece(r.id, progress_of(r, self._tokenizer)) for r in streams]
        if not (self._scheduler.running or self._results):
            compiling = [r.compiling for r in self._scheduler.waiting if r.compiling]
            wait(compiling, timeout, FIRST_COMPLETED)
        results, self._results = self._results, {}
        return [*pieces, *results.values()]

    def abort(self, request_id: int) -> bool:
        with self._changing():
            if request := self._requests.get(request_id):
                self._writer.end(request, "abort")
                self._retire(request)
                if request.compiling:
                    request.compiling.cancel()
        return request is not None

    def close(self) -> None:
        self._manager.close()
        self._model.close()

    def _step(self) -> None:
        step = self._scheduler.schedule(self._drafts)
        due = step.due
        masks = self._masks(due)
        if (logits := self._run(step)) is None:
            return
        for depth in itertools.count():
            if not (due := self._sample(due, masks, logits, step.drafts, depth)):
                break
            masks = self._masks(due)
        paths = step.paths
        for (request, path), row in zip(paths, logits[len(logits) - len(paths) :], strict=True):
            request.searches[-1].read(path, row)
        for request in step.requests:
            self._writer.settle_searches(request)
            if self._drafts:
                self._drafts.review(request)
            self._retire(request)

    def _masks(self, requests: Iterable[Request]) -> MaskBatch:
        return self._manager.masks(
            [None if r.searches or r.is_free else r.grammar for r in requests]
        )

    def _sample(
        self,
        rows: dict[Request, int],
        masks: MaskBatch,
        logits: Logits,
        drafts: dict[Request, list[int]],
        depth: int,
    ) -> dict[Request, int]:
        """Write a token for each request. Gives the next rows of those whose draft had that token.

        A token is chosen just as it is with no draft, so a draft never changes an output.
        """
        masked, following = logits[list(rows.values())], {}
        if rows:
            masks.apply(masked)
        for (request, row), allowed in zip(rows.items(), masked, strict=True):
            if request.searches:
                request.searches[-1].read((), logits[row])
                continue
            length, drafted = len(request.output), drafts.get(request, [])[depth : depth + 1]
            token = choose(request, allowed, logits[row], self._manager)
            self._writer.take(request, token, logits[row])
            if drafted and request.output[length:] == drafted and not request.result:
                following[request] = row + 1
        return following

    def _run(self, step: Pass) -> Logits | None:
        """`None` if the pass failed. Its requests then try again in a smaller one, or fail."""
        scheduler, requests, began = self._scheduler, step.requests, time.perf_counter()
        try:
            logits = self._model.forward(step.feeds)
        except Exception as error:
            scheduler.after(step, has_run=False)
            if isinstance(error, CacheFullError) and scheduler.make_room(step):
                return None
            if self._drafts and step.drafts:
                self._drafts.rest()
            scheduler.put_back(requests, max(len(requests) // 2, 1))
            if len(requests) == 1 and not step.drafts:
                failure = StructuredOutputError(f"the model failed: {summarise(error)}")
                failure.__cause__ = error
                self._writer.end(requests[0], "error", failure)
                self._retire(requests[0])
            return None
        if self._drafts and len(logits) == sum(len(feed.tokens) for feed in step.feeds):
            self._drafts.note_pass(len(logits), time.perf_counter() - began)
        scheduler.after(step, has_run=True)
        return logits

    def _start_requests(self) -> None:
        for request in list(self._scheduler.waiting):
            future = request.compiling
            if future and future.done() and isinstance(error := future.exception(), Exception):
                self._writer.end(request, "error", error)
                self._retire(request)
        for request in self._scheduler.admit():
            request.start()

    def _retire(self, request: Request) -> None:
        """Take it out of the loop, if it has nothing left to do."""
        if request.result and not request.searches:
            self._results[request.id] = replace(request.result, usage=usage_of(request))
            del self._requests[request.id]
            self._scheduler.retire(request)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """After an interrupted change, every request starts again, and gives the same output."""
        if self._is_changing:
            for sequence in range(self._model.max_sequences):
                self._model.free(sequence)
            left = [r.restarted() for r in self._requests.values() if r.id not in self._results]
            self._requests = {request.id: request for request in left}
            self._scheduler = Scheduler(self._model, *self._limits)
            self._scheduler.waiting = left
        self._is_changing = True
        yield
        self._is_changing = False

    def _encode(self, task: Task) -> list[int]:
        """Ids stay as given. Text and messages are as in `Prompts.encode`."""
        prompt, model = task.prompt, self._model
        if isinstance(prompt, str | Parts) or is_chat(prompt):
            try:
                ids = self._prompts.encode(prompt, task.constraint, task.options)
            except TokenizerError:
                raise
            except Exception as error:
                raise UsageError(f"cannot encode the prompt: {summarise(error)}") from error
        elif isinstance(prompt, Sequence) and not isinstance(prompt, bytes):
            ids = [checks.integer("each token of the prompt", token, 0) for token in prompt]
        else:
            raise UsageError(
                f"a prompt is text, messages or token ids, not {type(prompt).__name__}"
            )
        if not ids:
            raise UsageError("the prompt is empty")
        if max(ids) >= model.vocab_size:
            raise UsageError(f"token {max(ids)} is outside the vocabulary of {model.vocab_size}")
        if model.context_length and len(ids) >= model.context_length:
            raise UsageError(
                f"the prompt has {len(ids):,} tokens, and the model's context holds "
                f"{model.context_length:,}; shorten it"
            )
        return ids
