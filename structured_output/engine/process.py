"""The engine in a child process."""

import multiprocessing
import pickle
import signal
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, Self

from ..constraint import Constraint, without_types
from ..errors import StructuredOutputError, UsageError, summarise
from .calls import Calls
from .core import Engine
from .inputs import Options
from .model import DEFAULT_MODEL, Prompt
from .result import Progress

_EXIT_SECONDS = 10


class EngineProcess(Calls):
    """An `Engine` in a child process, with the same arguments and calls.

    If the child dies, the call under way and every later one raise `StructuredOutputError`. If the
    parent dies, the child exits. They talk over a pipe, since a queue would need semaphores.
    """

    def __init__(
        self, model: Any = DEFAULT_MODEL, *, start_method: str = "spawn", **options: Any
    ) -> None:
        super().__init__()
        if start_method not in ("spawn", "forkserver"):
            raise UsageError(f"start_method is 'spawn' or 'forkserver', not {start_method!r}")
        context: Any = multiprocessing.get_context(start_method)
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self._ended: str | None = None
        self._busy = False
        with theirs:
            self._process.start()
        self.pid: int = self._process.pid
        try:
            self._call("__init__", model, **options)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """End the child and wait for it. It may be called again."""
        with self._turn():
            if not self._ended:
                self._end(_EXIT_SECONDS)
                self._ended, self._busy = "the engine is closed", False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _is_busy(self) -> bool:
        return self._busy

    def _add(self, prompt: Prompt, constraint: Constraint | None, options: Options) -> int:
        bare = without_types(constraint) if isinstance(constraint, Constraint) else constraint
        return int(self._call("_add", prompt, bare, options))

    def _abort(self, request_id: int) -> bool:
        return bool(self._call("_abort", request_id))

    def _advance(self) -> None:
        self._call("_advance")

    def _progress(self, request_id: int) -> Progress:
        return Progress(*self._call("_progress", request_id))

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        if self._ended:
            raise StructuredOutputError(self._ended)
        try:
            message = pickle.dumps((method, arguments, options))
        except Exception as error:
            raise UsageError(f"cannot send that to the engine: {summarise(error)}") from error
        try:
            self._connection.send_bytes(message)
            if self._connection not in wait([self._connection, self._process.sentinel]):
                raise EOFError
            value, failure, results, self._busy = self._connection.recv()
        except (EOFError, OSError):
            self._ended = f"the engine's process died with exit code {self._end(1)}"
            raise StructuredOutputError(self._ended) from None
        except BaseException:
            # The reply may still come, and would be taken for that of the next call.
            self._end(0)
            self._ended = "the engine was stopped when a call to it was interrupted"
            raise
        self._results |= results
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
    engine = None
    with connection, suppress(EOFError, OSError):
        while True:
            message, value, failure = connection.recv_bytes(), None, None
            try:
                method, arguments, options = pickle.loads(message)
                if engine is None:
                    engine = Engine(*arguments, **options)
                else:
                    value = getattr(engine, method)(*arguments, **options)
            except (StructuredOutputError, TypeError) as error:
                failure = error
            results = engine._take_results() if engine else {}
            is_busy = bool(engine and engine._is_busy())
            connection.send((value, failure, results, is_busy))
    if engine:
        engine.close()
