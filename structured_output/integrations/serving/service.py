"""A server's manager: it admits requests, and counts what becomes of them."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from ...config import ManagerConfig
from ...constraint import Constraint
from ...decoding.reasoning import MAX_OTHER_ENDS, ServerReasoning
from ...errors import ConstraintError, TokenizerError
from ...grammar import Grammar
from ...manager import StructuredOutputManager
from . import is_on, switch
from .metrics import Meter
from .strictness import loosened

_log = logging.getLogger(__name__)
#: From its source, a request's constraint and its keyword arguments for `grammar_init`.
Reader = Callable[[Any], tuple[Constraint, dict[str, Any]]]


class Service:
    """It loads the vocabulary at once, so that no client waits for that."""

    def __init__(self, config: ManagerConfig, engine: int, budgets_variable: str) -> None:
        self.manager = StructuredOutputManager(config)
        self._has_budgets = is_on(budgets_variable)
        # A tokenizer that cannot be constrained fails only the requests that have a constraint.
        with suppress(TokenizerError):
            self.manager.grammar_init(Constraint.json_object(), stop_token_ids=[0]).result()
        self.meter = Meter(self.manager, engine)

    def budget(self, extras: Mapping[str, Any] | None, max_tokens: int) -> int | None:
        """`max_tokens` if the server, or the request's `token_budget` field, makes it a budget."""
        wanted = (extras or {}).get("token_budget", self._has_budgets)
        return max(max_tokens, 1) if switch("token_budget", wanted) else None

    def admit(
        self,
        source: Any,
        read: Reader,
        ready: Callable[[Grammar], None],
        refuse: Callable[[Exception], None],
    ) -> None:
        """Call one of the two, now or from a compile's thread. No error reaches the caller."""
        began, others = time.perf_counter(), loosened(source)
        self.meter.count("requests")

        def attempt(text: Any, cause: Exception | None) -> None:
            try:
                constraint, options = read(text)
                future = self.manager.grammar_init(constraint, **options)
            except Exception as error:
                fail(error)
            else:
                future.add_done_callback(partial(settle, cause))

        def settle(cause: Exception | None, future: Future[Grammar]) -> None:
            if isinstance(error := future.exception(), Exception):
                return fail(error)
            if cause:
                self.meter.count("open_tools")
                _log.debug("A tool that is not strict takes any arguments, since %s", cause)
            self.meter.time("admission", began)
            ready(future.result())

        def fail(error: Exception) -> None:
            other = next(others, None) if isinstance(error, ConstraintError) else None
            return refuse(error) if other is None else attempt(other, error)

        attempt(source, None)

    def refusal(self, error: Exception) -> ConstraintError:
        """Count it. The message may quote a lone surrogate, which a server could not send on."""
        self.meter.count("refusals")
        return ConstraintError(str(error).encode(errors="backslashreplace").decode())

    def count_draft(self, legal_tokens: int) -> None:
        self.meter.count("drafts")
        self.meter.count("draft_tokens", legal_tokens)

    def count_ending(self, grammar: Grammar, has_failed: bool) -> None:
        """Call it once for each output. One that was cut off or aborted counts as neither kind."""
        if has_failed or grammar.error:
            self.meter.count("failures")
        elif grammar.is_finished:
            self.meter.count("completions")
            if grammar.budget_forced:
                self.meter.count("forced_endings")


def server_reasoning(
    ends: Iterable[str], openers: Iterable[str], max_tokens: int | None = None
) -> ServerReasoning:
    """From a parser's markers. One that holds another can never come first, and is left out."""
    ends = list(dict.fromkeys(ends))
    markers = list(dict.fromkeys([*ends, *openers]))
    kept = [m for m in markers if not any(other in m for other in ends if other != m)]
    first, *others = kept[: (1 + MAX_OTHER_ENDS) // 2]  # Each may need two spellings.
    return ServerReasoning(
        first,
        start=None,
        max_tokens=max_tokens,
        other_ends=tuple(marker for marker in others if marker in ends),
        openers=tuple(marker for marker in others if marker not in ends),
    )
