"""Tell vLLM's worker what the engine core has compiled for a request, so that it can draft."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ...grammar import Grammar, options_of
from ...manager import StructuredOutputManager

#: The plan travels under this name in a request's `structured_outputs`, where no client can put it.
_FIELD = "_plan_for_drafts"


class Plan:
    """A worker in the core's own process forks its grammar. Any other compiles it again."""

    def __init__(self, grammar: Grammar) -> None:
        options = options_of(grammar)
        self._start: Grammar | None = grammar.fork()
        self._constraint, self.stop = options.constraint, options.stops.ids[0]
        self._options: dict[str, Any] = {
            "stop_token_ids": options.stops.ids,
            "reasoning": options.reasoning,
            "prompt_token_ids": options.prompt,
        }

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_start": None}

    def attach(self, sampling: Any) -> None:
        setattr(sampling.structured_outputs, _FIELD, self)

    def grammar(self, manager: Callable[[], StructuredOutputManager]) -> Future[Grammar]:
        """At the start of the output. Others may share it, so it must be forked."""
        if self._start is None:
            return manager().grammar_init(self._constraint, **self._options)
        ready: Future[Grammar] = Future()
        ready.set_result(self._start)
        return ready


def plan_of(sampling: Any) -> Plan | None:
    return getattr(sampling and sampling.structured_outputs, _FIELD, None)
