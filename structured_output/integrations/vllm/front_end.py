"""What the plugin does in the process that serves clients: metrics, tools and replies."""

import asyncio
import weakref
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from vllm.logger import init_logger

from ...errors import StructuredOutputError, summarise
from ..serving.hooks import made_for
from ..serving.metrics import REPORT_SECONDS, export
from . import BUDGET_FORCED, REPORT_METHOD, SWITCH, TESTED
from .settings import is_ours

_logger = init_logger("vllm.structured_output")
#: For each `AsyncLLM` of this process, the task that fetches its engines' metrics.
_pollers: weakref.WeakKeyDictionary[Any, asyncio.Task[None]] = weakref.WeakKeyDictionary()


def is_serving() -> bool:
    return bool(_pollers)


def starting_up(get_supported_tasks: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wrap the first method of `AsyncLLM` that runs on the event loop, before any request."""

    @wraps(get_supported_tasks)
    async def start(self: Any) -> Any:
        if self not in _pollers:
            with made_for("vLLM", TESTED, f"unset {SWITCH}"):
                _hook_routes()
                config = self.vllm_config
                if is_ours(config.model_config, config.structured_outputs_config, self.tokenizer):
                    _hook_tools()
            _pollers[self] = asyncio.create_task(_poll(weakref.ref(self)))
            try:
                await _fetch_reports(self)
            except Exception as error:
                raise StructuredOutputError(
                    f"an engine process runs without the plugin ({summarise(error)}); install "
                    f"structured-output on every node, and set {SWITCH}=1 there"
                ) from error
        return await get_supported_tasks(self)

    return start


async def _fetch_reports(engine: Any) -> None:
    for report in await engine.engine_core.call_utility_all_async(REPORT_METHOD):
        if report:
            export(report)


async def _poll(reference: Callable[[], Any]) -> None:
    while True:
        await asyncio.sleep(REPORT_SECONDS)
        if (engine := reference()) is None or engine.errored:
            return
        try:
            await _fetch_reports(engine)
        except Exception as error:  # An engine may be paused, or on its way out.
            _logger.debug("The metrics of structured-output are late: %s", error)
        del engine


@cache
def _hook_routes() -> None:
    from vllm.entrypoints.anthropic import serving

    to_anthropic = serving._to_anthropic_stop_reason

    def stop_reason_for_anthropic(
        finish_reason: Any, stop_reason: Any, *rest: Any, **more: Any
    ) -> Any:
        """That route would report any text in `stop_reason` as a stop sequence of the client's."""
        stop_reason = None if stop_reason == BUDGET_FORCED else stop_reason
        return to_anthropic(finish_reason, stop_reason, *rest, **more)

    serving._to_anthropic_stop_reason = stop_reason_for_anthropic


@cache
def _hook_tools() -> None:
    from vllm.renderers.online_renderer import OnlineRenderer

    from .tools import constraining

    initialise = OnlineRenderer.__init__

    @wraps(initialise)
    def with_every_call_constrained(self: Any, *arguments: Any, **options: Any) -> None:
        initialise(self, *arguments, **options)
        if self.parser is not None:
            self.parser = constraining(
                self.parser,
                options.get("tool_parser") or "",
                self.renderer.tokenizer,
                self.model_config,
                self.chat_template,
                self.default_chat_template_kwargs,
            )

    OnlineRenderer.__init__ = with_every_call_constrained
