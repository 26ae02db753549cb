"""All the tasks that one answer takes: a first try, its calibration, and any retries.

An inquiry is a generator, so it does no I/O. It yields each task, is sent that task's result, and
returns the answer. It runs the user's validators.
"""

import re
from collections.abc import Generator
from dataclasses import replace
from hashlib import sha256
from typing import Any

from .._util.sized_cache import SizedCache
from ..constraint import Constraint, key_of
from ..constraint.specs import Choice, Schema
from ..errors import AnswerError, UsageError
from .calibration import Correction, scores_in
from .messages import IS_DATA, Data, Parts, is_chat, read_messages
from .result import Result, Usage, with_instance
from .task import Prompt, Task

Inquiry = Generator[Task, Result, Result]
#: The corrections for empty inputs, by all that they depend on.
Corrections = SizedCache[bytes, Correction]

_NO_INPUT = "N/A"
#: The keywords by which a schema can list options.
_LISTS = re.compile("enum|const")


def first_try(task: Task) -> Task:
    """Raises `UsageError` for options that cannot be followed."""
    options, is_text = task.options, isinstance(task.prompt, str | Parts) or is_chat(task.prompt)
    for name in ("retries", "calibrate"):
        if getattr(options, name) and task.streams:
            raise UsageError(f"a stream cannot take its text back, so it takes no {name}")
        if getattr(options, name) and not is_text:
            raise UsageError(f"{name} needs the prompt as text or messages, and not as token ids")
    if not options.calibrate:
        return task
    spec = task.constraint.spec if isinstance(task.constraint, Constraint) else None
    if not (isinstance(spec, Choice) or (isinstance(spec, Schema) and _LISTS.search(repr(spec)))):
        raise UsageError("calibrate needs a choice, or a schema with enum fields")
    return replace(task, options=replace(options, logprobs=True))


def inquire(task: Task, corrections: Corrections) -> Inquiry:
    """For a task from `first_try`."""
    usage, failed, options = Usage(), None, task.options
    correction = options.calibrate if isinstance(options.calibrate, Correction) else None
    empty = replace(task, prompt=_without_input(task.prompt)) if options.calibrate is True else None
    for tries_left in range(options.retries, -1, -1):
        result = yield task
        if failed and isinstance(result.error, UsageError):  # The longer prompt may not fit.
            return failed
        usage += result.usage
        if empty and not correction and scores_in(result):
            asked = ascii((empty.prompt, task.constraint and key_of(task.constraint), options))
            key = sha256(asked.encode()).digest()
            if (correction := corrections.get(key)) is None:
                other = yield empty
                usage += other.usage
                if other.finish_reason in ("error", "abort") and not isinstance(
                    other.error, AnswerError
                ):
                    return replace(other, usage=usage)
                corrections.put(key, correction := Correction.of([other]))
        if correction and task.constraint:
            result = correction.applied_to(result, task.constraint)
        result = with_instance(replace(result, usage=usage), task.constraint)
        if not isinstance(result.error, AnswerError):
            break
        result.error.result = failed = result
        if tries_left:
            task = replace(task, prompt=_with_feedback(task.prompt, result))
    return result


def as_messages(prompt: Any) -> list[dict[str, Any]]:
    if isinstance(prompt, str | Parts):
        return [{"role": "user", "content": prompt if isinstance(prompt, str) else prompt.join()}]
    return read_messages(prompt)


def _without_input(prompt: Prompt) -> Prompt:
    """A template loses its cells, and any other prompt the user's last message."""
    if isinstance(prompt, Parts):
        return Parts(tuple(Data(_NO_INPUT) if isinstance(p, Data) else p for p in prompt.parts))
    messages = as_messages(prompt)
    for message in [each for each in messages if each["role"] == "user"][-1:]:
        message["content"] = _NO_INPUT
    return messages


def _with_feedback(prompt: Prompt, result: Result) -> Prompt:
    """The chat so far, the answer, and what was wrong with it. An empty answer is left out."""
    if not result.text.strip():
        return prompt
    complaint = f"That was not accepted, since {result.error}. Answer again, and correct that."
    if not result.tool_calls:
        answer = {"role": "assistant", "content": result.text, IS_DATA: True}
        return [*as_messages(prompt), answer, {"role": "user", "content": complaint}]
    messages = as_messages(prompt)
    labels = [f"r{len(messages):04}{index:04}" for index in range(len(result.tool_calls))]
    calls = [{"id": i, "function": vars(c)} for i, c in zip(labels, result.tool_calls, strict=True)]
    replies = ({"role": "tool", "tool_call_id": label, "content": complaint} for label in labels)
    return [*messages, {"role": "assistant", "content": "", "tool_calls": calls}, *replies]
