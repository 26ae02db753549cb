"""The calls of an engine, written once for callers that block and for those that await.

A call that has to wait is a generator. It yields `None` when it needs the runtime to take a step,
and anything else to hand that to its caller. Closing it ends its requests.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from .._util import checks
from ..answers.calibration import FEWEST_INPUTS, Correction
from ..answers.inquiry import Corrections, Inquiry, first_try, inquire
from ..answers.messages import is_chat
from ..answers.result import Delta, Progress, Result, failure, raise_failure
from ..answers.runtime import Piece, Runtime
from ..answers.task import Options, Prompt, Task, as_constraint, constraint_for
from ..answers.thinking import calls_tools
from ..constraint import Constraint, lacks_a_format, with_format
from ..errors import StructuredOutputError, UsageError

Call = Generator[Any, None, None]
Tag = TypeVar("Tag")

# One call has at most this many requests in the runtime, which bounds the grammars in memory.
_WINDOW = 256
_IDLE_SECONDS = 0.05
_KEPT_CORRECTIONS = 64
_ABORTED = Result(request_id=-1, text="", value=None, finish_reason="abort", token_ids=())


@dataclass(eq=False)
class _Request:
    """Only its caller moves it on, and outside the turn, since that runs the user's validators."""

    #: That of its first task.
    id: int
    task: Task
    #: With none, the first task's result is the answer.
    inquiry: Inquiry | None
    #: The runtime's id of its task, until that has given its `outcome`.
    running: int | None = None
    outcome: Result | None = None
    progress: Progress | None = None
    #: Otherwise its result is for `step`.
    is_claimed: bool = True
    is_aborted: bool = False


