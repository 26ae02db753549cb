"""The calls that wait for their results, for an engine in this process or in another."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, overload

from .._util import checks
from ..constraint import Constraint
from ..decoding.reasoning import Reasoning
from ..errors import StructuredOutputError, UsageError
from .inputs import DEFAULT_MAX_TOKENS, Options, as_constraint, constraint_for
from .messages import is_chat
from .model import Prompt
from .result import Delta, Progress, Result, failure, raise_failure, with_instance

# One call has at most this many requests in the engine, which bounds the grammars in memory.
_WINDOW = 256


class Calls(ABC):
    """The public calls of an engine, in terms of a few private ones. Any thread may make them.

    Threads take turns, and each step that one runs advances the requests of all. Requests that were
    added directly keep running too, and a later `step` returns their results. The private calls
    that a subclass gives are made only within a turn.
    """

    def __init__(self) -> None:
        #: Results that nobody has been given yet. They still lack `parsed`.
        self._results: dict[int, Result] = {}
        #: The requests of calls that are under way, whose results are not for `step`.
        self._claimed: set[int] = set()
        #: Those of calls that are over. The next turn forgets them, and aborts any that still run.
        self._released: deque[int] = deque()
        #: Their Python types are kept here, so that validators run on the caller's thread.
        self._constraints: dict[int, Constraint | None] = {}
        self._door, self._lock = threading.Lock(), threading.RLock()

    @abstractmethod
    def _add(self, prompt: Prompt, constraint: Constraint | None, options: Options) -> int: ...

    @abstractmethod
    def _abort(self, request_id: int) -> bool: ...

    @abstractmethod
    def _advance(self) -> None:
        """Run one step, and put what ends in `_results`."""

    @abstractmethod
    def _progress(self, request_id: int) -> Progress: ...

    @abstractmethod
    def _is_busy(self) -> bool: ...

    @property
    def has_unfinished_requests(self) -> bool:
        """Whether `step` has anything left to do or to report."""
        with self._turn():
            return self._is_busy() or not self._claimed.issuperset(self._results)

    def add_request(
        self,
        prompt: Prompt,
        constraint: Any = None,
        *,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int | None = None,
        budget: bool | None = None,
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
            budget: A constrained output is steered to a valid end within `max_tokens`. If that
                changes more than whitespace, its finish reason is `length`, or with `True` `stop`.
                With `False` it is cut off instead.
            source: The text that verbatim strings quote. By default it is the schema's own or,
                if that has none, the user's last message.
            describe: List the schema's fields and their descriptions in the prompt.
            logprobs: Give the result its `logprobs`, `confidence` and `probabilities`.
        """
        options = Options(
            max_tokens=max_tokens,
            temperature=temperature,
            top_p=top_p,
            seed=seed,
            budget=budget,
            reasoning=reasoning,
            bad_words=bad_words,
            source=source,
            describe=describe,
            logprobs=logprobs,
        )
        return self._queue(prompt, constraint, options, is_claimed=False)

    def abort(self, request_id: int) -> bool:
        """End a request; the next `step` reports it. Returns `False` if it had already ended."""
        with self._turn():
            return self._abort(request_id)

    def step(self) -> list[Result]:
        """Give each request that can run its next token, and return those that have ended."""
        with self._turn():
            self._advance()
            ended = [(r, self._constraints.pop(i, None)) for i, r in self._take_results().items()]
        return [with_instance(result, constraint) for result, constraint in ended]

    @overload
    def generate(
        self, prompt: Prompt, constraint: Any = None, *, n: None = None, **options: Any
    ) -> Result: ...

    @overload
    def generate(
        self, prompt: Prompt, constraint: Any = None, *, n: int, **options: Any
    ) -> list[Result]: ...

    def generate(
        self, prompt: Prompt, constraint: Any = None, *, n: int | None = None, **options: Any
    ) -> Result | list[Result]:
        """One result, or a list of `n` samples. The other arguments are those of `add_request`.

        A request that fails raises its error. So does an answer that the budget cut short, or that
        the user's own validator rejects, and that error has the answer as its `result`.
        """
        results = self._run([prompt], constraint, n, options)
        for result in results:
            raise_failure(result)
        return results[0] if n is None else results

    @overload
    def generate_many(
        self, prompts: Iterable[Prompt], constraint: Any = None, *, n: None = None, **options: Any
    ) -> list[Result]: ...

    @overload
    def generate_many(
        self, prompts: Iterable[Prompt], constraint: Any = None, *, n: int, **options: Any
    ) -> list[list[Result]]: ...

    def generate_many(
        self,
        prompts: Iterable[Prompt],
        constraint: Any = None,
        *,
        n: int | None = None,
        **options: Any,
    ) -> list[Result] | list[list[Result]]:
        """What `generate` gives, for each prompt in order. Errors are in results, not raised."""
        if (
            isinstance(prompts, str | bytes)
            or not isinstance(prompts, Iterable)
            or is_chat(prompts)
        ):
            raise UsageError("generate_many takes a list of prompts; for one, call generate")
        results = self._run(prompts, constraint, n, options)
        return results if n is None else [results[i : i + n] for i in range(0, len(results), n)]

    def stream(
        self, prompt: Prompt, constraint: Any = None, **options: Any
    ) -> Iterator[Delta | Result]:
        """A `Delta` whenever there is more text, and last what `generate` gives.

        The deltas add up to the result's text. To stop early, close the iterator.
        """
        constraint = as_constraint(constraint)
        request_id, sent = self._queue(prompt, constraint, Options(**options), True), Progress()
        try:
            result = None
            while result is None:
                with self._turn():
                    if request_id not in self._results:
                        self._advance()
                    now = None if request_id in self._results else self._progress(request_id)
                if now is None:
                    raise_failure(result := self._typed_result(request_id))
                    now = Progress(result.text, result.reasoning or "")
                text, thought = _added(sent.text, now.text), _added(sent.reasoning, now.reasoning)
                sent = Progress(sent.text + text, sent.reasoning + thought)
                if text or thought:
                    yield Delta(text, thought, sent.text, constraint)
            yield result
        finally:
            self._released.append(request_id)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with ExitStack() as held:
            # A thread waits for the lock in the door, so one that has just had a turn cannot take
            # the next one too.
            with self._door:
                held.enter_context(self._lock)
            while self._released:
                request_id = self._released.popleft()
                if request_id not in self._results:
                    with suppress(StructuredOutputError):  # The engine's process may be gone.
                        self._abort(request_id)
                self._results.pop(request_id, None)
                self._constraints.pop(request_id, None)
                self._claimed.discard(request_id)
            yield

    def _queue(self, prompt: Prompt, constraint: Any, options: Options, is_claimed: bool) -> int:
        constraint = constraint_for(prompt, constraint, options.source)
        with self._turn():
            request_id = self._add(prompt, constraint, options)
            self._constraints[request_id] = constraint
            if is_claimed:
                self._claimed.add(request_id)
        return request_id

    def _typed_result(self, request_id: int) -> Result:
        return with_instance(self._results[request_id], self._constraints[request_id])

    def _take_results(self) -> dict[int, Result]:
        unclaimed = [request_id for request_id in self._results if request_id not in self._claimed]
        return {request_id: self._results.pop(request_id) for request_id in unclaimed}

    def _run(
        self, prompts: Iterable[Prompt], constraint: Any, n: int | None, options: dict[str, Any]
    ) -> list[Result]:
        constraint, seed = as_constraint(constraint), options.get("seed")
        count = 1 if n is None else checks.integer("n", n, 1)
        if count > 1 and not options.get("temperature"):
            raise UsageError("at temperature 0 all samples are the same; set a temperature")
        seeds = [
            None if seed is None else checks.integer("seed", seed, 0) + i for i in range(count)
        ]
        order: list[int | Result] = []
        running: set[int] = set()
        try:
            for prompt in prompts:
                for seed in seeds:
                    try:
                        own = replace(Options(**options), seed=seed)
                        request_id = self._queue(prompt, constraint, own, is_claimed=True)
                    except StructuredOutputError as error:
                        order.append(failure(error))
                        continue
                    order.append(request_id)
                    running.add(request_id)
                    self._wait(running, _WINDOW - 1)
            self._wait(running, 0)
            return [self._typed_result(each) if isinstance(each, int) else each for each in order]
        finally:
            self._released.extend(each for each in order if isinstance(each, int))

    def _wait(self, running: set[int], most: int) -> None:
        while len(running) > most:
            with self._turn():
                # Another thread's steps may have finished some.
                if not any(request_id in self._results for request_id in running):
                    self._advance()
                running -= {request_id for request_id in running if request_id in self._results}


def _added(sent: str, text: str) -> str:
    return text[len(sent) :] if text.startswith(sent) else ""
