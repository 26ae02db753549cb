"""The calls of an engine, written once for callers that block and for those that await.

A call that has to wait is a generator. It yields `None` when it needs the runtime to take a step,
and anything else to hand that to its caller. Closing it ends its requests.
"""

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from .._util import checks
from ..answers.messages import is_chat
from ..answers.result import Delta, Progress, Result, failure, raise_failure, with_instance
from ..answers.runtime import Piece, Runtime
from ..answers.task import Options, Prompt, Task, as_constraint, constraint_for
from ..constraint import Constraint, lacks_a_format, with_format
from ..errors import StructuredOutputError, UsageError

Call = Generator[Any, None, None]

# One call has at most this many requests in the runtime, which bounds the grammars in memory.
_WINDOW = 256
_IDLE_SECONDS = 0.05


class Calls:
    """Any thread may call it. Threads take turns, and each step advances the requests of all."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._is_closed = runtime, False
        #: For each request whose result nobody has been given yet. The Python types are kept here,
        #: so that validators run outside the turn, and in this process.
        self._constraints: dict[int, Constraint | None] = {}
        self._results: dict[int, Result] = {}
        self._progress: dict[int, Progress] = {}
        #: The requests of `add`, whose results are for `step`.
        self._unclaimed: set[int] = set()
        #: Those of calls that are over. The next turn forgets them, and aborts any that still run.
        self._released: deque[int] = deque()
        self._door, self._lock = threading.Lock(), threading.Lock()
        #: The threads that have a turn or wait for one, and whether one is to close after it.
        self._callers: set[int] = set()
        self._is_to_close = False

    @property
    def has_unclaimed(self) -> bool:
        return bool(self._unclaimed)

    def add(self, prompt: Prompt, constraint: Any, options: Options) -> int:
        return self._submit(prompt, constraint, options, is_claimed=False)

    def abort(self, request_id: int) -> bool:
        with self._turn():
            return not self._is_closed and self._runtime.abort(request_id)

    def advance(self) -> None:
        with self._turn():
            self._poll()

    def step(self) -> list[Result]:
        with self._turn():
            self._poll()
            ended = [request_id for request_id in self._results if request_id in self._unclaimed]
            self._unclaimed.difference_update(ended)
            pairs = [(self._results.pop(each), self._constraints.pop(each)) for each in ended]
        return [with_instance(*pair) for pair in pairs]

    def close(self) -> None:
        if threading.get_ident() in self._callers:  # A signal's handler has interrupted a pass.
            self._is_to_close = True
            return
        with self._turn():
            if not self._is_closed:
                with suppress(StructuredOutputError):  # A child process may be gone.
                    for request_id in self._constraints.keys() - self._results.keys():
                        self._runtime.abort(request_id)
                    self._poll()
                self._unclaimed &= self._results.keys()
                self._is_closed = True
            self._runtime.close()

    def generate(
        self, prompt: Prompt, constraint: Any, n: int | None, options: dict[str, Any]
    ) -> Call:
        results = yield from self._collect([prompt], constraint, n, options)
        for result in results:
            raise_failure(result)
        yield results[0] if n is None else results

    def generate_many(
        self, prompts: Iterable[Prompt], constraint: Any, n: int | None, options: dict[str, Any]
    ) -> Call:
        if (
            isinstance(prompts, str | bytes)
            or not isinstance(prompts, Iterable)
            or is_chat(prompts)
        ):
            raise UsageError("generate_many takes a list of prompts; for one, call generate")
        results = yield from self._collect(prompts, constraint, n, options)
        yield results if n is None else [results[i : i + n] for i in range(0, len(results), n)]

    def stream(self, prompt: Prompt, constraint: Any, options: dict[str, Any]) -> Call:
        request_id = self._submit(prompt, constraint, Options(**options), streams=True)
        constraint, sent, result = self._constraints[request_id], Progress(), None
        try:
            while result is None:
                if request_id not in self._results:
                    yield None
                now = self._progress.get(request_id, sent)
                if request_id in self._results:
                    raise_failure(result := self._typed_result(request_id))
                    now = Progress(result.text, result.reasoning or "")
                text, thought = _added(sent.text, now.text), _added(sent.reasoning, now.reasoning)
                sent = Progress(sent.text + text, sent.reasoning + thought)
                if text or thought:
                    yield Delta(text, thought, sent.text, constraint)
            yield result
        finally:
            self._released.append(request_id)

    def _collect(
        self, prompts: Iterable[Prompt], constraint: Any, n: int | None, options: dict[str, Any]
    ) -> Generator[None, None, list[Result]]:
        constraint, seed = as_constraint(constraint), options.get("seed")
        count = 1 if n is None else checks.integer("n", n, 1)
        if count > 1 and not options.get("temperature"):
            raise UsageError("at temperature 0 all samples are the same; set a temperature")
        seeds = [
            None if seed is None else checks.integer("seed", seed, 0) + i for i in range(count)
        ]
        if isinstance(words := options.get("bad_words"), Iterator):
            options = options | {"bad_words": tuple(words)}
        order: list[int | Result] = []
        running: set[int] = set()
        try:
            for prompt, seed in ((prompt, seed) for prompt in prompts for seed in seeds):
                try:
                    own = replace(Options(**options), seed=seed)
                    order.append(request_id := self._submit(prompt, constraint, own))
                    running.add(request_id)
                except StructuredOutputError as error:
                    order.append(failure(error))
                yield from self._wait(running, _WINDOW - 1)
            yield from self._wait(running, 0)
            return [self._typed_result(each) if isinstance(each, int) else each for each in order]
        finally:
            self._released.extend(each for each in order if isinstance(each, int))

    def _wait(self, running: set[int], most: int) -> Iterator[None]:
        while len(running) > most:
            if ended := {request_id for request_id in running if request_id in self._results}:
                running -= ended
            else:
                yield None

    def _submit(
        self,
        prompt: Prompt,
        constraint: Any,
        options: Options,
        is_claimed: bool = True,
        streams: bool = False,
    ) -> int:
        constraint = constraint_for(prompt, constraint, options.source)
        with self._turn():
            if self._is_closed:
                raise UsageError("the engine is closed")
            if isinstance(constraint, Constraint) and lacks_a_format(constraint):
                own = self._runtime.own_format(options.template_options)
                constraint = with_format(constraint, own) if own else constraint
            request_id = self._runtime.submit(Task(prompt, constraint, options, streams))
            self._constraints[request_id] = constraint
            if not is_claimed:
                self._unclaimed.add(request_id)
        return request_id

    def _poll(self) -> None:
        if self._is_closed:
            if self._constraints.keys() - self._results.keys() - {*self._released}:
                raise UsageError("the engine is closed")
            return
        for event in self._runtime.poll(_IDLE_SECONDS):
            if event.request_id not in self._constraints:
                continue
            if isinstance(event, Piece):
                self._progress[event.request_id] = event.progress
            else:
                self._results[event.request_id] = event

    def _typed_result(self, request_id: int) -> Result:
        return with_instance(self._results[request_id], self._constraints[request_id])

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if (caller := threading.get_ident()) in self._callers:
            raise UsageError("the engine was called during its own step; only close may be")
        with ExitStack() as held:
            held.callback(self._leave, caller)
            self._callers.add(caller)
            # A thread waits for the lock in the door, so one that has just had a turn cannot take
            # the next one too.
            with self._door:
                held.enter_context(self._lock)
            while self._released:
                request_id = self._released.popleft()
                del self._constraints[request_id]
                self._progress.pop(request_id, None)
                if self._results.pop(request_id, None) is None and not self._is_closed:
                    with suppress(StructuredOutputError):  # A child process may be gone.
                        self._runtime.abort(request_id)
            yield

    def _leave(self, caller: int) -> None:
        self._callers.discard(caller)
        if self._is_to_close:
            self._is_to_close = False
            self.close()


def _added(sent: str, text: str) -> str:
    return text[len(sent) :] if text.startswith(sent) else ""
