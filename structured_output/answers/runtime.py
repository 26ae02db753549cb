"""What an engine needs of the thing that finishes its tasks."""

from typing import NamedTuple, Protocol

from .result import Progress, Result
from .task import Task


class Piece(NamedTuple):
    """For a task that `streams`: its output so far."""

    request_id: int
    progress: Progress


class Runtime(Protocol):
    """One thread calls it at a time. Its results lack `parsed`, which the engine adds."""

    def submit(self, task: Task) -> int:
        """Give the request's id. Raises `StructuredOutputError` for a bad task."""

    def poll(self, timeout: float) -> list[Piece | Result]:
        """Do one step of work. If there is none to do yet, wait for up to `timeout` seconds."""

    def abort(self, request_id: int) -> bool:
        """The next `poll` gives its result. `False` if it had already ended."""

    def close(self) -> None:
        """Free all that it holds. It may be called again."""
