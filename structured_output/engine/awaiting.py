"""An engine for asyncio."""

import asyncio
import atexit
import queue
import threading
import weakref
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, suppress
from typing import Any, NamedTuple, Self, overload

from ..answers.result import Delta, Result
from ..answers.task import Options, Prompt
from ..errors import UsageError
from ..runtimes.loading import DEFAULT_MODEL, Settings, load
from .calls import Call, Calls

_Send = Callable[[Any], None]


class _End(NamedTuple):
    error: BaseException | None = None


class AsyncEngine:
    """`Engine`'s arguments and calls, awaited. Tasks share one batch, and may be cancelled.

    One thread loads the model and runs it, so nothing here holds up the event loop. Validators run
    on that thread too.
    """

    def __init__(self, model: Any = DEFAULT_MODEL, **options: Any) -> None:
        self._driver = _Driver(model, Settings(**options))
        weakref.finalize(self, self._driver.stop)

    @property
    def has_unfinished_requests(self) -> bool:
        calls = self._driver.calls
        return calls is not None and calls.has_unclaimed

    async def add_request(self, prompt: Prompt, constraint: Any = None, **options: Any) -> int:
        return int(await self._do(lambda calls: calls.add(prompt, constraint, Options(**options))))

    async def abort(self, request_id: int) -> bool:
        return bool(await self._do(lambda calls: calls.abort(request_id)))

    async def step(self) -> list[Result]:
        if self._driver.is_stopped and (calls := self._driver.calls):
            await self.close()
            return calls.step()  # The requests that were aborted.
        return list(await self._do(Calls.step))

    @overload
    async def generate(
        self, prompt: Prompt, constraint: Any = None, *, n: None = None, **options: Any
    ) -> Result: ...

    @overload
    async def generate(
        self, prompt: Prompt, constraint: Any = None, *, n: int, **options: Any
    ) -> list[Result]: ...

    async def generate(
        self, prompt: Prompt, constraint: Any = None, *, n: int | None = None, **options: Any
    ) -> Any:
        return await self._only(lambda calls: calls.generate(prompt, constraint, n, options))

    async def generate_many(
        self,
        prompts: Iterable[Prompt],
        constraint: Any = None,
        *,
        n: int | None = None,
        **options: Any,
    ) -> list[Any]:
        return list(
            await self._only(lambda calls: calls.generate_many(prompts, constraint, n, options))
        )

    def stream(
        self, prompt: Prompt, constraint: Any = None, **options: Any
    ) -> AsyncGenerator[Delta | Result, None]:
        return self._items(lambda calls: calls.stream(prompt, constraint, options))

    async def close(self) -> None:
        """Abort every request, and end the thread. It may be repeated."""
        self._driver.stop()
        await asyncio.to_thread(self._driver.join)

    async def __aenter__(self) -> Self:
        """Waits until the model has loaded."""
        try:
            await self._do(lambda _: True)
        except BaseException:
            self._driver.stop()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _do(self, action: Callable[[Calls], Any]) -> Any:
        def call(calls: Calls) -> Call:
            yield action(calls)

        return await self._only(call)

    async def _only(self, start: Callable[[Calls], Call]) -> Any:
        async with aclosing(self._items(start)) as items:
            return await anext(items)

    async def _items(self, start: Callable[[Calls], Call]) -> AsyncGenerator[Any, None]:
        loop, items = asyncio.get_running_loop(), asyncio.Queue[Any]()

        def send(item: Any) -> None:
            with suppress(RuntimeError):  # The event loop has been closed.
                loop.call_soon_threadsafe(items.put_nowait, item)

        self._driver.begin(send, start)
        try:
            while not isinstance(item := await items.get(), _End):
                yield item
        finally:
            self._driver.cancel(send)
        if item.error:
            raise item.error


class _Driver:
    """The thread. It takes every call as far as it can go, runs one step, and starts over."""

    def __init__(self, model: Any, settings: Settings) -> None:
        self.calls: Calls | None = None
        self._failure: BaseException | None = None
        self._active: dict[_Send, Call] = {}
        #: A call to begin, or with no function one to cancel. `None` ends the thread.
        self._orders = queue.SimpleQueue[tuple[_Send, Callable[[Calls], Call] | None] | None]()
        self._lock, self.is_stopped = threading.Lock(), False
        self._thread = threading.Thread(
            target=self._run, args=(model, settings), name="structured-output", daemon=True
        )
        atexit.register(self.join)
        self._thread.start()

    def begin(self, send: _Send, start: Callable[[Calls], Call]) -> None:
        with self._lock:
            if self.is_stopped:
                raise UsageError("the engine is closed")
            self._orders.put((send, start))

    def cancel(self, send: _Send) -> None:
        self._orders.put((send, None))

    def stop(self) -> None:
        with self._lock:
            self.is_stopped = True
            self._orders.put(None)

    def join(self) -> None:
        self.stop()
        self._thread.join()

    def _run(self, model: Any, settings: Settings) -> None:
        try:
            self.calls = Calls(load(model, settings))
        except Exception as error:
            self._failure = error
        while self._take_orders():
            self._resume_all()
            if self.calls and self._active:
                try:
                    self.calls.advance()
                except Exception as error:
                    self._fail_all(error)
        if self.calls:
            self.calls.close()
        self._resume_all()
        self._fail_all(UsageError("the engine is closed"))
        atexit.unregister(self.join)

    def _take_orders(self) -> bool:
        """Wait for one if there is nothing else to do. `False` if the thread is to end."""
        wait = not self._active
        while wait or not self._orders.empty():
            if (order := self._orders.get()) is None:
                return False
            (send, start), wait = order, False
            if start and self.calls:
                self._active[send] = start(self.calls)
            elif start:
                send(_End(self._failure))
            elif call := self._active.pop(send, None):
                call.close()
        return True

    def _resume_all(self) -> None:
        for send, call in list(self._active.items()):
            try:
                for item in call:
                    if item is None:
                        break
                    send(item)
                else:
                    del self._active[send]
                    send(_End())
            except Exception as error:
                del self._active[send]
                send(_End(error))

    def _fail_all(self, error: Exception) -> None:
        while self._active:
            send, call = self._active.popitem()
            call.close()
            send(_End(error))
