"""A task as the body of a request. An option that the server cannot follow is refused."""

import json
from functools import lru_cache
from typing import Any

from ...answers.inquiry import as_messages
from ...answers.messages import IS_DATA, Parts, is_chat
from ...answers.prompts import fields_described
from ...answers.task import Options, Task
from ...constraint import Constraint, has_quotes, key_of, without_types
from ...constraint.bodies.writing import request_fields
from ...constraint.specs import Choice, Schema, Spec, Tool, Tools, document_of
from ...decoding.reasoning import Reasoning
from ...errors import ConstraintError, UsageError
from ...schema.outline import DERIVED
from .connection import Body, Connection

#: llama-server lists the likeliest tokens before its mask, so an option may be far down.
_ALTERNATIVES, _ALTERNATIVES_ON_LLAMA_CPP = 20, 400
#: A server with our plugin refuses this budget as too small. Any other writes two tokens.
PLUGIN_PROBE = Task(
    "Hi",
    Constraint.json_schema({"const": "Does it have the plugin, or not?"}),
    Options(max_tokens=2, budget=True),
)


def check(task: Task, kind: str | None) -> None:
    """Raises `StructuredOutputError`."""
    options, prompt = task.options, task.prompt
    if not (isinstance(prompt, str | Parts) or is_chat(prompt)):
        raise UsageError("a server takes a prompt as text or messages, and not as token ids")
    as_messages(prompt)
    if not isinstance(task.constraint, Constraint | None):
        raise ConstraintError(f"expected a Constraint, not {type(task.constraint).__name__}")
    words = options.bad_words
    if words and (
        kind != "vllm" or isinstance(words, str) or not all(isinstance(w, str) for w in words)
    ):
        raise UsageError("of servers, only vLLM takes bad_words, and only as a list of texts")
    if options.template_options and kind is None:
        raise UsageError("this server takes no template_options")
    if not isinstance(options.reasoning, Reasoning | None):
        raise UsageError(f"reasoning must be a Reasoning, not {type(options.reasoning).__name__}")
    if options.reasoning and options.reasoning.max_tokens is not None:
        raise UsageError("a server cannot follow the max_tokens of a reasoning; leave that out")
    if options.logprobs and task.streams:
        raise UsageError("a server's stream takes no logprobs")


def needs_the_plugin(task: Task) -> bool:
    """Whether its body depends on whether the server has our plugin."""
    if task.constraint is None:
        return False
    key = key_of(task.constraint)
    return (
        task.options.budget is True
        or has_quotes(task.constraint)
        or DERIVED in key
        or '"otherwise"' in key
    )


def dialect_for(task: Task, kind: str | None) -> str | None:
    """The options of a choice are told apart by their closing quotes, so scores need JSON."""
    is_scored = (
        task.options.logprobs and task.constraint and isinstance(task.constraint.spec, Choice)
    )
    return None if is_scored else kind


def forced_as_a_document(spec: Spec | None, server: str | None) -> Tool | None:
    """The tool whose arguments alone the server is asked for, if there is one.

    llama-server lets a model write any text before a required call, and a small one may never call.
    """
    if isinstance(spec, Tools) and spec.mode == "one" and server == "llama.cpp":
        return spec.tools[0]
    return None


def body_of(task: Task, connection: Connection, has_plugin: bool) -> Body:
    options, kind, constraint = task.options, connection.kind, task.constraint
    body: Body = {
        "messages": messages_of(task),
        "max_completion_tokens" if connection.is_openais else "max_tokens": int(options.max_tokens),
        "temperature": options.temperature,
    }
    optional = {
        # Servers have defaults of their own for it, which differ.
        "top_p": options.top_p if options.temperature else None,
        "seed": None if options.seed is None else int(options.seed),
        "bad_words": list(options.bad_words) if options.bad_words else None,
        "chat_template_kwargs": dict(options.template_options)
        if options.template_options
        else None,
    }
    body |= {name: value for name, value in optional.items() if value is not None}
    if options.logprobs:
        body["logprobs"] = True
        has_options = constraint and isinstance(constraint.spec, Choice | Schema)
        most = _ALTERNATIVES_ON_LLAMA_CPP if kind == "llama.cpp" else _ALTERNATIVES
        body["top_logprobs"] = most if has_options else 1
    if constraint is None:
        return body
    if options.budget is True and not has_plugin:
        raise UsageError("budget=True needs a server with this library's plugin")
    if kind == "vllm":
        body["vllm_xargs"] = {"token_budget": int(options.budget is not False)}
    elif kind == "sglang":
        # SGLang does not report a forced ending, which could then pass for the model's own.
        body["custom_params"] = {"token_budget": int(options.budget is True)}
    body |= _fields_of(without_types(constraint), dialect_for(task, kind), has_plugin)
    if forced_as_a_document(constraint.spec, kind):
        arguments = Schema(body["tools"][0]["function"]["parameters"])
        body |= {"tool_choice": "none"} | request_fields(arguments, kind, has_plugin)
    return body


@lru_cache(maxsize=32)
def _fields_of(constraint: Constraint, dialect: str | None, has_plugin: bool) -> Body:
    return request_fields(constraint.spec, dialect, has_plugin)


def messages_of(task: Task) -> list[dict[str, Any]]:
    messages = as_messages(task.prompt)
    unanswered: list[str] = []
    for number, message in enumerate(messages):
        message.pop(IS_DATA, None)
        for index, call in enumerate(message.get("tool_calls", ())):
            unanswered.append(call.setdefault("id", f"c{number:04}{index:04}"))
            call["function"]["arguments"] = json.dumps(
                call["function"]["arguments"], ensure_ascii=False
            )
        if message["role"] == "tool" and unanswered:
            label = message.setdefault("tool_call_id", unanswered[0])
            unanswered = [other for other in unanswered if other != label]
    document = document_of(task.constraint.spec) if task.constraint else None
    if task.options.describe and document and (fields := fields_described(document.schema)):
        if messages[0]["role"] != "system":
            return [{"role": "system", "content": fields}, *messages]
        messages[0]["content"] += f"\n\n{fields}"
    return messages
