"""The calls that wait for their results, for an engine in this process or in another."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, overload

from .._util import checks
from ..errors import StructuredOutputError, UsageError
from .inputs import as_constraint
from .messages import is_chat
from .model import Prompt
from .result import Delta, Progress, RejectedValueError, Result, failure

# One call has at most this many requests in the engine, which bounds the grammars in memory.
_WINDOW = 256


class Calls(ABC):
    """`generate`, `generate_many` and `stream`, in terms of `add_request` and `_advance`.

    Requests that were added directly keep running during these calls, and a later `step` returns
    their results.
    """

    def __init__(self) -> None:
        #: Results that nobody has been given yet.
        self._results: dict[int, Result] = {}
        #: The requests of calls that are under way, whose results are not for `step`.
        self._claimed: set[int] = set()

    @abstractmethod
    def add_request(self, prompt: Prompt, constraint: Any = None) -> int: ...

    @abstractmethod
    def abort(self, request_id: int) -> bool: ...

    @abstractmethod
    def _advance(self) -> None:
        """Run one step, and put what ends in `_results`."""

    @abstractmethod
    def _progress(self, request_id: int) -> Progress: ...

    def step(self) -> list[Result]:
        """Give each request that can run its next token, and return those that have ended."""
        self._advance()
        return list(self._take_results().values())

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

        A request that fails raises its error. A value that the user's own validator rejects does
        not: its result has the finish reason `error`, and keeps the text and the value.
        """
        results = self._run([prompt], constraint, n, options)
        for result in results:
            _raise_failure(result)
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
        request_id, sent = self.add_request(prompt, constraint, **options), Progress()
        self._claimed.add(request_id)
        try:
            result = None
            while result is None:
                if request_id not in self._results:
                    self._advance()
                if result := self._results.get(request_id):
                    _raise_failure(result)
                    now = Progress(result.text, result.reasoning or "")
                else:
                    now = self._progress(request_id)
                text, thought = _added(sent.text, now.text), _added(sent.reasoning, now.reasoning)
                sent = Progress(sent.text + text, sent.reasoning + thought)
                if text or thought:
                    yield Delta(text, thought, sent.text, constraint)
            yield result
        finally:
            self._release([request_id])

    @property
    def _has_results(self) -> bool:
        return not self._claimed.issuperset(self._results)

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
                        request_id = self.add_request(
                            prompt, constraint, **options | {"seed": seed}
                        )
                    except StructuredOutputError as error:
                        order.append(failure(error))
                        continue
                    order.append(request_id)
                    running.add(request_id)
                    self._claimed.add(request_id)
                    self._wait(running, _WINDOW - 1)
            self._wait(running, 0)
            return [self._results[each] if isinstance(each, int) else each for each in order]
        finally:
            self._release([each for each in order if isinstance(each, int)])

    def _wait(self, running: set[int], most: int) -> None:
        while len(running) > most:
            self._advance()
            running -= {request_id for request_id in running if request_id in self._results}

    def _release(self, request_ids: list[int]) -> None:
        """Forget these requests, and abort any that still run, as they do after Ctrl-C."""
        for request_id in request_ids:
            if request_id not in self._results:
                with suppress(StructuredOutputError):  # The engine's process may be gone.
                    self.abort(request_id)
            self._results.pop(request_id, None)
            self._claimed.discard(request_id)


def _raise_failure(result: Result) -> None:
    if result.error and not isinstance(result.error, RejectedValueError):
        raise result.error


def _added(sent: str, text: str) -> str:
    return text[len(sent) :] if text.startswith(sent) else ""
