"""The vLLM plugin. vLLM calls `register` in each of its processes."""

from ..serving import is_on

__all__: list[str] = []

TESTED = "0.35"
SWITCH, BUDGETS = "STRUCTURED_OUTPUT_VLLM", "STRUCTURED_OUTPUT_VLLM_BUDGETS"
#: The `stop_reason` of a choice whose ending the budget forced.
BUDGET_FORCED = "token_budget"
#: The method that the plugin adds to vLLM's engine core, for the front end to fetch metrics by.
REPORT_METHOD = "take_structured_output_report"
#: The `method` of a `speculative_config` that switches drafts on.
DRAFTS = "structured_output"


def register() -> None:
    if is_on(SWITCH):
        from .hooks import install

        is_on(BUDGETS)  # A bad value stops start-up here, before the model is loaded.
        install()
