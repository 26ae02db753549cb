"""A loop in a child process."""

import multiprocessing
import pickle
import signal
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from typing import Any

from ..answers.result import Result
from ..answers.runtime import Piece
from ..answers.task import Task
from ..constraint import Constraint, without_types
from ..errors import StructuredOutputError, UsageError, summarise
from ..formats.tool_calls import Format
from .loading import Settings, load
from .server import Server

_EXIT_SECONDS = 10


class Child:
    """A `Runtime`. The two processes talk over a pipe, since a queue would need semaphores."""

    def __init__(self, model: Any, settings: Settings, start_method: str) -> None:
        if start_method not in ("spawn", "forkserver"):
            raise UsageError(f"start_method is 'spawn' or 'forkserver', not {start_method!r}")
        context: Any = multiprocessing.get_context(start_method)
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self._ended: str | None = None
        self.fixes_the_format = isinstance(model, Server)
        with theirs:
            self._process.start()
        self.pid: int = self._process.pid
        try:
            self._call("load", model, settings)
        except BaseException:
            self.close()
            raise

    def own_format(self, template_options: Mapping[str, Any] | None) -> Format | None:
        found: Format | None = self._call("own_format", template_options)
        return found

    def submit(self, task: Task) -> int:
        if isinstance(task.constraint, Constraint):
            task = replace(task, constraint=without_types(task.constraint))
        return int(self._call("submit", task))

    def poll(self, timeout: float) -> list[Piece | Result]:
        return list(self._call("poll", timeout))

    def abort(self, request_id: int) -> bool:
        return bool(self._call("abort", request_id))

    def close(self) -> None:
        if not self._ended:
            self._end(_EXIT_SECONDS)
            self._ended = "the engine is closed"

    def _call(self, method: str, *arguments: Any) -> Any:
        if self._ended:
            raise StructuredOutputError(self._ended)
        try:
            message = pickle.dumps((method, arguments))
        except Exception as error:
            raise UsageError(f"cannot send that to the engine: {summarise(error)}") from error
        try:
            self._connection.send_bytes(message)
            if self._connection not in wait([self._connection, self._process.sentinel]):
                raise EOFError
            value, failure = self._connection.recv()
        except (EOFError, OSError):
            self._ended = f"the engine's process died with exit code {self._end(1)}"
            raise StructuredOutputError(self._ended) from None
        except BaseException:
            # The reply may still come, and would be taken for that of the next call.
            self._end(0)
            self._ended = "the engine was stopped when a call to it was interrupted"
            raise
        if failure:
            raise failure
        return value

    def _end(self, patience: float) -> int:
        self._connection.close()
        self._process.join(patience)
        if self._process.is_alive():
            self._process.kill()
            self._process.join()
        code: int = self._process.exitcode
        self._process.close()
        return code


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    loop = None
    with connection, suppress(EOFError, OSError):
        while True:
            message, value, failure = connection.recv_bytes(), None, None
            try:
                method, arguments = pickle.loads(message)
                if loop is None:
                    loop = load(*arguments)
                else:
                    value = getattr(loop, method)(*arguments)
            except (StructuredOutputError, TypeError) as error:
                failure = error
            connection.send((value, failure))
    if loop:
        loop.close()
