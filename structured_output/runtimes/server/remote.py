"""A `Runtime` whose requests run on a server, from one thread with an event loop of its own."""

import asyncio
import itertools
import queue
import threading
import weakref
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ...answers.checking import check_for
from ...answers.replies import CALL_FORMAT
from ...answers.result import Result
from ...answers.runtime import Piece
from ...answers.task import Task
from ...constraint import Constraint
from ...constraint.bodies.writing import is_wrapped
from ...errors import StructuredOutputError, UsageError, summarise
from ...formats.tool_calls import Format
from . import bodies
from .address import Server
from .connection import Connection
from .reply import Reply
from .scores import Scorer

#: Nobody can submit a request while `poll` waits, so it does not wait for long.
_LONGEST_WAIT = 0.005


class Remote:
    fixes_the_format = True

    def __init__(self, server: Server, concurrency: int) -> None:
        self._connection = Connection(server)
        self._loop = asyncio.new_event_loop()
        thread = threading.Thread(
            target=self._loop.run_forever, name="structured-output", daemon=True
        )
        thread.start()
        self._finalizer = weakref.finalize(self, _shut_down, self._loop, thread, self._connection)
        self._ids, self._room = itertools.count(), asyncio.Semaphore(concurrency)
        self._running: dict[int, tuple[Future[None], Reply]] = {}
        self._events = queue.SimpleQueue[Piece | Result]()
        self._aborted: list[Result] = []
        self._has_plugin: bool | None = None
        self._probing = asyncio.Lock()
        try:
            asyncio.run_coroutine_threadsafe(self._connection.open(), self._loop).result()
        except BaseException:
            self.close()
            raise

    @property
    def model(self) -> str:
        return self._connection.model

    def own_format(self, template_options: Mapping[str, Any] | None) -> Format:
        return CALL_FORMAT

    def submit(self, task: Task) -> int:
        if (words := task.options.bad_words) is not None and not isinstance(words, str):
            task = replace(task, options=replace(task.options, bad_words=tuple(words)))
        bodies.check(task, self._connection.kind)
        request_id, reply = next(self._ids), self._reply_for(task)
        future = asyncio.run_coroutine_threadsafe(self._run(request_id, task, reply), self._loop)
        self._running[request_id] = future, reply
        return request_id

    def poll(self, timeout: float) -> list[Piece | Result]:
        events: list[Piece | Result] = []
        with suppress(queue.Empty):
            if self._running and not self._aborted:
                events.append(self._events.get(timeout=min(timeout, _LONGEST_WAIT)))
            while True:
                events.append(self._events.get_nowait())
        events = [event for event in events if event.request_id in self._running]
        for event in events:
            if isinstance(event, Result):
                del self._running[event.request_id]
        aborted, self._aborted = self._aborted, []
        return [*events, *aborted]

    def abort(self, request_id: int) -> bool:
        """It closes the request's connection, which tells the server to stop."""
        if request_id not in self._running:
            return False
        future, reply = self._running.pop(request_id)
        future.cancel()
        self._aborted.append(reply.cut_short(request_id, "abort", None))
        return True

    def close(self) -> None:
        self._finalizer()

    def _reply_for(self, task: Task) -> Reply:
        kind, spec = self._connection.kind, task.constraint.spec if task.constraint else None
        forced = bodies.forced_as_a_document(spec, kind)
        return Reply(
            task, is_wrapped(spec, bodies.dialect_for(task, kind)), forced and forced["name"]
        )

    async def _run(self, request_id: int, task: Task, reply: Reply) -> None:
        try:
            async with self._room:
                result = await self._answer(request_id, task, reply)
        except StructuredOutputError as error:
            result = reply.cut_short(request_id, "error", error.with_traceback(None))
        except Exception as error:  # The server's data is not as its API says.
            cause = summarise(self._connection.redacted(repr(error)))
            result = reply.cut_short(
                request_id, "error", StructuredOutputError(f"cannot read the reply: {cause}")
            )
        if result.error:  # It may quote the reply.
            result.error.args = (self._connection.redacted(str(result.error)),)
        self._events.put(result)

    async def _answer(self, request_id: int, task: Task, reply: Reply) -> Result:
        if task.constraint:
            check_for(task.constraint)  # What cannot be checked is not sent.
        has_plugin = bodies.needs_the_plugin(task) and await self._finds_the_plugin()
        body = bodies.body_of(task, self._connection, has_plugin)
        if task.streams:
            async with aclosing(self._connection.stream(body)) as chunks:
                async for chunk in chunks:
                    reply.add(chunk)
                    self._events.put(Piece(request_id, reply.progress()))
        else:
            reply.add(await self._connection.post(body))
        result = reply.result(request_id)
        if task.options.logprobs and result.finish_reason == "stop":
            ask = partial(self._follow_up, task, reply)
            result = replace(
                await Scorer(ask, task.constraint).scored(result, reply), usage=reply.usage
            )
        return result

    async def _follow_up(self, task: Task, first: Reply, constraint: Constraint) -> Reply:
        options = replace(task.options, budget=False, temperature=0, describe=False)
        task = replace(
            task, prompt=bodies.messages_of(task), constraint=constraint, options=options
        )
        reply = self._reply_for(task)
        reply.add(await self._connection.post(bodies.body_of(task, self._connection, False)))
        first.usage += reply.usage
        return reply

    async def _finds_the_plugin(self) -> bool:
        async with self._probing:
            if self._has_plugin is None and self._connection.kind in ("vllm", "sglang"):
                try:
                    await self._connection.post(
                        bodies.body_of(bodies.PLUGIN_PROBE, self._connection, True)
                    )
                    self._has_plugin = False
                except UsageError as refusal:
                    self._has_plugin = "is too small" in str(refusal)
        return bool(self._has_plugin)


def _shut_down(
    loop: asyncio.AbstractEventLoop, thread: threading.Thread, connection: Connection
) -> None:
    async def end() -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await connection.close()
        await loop.shutdown_default_executor()
        loop.stop()

    asyncio.run_coroutine_threadsafe(end(), loop)
    # The last reference may have been dropped by a request on that very thread.
    if thread is not threading.current_thread():
        thread.join()
        loop.close()
