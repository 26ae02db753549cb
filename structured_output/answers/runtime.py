"""What an engine needs of the thing that finishes its tasks."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from ..formats.tool_calls import Format
from .result import Progress, Result
from .task import Task


class Piece(NamedTuple):
    """For a task that `streams`: its output so far."""

    request_id: int
    progress: Progress


class Runtime(Protocol):
    """One thread calls it at a time. Its results lack `parsed`, which the engine adds."""

    #: It reads the model's calls itself, so a constraint's format must be its `own_format`.
    fixes_the_format: bool

    def own_format(self, template_options: Mapping[str, Any] | None) -> Format | None:
        """Of its model's calls, if there is one. Raises `TokenizerError` if it cannot be learnt."""

    def submit(self, task: Task) -> int:
        """Give the request's id. Raises `StructuredOutputError` for a bad task."""

    def poll(self, timeout: float) -> list[Piece | Result]:
        """Do one step of work. If there is none to do yet, wait for up to `timeout` seconds."""

    def abort(self, request_id: int) -> bool:
        """The next `poll` gives its result. `False` if it had already ended."""

    def close(self) -> None:
        """Free all that it holds. It may be called again."""
