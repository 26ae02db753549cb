"""What a batch writes for each row."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from ...answers.result import Result

_IF_ANY = (
    *("budget_forced", "budget_overrides", "undecided_masks", "quotes"),
    *("logprobs", "confidence", "probabilities", "field_probabilities"),
)


#: The finish reason of a row that has nothing to ask about.
EMPTY = "empty"
_OWN_NAMES = {
    *("line", "finish_reason", "text", "value", "error", "usage", "reasoning", "tool_calls"),
    *("digest", "settings", "response", *_IF_ANY),
}


def kept_cells(fields: dict[str, Any], keep: Iterable[str]) -> dict[str, Any]:
    """By their names in a record, which has some names of its own."""
    return {f"input_{n}" if n in _OWN_NAMES else n: fields.get(n) for n in keep}


def record_of(result: Result) -> dict[str, Any]:
    record: dict[str, Any] = {"finish_reason": result.finish_reason, "text": result.text}
    record |= {name: value for name in _IF_ANY if (value := getattr(result, name))}
    record["usage"] = dict(vars(result.usage))
    record |= {} if result.reasoning is None else {"reasoning": result.reasoning}
    record |= {"tool_calls": list(map(asdict, result.tool_calls))} if result.tool_calls else {}
    return record | ({"error": str(result.error)} if result.error else {"value": _value_of(result)})


def _value_of(result: Result) -> Any:
    """Under a Python type, as its validators and its defaults have left it."""
    if result.finish_reason != "stop" or result.tool_calls or result.parsed is result.value:
        return result.value
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(result.parsed, inf_nan_mode="null", fallback=str)


def for_openai(record: dict[str, Any]) -> dict[str, Any]:
    """With the `response` and the `error` that a reader of OpenAI's batch output looks for."""
    if "error" in record:
        return record | {"response": None, "error": {"code": "failed", "message": record["error"]}}
    message = {"role": "assistant", "content": record["text"]}
    reason = record["finish_reason"]
    if "tool_calls" in record:
        calls = [
            {
                "id": f"call_{record['line']}_{index}",
                "type": "function",
                "function": call | {"arguments": json.dumps(call["arguments"], ensure_ascii=False)},
            }
            for index, call in enumerate(record["tool_calls"])
        ]
        message |= {"content": record["value"].strip() or None, "tool_calls": calls}
        reason = "tool_calls"
    choice = {"index": 0, "message": message, "finish_reason": reason}
    body: dict[str, Any] = {"object": "chat.completion", "choices": [choice]}
    read, written = record["usage"]["prompt_tokens"], record["usage"]["output_tokens"]
    body["usage"] = {
        "prompt_tokens": read,
        "completion_tokens": written,
        "total_tokens": read + written,
    }
    return record | {"response": {"status_code": 200, "body": body}, "error": None}