class Calls:
    """Any thread may call it. Threads take turns, and each step advances the requests of all."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._is_closed = runtime, False
        self._running: dict[int, _Request] = {}
        #: The requests of `add`, whose results are for `step`.
        self._unclaimed: dict[int, _Request] = {}
        self._ended: list[_Request] = []
        #: Those of calls that are over. The next turn aborts any that still run.
        self._released: deque[_Request] = deque()
        self._corrections = Corrections(_KEPT_CORRECTIONS, _KEPT_CORRECTIONS, lambda _: 1)
        self._door, self._lock = threading.Lock(), threading.Lock()
        #: The threads that have a turn or wait for one, and whether one is to close after it.
        self._callers: set[int] = set()
        self._is_to_close = False

    @property
    def has_unclaimed(self) -> bool:
        return bool(self._unclaimed)

    def add(self, prompt: Prompt, constraint: Any, options: Options) -> int:
        return self._start(prompt, constraint, options, is_claimed=False).id

    def abort(self, request_id: int) -> bool:
        with self._turn():
            request = self._unclaimed.get(request_id) or self._running.get(request_id)
            if request is None or self._is_closed:
                return False
            request.is_aborted = True
            return request.running is not None and self._runtime.abort(request.running)

    def advance(self) -> None:
        with self._turn():
            self._poll()

    def step(self) -> list[Result]:
        with self._turn():
            self._poll()
            ended, self._ended = self._ended, []
            for request in ended:
                del self._unclaimed[request.id]
        return [result for request in ended if (result := self._settle(request))]

    def close(self) -> None:
        if threading.get_ident() in self._callers:  # A signal's handler has interrupted a pass.
            self._is_to_close = True
            return
        with self._turn():
            if not self._is_closed:
                with suppress(StructuredOutputError):  # A child process may be gone.
                    for request_id in list(self._running):
                        self._runtime.abort(request_id)
                    self._poll()
                self._unclaimed = {request.id: request for request in self._ended}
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
        request = self._start(prompt, constraint, Options(**options), streams=True)
        sent, result = Progress(), None
        try:
            while result is None:
                if not request.outcome:
                    yield None
                now = request.progress or sent
                if request.outcome and (result := self._settle(request)):
                    raise_failure(result)
                    now = Progress(result.text, result.reasoning or "")
                text, thought = _added(sent.text, now.text), _added(sent.reasoning, now.reasoning)
                sent = Progress(sent.text + text, sent.reasoning + thought)
                if text or thought:
                    yield Delta(text, thought, sent.text, request.task.constraint)
            yield result
        finally:
            self._released.append(request)

    def each(
        self,
        requests: Iterable[tuple[Tag, Callable[[], dict[str, Any]]]],
        window: int,
        is_raw: bool,
    ) -> Generator[tuple[Tag, Result] | None, None, None]:
        """Gives each tag with its result, as they end. A function gives `add_request`'s arguments.

        With `is_raw` an answer is neither calibrated, validated nor retried.
        """

        def start(make: Callable[[], dict[str, Any]]) -> _Request:
            options = dict(make())
            prompt, constraint = options.pop("prompt"), options.pop("constraint")
            return self._start(prompt, constraint, Options(**options), is_raw=is_raw)

        return self._as_they_end(((tag, partial(start, make)) for tag, make in requests), window)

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
        prompts = list(prompts) if options.get("calibrate") is True else prompts
        # A batch is calibrated by its own mean, so all its first tries must end before any goes on.
        is_pooled = options.get("calibrate") is True and len(list(prompts)) >= FEWEST_INPUTS
        tasks: dict[int, Task] = {}

        def start(prompt: Prompt, seed: int | None) -> _Request:
            own = replace(Options(**options), seed=seed)
            request = self._start(prompt, constraint, own, is_raw=is_pooled)
            if is_pooled:
                tasks[request.id] = request.task
            return request

        results = yield from self._in_order(partial(start, p, s) for p in prompts for s in seeds)
        if not is_pooled:
            return results
        correction = Correction.of(results)

        def go_on(first: Result) -> _Request:
            if (task := tasks.get(first.request_id)) is None:
                raise first.error or AssertionError(first)
            task = replace(task, options=replace(task.options, calibrate=correction))
            return _Request(first.request_id, task, self._inquiry(task), outcome=first)

        return (yield from self._in_order(partial(go_on, first) for first in results))

    def _in_order(
        self, starts: Iterable[Callable[[], _Request]]
    ) -> Generator[None, None, list[Result]]:
        found: dict[int, Result] = {}
        with closing(self._as_they_end(enumerate(starts), _WINDOW)) as items:
            for item in items:
                if item is None:
                    yield None
                else:
                    found[item[0]] = item[1]
        return [found[index] for index in range(len(found))]

    def _as_they_end(
        self, starts: Iterable[tuple[Tag, Callable[[], _Request]]], window: int
    ) -> Generator[tuple[Tag, Result] | None, None, None]:
        waiting, under_way = iter(starts), dict[_Request, Tag]()
        try:
            while True:
                for tag, start in waiting if len(under_way) < window else ():
                    try:
                        under_way[start()] = tag
                    except StructuredOutputError as error:
                        yield tag, failure(error)
                    if len(under_way) == window:
                        break
                if not under_way:
                    return
                if not (ended := [request for request in under_way if request.outcome]):
                    yield None
                for request in ended:
                    if result := self._settle(request):
                        yield under_way.pop(request), result
        finally:
            self._released.extend(under_way)

    def _start(
        self,
        prompt: Prompt,
        constraint: Any,
        options: Options,
        is_claimed: bool = True,
        streams: bool = False,
        is_raw: bool = False,
    ) -> _Request:
        constraint = constraint_for(prompt, constraint, options.source)
        with self._turn():
            if self._is_closed:
                raise UsageError("the engine is closed")
            if isinstance(constraint, Constraint) and (
                calls_tools(constraint)
                if self._runtime.fixes_the_format
                else lacks_a_format(constraint)
            ):
                own = self._runtime.own_format(options.template_options)
                constraint = with_format(constraint, own) if own else constraint
            task = first_try(Task(prompt, constraint, options, streams))
            inquiry = None if is_raw else self._inquiry(task)
            request = _Request(self._runtime.submit(task), task, inquiry, is_claimed=is_claimed)
            self._follow(request, request.id)
        return request

    def _follow(self, request: _Request, running: int) -> None:
        request.running, self._running[running] = running, request
        if not request.is_claimed:
            self._unclaimed[request.id] = request

    def _inquiry(self, task: Task) -> Inquiry:
        """It waits for the result of `task`."""
        next(inquiry := inquire(task, self._corrections))
        return inquiry

    def _settle(self, request: _Request) -> Result | None:
        """The request's answer, or `None` if it has gone on to another task."""
        outcome, request.outcome = request.outcome, None
        assert outcome
        while request.inquiry:
            try:
                task = request.inquiry.send(replace(outcome, request_id=request.id))
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            with self._turn():
                try:
                    if not (self._is_closed or request.is_aborted):
                        self._follow(request, self._runtime.submit(task))
                        return None
                    outcome = _ABORTED
                except StructuredOutputError as error:
                    outcome = failure(error)
        return outcome

    def _poll(self) -> None:
        if self._is_closed:
            if self._running:
                raise UsageError("the engine is closed")
            return
        for event in self._runtime.poll(_IDLE_SECONDS):
            if (request := self._running.get(event.request_id)) is None:
                continue
            if isinstance(event, Piece):
                request.progress = event.progress
            else:
                request.running, request.outcome = None, event
                del self._running[event.request_id]
                self._ended += () if request.is_claimed else (request,)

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
                running = self._released.popleft().running
                if running is not None and running in self._running:
                    del self._running[running]
                    with suppress(StructuredOutputError):  # A child process may be gone.
                        if not self._is_closed:
                            self._runtime.abort(running)
            yield

    def _leave(self, caller: int) -> None:
        self._callers.discard(caller)
        if self._is_to_close:
            self._is_to_close = False
            self.close()


def _added(sent: str, text: str) -> str:
    return text[len(sent) :] if text.startswith(sent) else ""
