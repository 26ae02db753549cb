"""Follow a model's own thinking, for a request that has not said how it thinks."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..chat.study import Study, study_of
from ..constraint import Constraint
from ..constraint.specs import Tools
from ..decoding.reasoning import Reasoning
from ..errors import TokenizerError
from .task import Task

#: Enough tokens for the longest marker, in single bytes.
_LAST_TOKENS = 256


def reasoning_for(task: Task, prompt: list[int], tokenizer: Any) -> Reasoning | None:
    """The model's own where the prompt has opened it, and before tools, where it is optional."""
    given, study = task.options.reasoning, None
    with suppress(TokenizerError):  # A prompt of token ids needs no template.
        study = study_of(tokenizer, task.options.template_options)
    if study is None or (own := study.reasoning) is None:
        return given
    if calls_tools(task.constraint):
        return given or own
    if given is None:
        last = tokenizer.decode(prompt[-_LAST_TOKENS:], clean_up_tokenization_spaces=False)
        given = own if last.rstrip().endswith(str(own.start).strip()) else None
    return _up_to_the_answer(given, study) if task.constraint and given else given


def calls_tools(constraint: Constraint | None) -> bool:
    return isinstance(constraint, Constraint) and isinstance(constraint.spec, Tools)


def _up_to_the_answer(reasoning: Reasoning, study: Study) -> Reasoning:
    """A constraint other than tools knows nothing of the marks that a model has before its text."""
    if not (study.answer_start and study.reasoning and reasoning.end == study.reasoning.end):
        return reasoning
    return replace(reasoning, end=reasoning.end + study.answer_start, optional=False)
