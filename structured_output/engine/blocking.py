"""Engines whose calls wait for their results."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, Self, overload

from ..answers.result import Delta, Result
from ..answers.task import DEFAULT_MAX_TOKENS, Options, Prompt
from ..decoding.reasoning import Reasoning
from ..runtimes.loading import DEFAULT_MODEL, Origin, Settings, load, origin_of
from ..runtimes.process import Child
from ..runtimes.server import Server
from .calls import Call, Calls, Tag

#: A job has so many batches' worth of rows in the engine.
_BATCHES_AT_HAND = 4


class Engine:
    """Runs a model under constraints. Any thread may call it, and all share one batch.

    Args:
        model: A hub id, a folder, a GGUF file, a loaded transformers causal model, or a `Server`.
        runtime: `transformers` or `llama.cpp`. By default a GGUF file runs on llama.cpp where that
            is installed.
        tokenizer: Whatever `load_tokenizer` takes. By default, the model's own.
        device: By default, a GPU where there is one. A loaded model stays where it is.
        threads: For the model on the CPU.
        dtype: Of the weights under transformers, such as `"bfloat16"`.
        backend: As in `ManagerConfig`.
        max_batch_size: How many requests decode together, or are sent to a server at a time.
        cache_tokens: The most tokens that the model's cache holds, for all requests together.
        reuse_prefixes: Read the start of a prompt only once, if another request had it too.
        synchronous: Compile in `add_request`, so that the batches do not depend on timing.
        jump_forward: Verify drafts of several tokens in one pass, where that saves time.
    """

    def __init__(
        self,
        model: Any = DEFAULT_MODEL,
        *,
        runtime: str | None = None,
        tokenizer: Any = None,
        device: str | None = None,
        threads: int | None = None,
        dtype: Any = None,
        backend: str = "auto",
        max_batch_size: int = 16,
        cache_tokens: int | None = None,
        reuse_prefixes: bool = True,
        synchronous: bool = False,
        jump_forward: bool = True,
    ) -> None:
        settings = Settings(
            runtime=runtime,
            tokenizer=tokenizer,
            device=device,
            threads=threads,
            dtype=dtype,
            backend=backend,
            max_batch_size=max_batch_size,
            cache_tokens=cache_tokens,
            reuse_prefixes=reuse_prefixes,
            synchronous=synchronous,
            jump_forward=jump_forward,
        )
        self._calls = Calls(runtime_in_use := load(model, settings))
        self._origin, self._window = origin_of(model, settings), _BATCHES_AT_HAND * max_batch_size
        if isinstance(model, Server):  # It may have told us which model it has.
            self._origin = self._origin._replace(model=getattr(runtime_in_use, "model", ""))

    @property
    def has_unfinished_requests(self) -> bool:
        """Whether `step` has yet to report some request of `add_request`."""
        return self._calls.has_unclaimed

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
        template_options: Mapping[str, Any] | None = None,
        retries: int = 0,
        calibrate: bool = False,
    ) -> int:
        """Queue a request and return its id. `prompt` is text, chat messages or token ids.

        A bad argument raises here. A constraint that cannot be compiled, or not within its budget,
        ends as a result with the finish reason `error`.

        Args:
            constraint: A `Constraint`, or a Python type.
            budget: A constrained output is steered to a valid end within `max_tokens`. If that
                changes more than whitespace, its finish reason is `length`, or with `True` `stop`.
                With `False` it is cut off instead.
            reasoning: By default, the thinking that the chat template opens or, with tools, allows.
            source: The text that verbatim strings quote. By default it is the schema's own or,
                if that has none, the user's last message.
            describe: List the schema's fields and their descriptions in the prompt.
            logprobs: Give the result its `logprobs`, `confidence` and `probabilities`.
            template_options: Given to the chat template, such as `{"enable_thinking": False}`.
            retries: If the answer is invalid, say why and ask again, up to so many times.
            calibrate: Take the prompt's bias out of a choice, or out of enum fields.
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
            template_options=template_options,
            retries=retries,
            calibrate=calibrate,
        )
        return self._calls.add(prompt, constraint, options)

    def abort(self, request_id: int) -> bool:
        """End a request; the next `step` reports it. Returns `False` if it had already ended."""
        return self._calls.abort(request_id)

    def step(self) -> list[Result]:
        """Run one forward pass, and return the requests of `add_request` that have ended."""
        return self._calls.step()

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
        [found] = self._drive(self._calls.generate(prompt, constraint, n, options))
        return found  # type: ignore[no-any-return]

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
        [found] = self._drive(self._calls.generate_many(prompts, constraint, n, options))
        return found  # type: ignore[no-any-return]

    def stream(
        self, prompt: Prompt, constraint: Any = None, **options: Any
    ) -> Iterator[Delta | Result]:
        """A `Delta` whenever there is more text, and last what `generate` gives.

        The deltas add up to the result's text. To stop early, close the iterator.
        """
        return self._drive(self._calls.stream(prompt, constraint, options))

    def close(self) -> None:
        """Abort every request, stop every thread, and free the cache. It may be repeated."""
        self._calls.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _drive(self, call: Call) -> Generator[Any, None, None]:
        with closing(call):
            for item in call:
                if item is None:
                    self._calls.advance()
                else:
                    yield item


class EngineProcess(Engine):
    """An `Engine` whose model runs in a child process. It takes the same arguments.

    If the child dies, the call under way and every later one raise `StructuredOutputError`. If the
    parent dies, the child exits.
    """

    def __init__(
        self, model: Any = DEFAULT_MODEL, *, start_method: str = "spawn", **options: Any
    ) -> None:
        child = Child(model, settings := Settings(**options), start_method)
        self.pid = child.pid
        self._calls, self._origin = Calls(child), origin_of(model, settings)
        self._window = _BATCHES_AT_HAND * settings.max_batch_size


# The rest is for the library's own jobs.


def origin_of_engine(engine: Engine) -> Origin:
    return engine._origin


def results_of(
    engine: Engine,
    requests: Iterable[tuple[Tag, Callable[[], dict[str, Any]]]],
    is_raw: bool = False,
) -> Generator[tuple[Tag, Result], None, None]:
    """As `Calls.each` gives them."""
    return engine._drive(engine._calls.each(requests, engine._window, is_raw))
