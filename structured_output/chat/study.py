"""All that is learnt of one template with one set of options, each part when it is first needed."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary, proxy

from .._util.sized_cache import SizedCache
from ..decoding.reasoning import Reasoning
from ..errors import ConstraintError, TokenizerError, UsageError
from ..formats.named import FALLBACK, FORMATS
from ..formats.tool_calls import Format
from .arguments import learn_notation
from .calls import learn_calls
from .check import FRESH_CALLS, Judge, check
from .probes import TEXT, Probes, Unlearnable
from .shown import Shown
from .template import Template
from .thinking import learn_thinking
from .turns import Turns

_MAX_OPTION_SETS, _MAX_KEY_CHARACTERS = 32, 16 << 20
_studies: WeakKeyDictionary[Any, SizedCache[str, tuple["Study | str", int]]] = WeakKeyDictionary()


class Study:
    def __init__(self, template: Template) -> None:
        """Raises `TokenizerError`."""
        self.template, self.probes = template, Probes(template)
        self.shown = Shown(self.probes)
        self.turns = Turns(self.probes, thinking := learn_thinking(self.probes))
        self.reasoning: Reasoning | None = None
        if thinking:
            with suppress(UsageError):  # What is too long for a marker is none.
                self.reasoning = Reasoning(
                    thinking.end, start=thinking.start, blank_line=True, optional=True
                )

    @cached_property
    def answer_start(self) -> str:
        """What the model writes before an answer in text, such as the name of a channel."""
        start, is_shown, _ = self.turns.output(content=TEXT).partition(TEXT)
        return start if is_shown and start.strip() else ""

    @property
    def calls(self) -> Format | None:
        """`None` if the template shows none. Raises `TokenizerError`."""
        if isinstance(self._calls, str):
            raise TokenizerError(
                f"the model's tool calls cannot be learnt from its chat template: {self._calls}; "
                "name a format instead"
            )
        return self._calls

    @cached_property
    def _calls(self) -> Format | str | None:
        """A text says why it cannot be learnt."""
        try:
            if self.probes.dialect is None:
                return None
            form = learn_calls(self.turns, learn_notation(self.turns))
            check(form, self.turns)
        except TokenizerError as error:
            return str(error)
        return form

    @cached_property
    def fits_the_fallback(self) -> bool:
        """Whether it shows no calls, or one that the format `FALLBACK` allows and reads."""
        try:
            if self.probes.dialect is None:
                return True
        except Unlearnable:
            return False
        form, calls = FORMATS[FALLBACK], FRESH_CALLS[:1]
        # What follows the call is left out: it may hold a control token that ends the turn.
        end = str(form.call).rpartition("\n")[2]
        judge, output = (
            Judge(form, self.turns),
            "".join(self.turns.output(calls).rpartition(end)[:2]),
        )
        return not (judge.masked(output) or judge.misread(output, calls))


def check_the_fallback(tokenizer: Any) -> None:
    """Raises `ConstraintError` if tools that have no format cannot be given the `FALLBACK`."""
    try:
        study = study_of(tokenizer)
        if study is None or study.fits_the_fallback:
            return
        _ = study.calls
    except TokenizerError as error:
        raise ConstraintError(f"the tools have no format, and {error}") from None
    raise ConstraintError(
        f"the tools have no format, and the chat template does not write calls as {FALLBACK!r} "
        "does; pass format=ChatFormat.of(tokenizer), or the name of the model's format"
    )


def ends_of_turns(tokenizer: Any) -> list[int]:
    """The stop tokens that the chat template shows. A broken template shows none."""
    with suppress(TokenizerError):
        if study := study_of(tokenizer):
            return list(tokenizer.convert_tokens_to_ids(list(study.turns.stops)))
    return []


def study_of(tokenizer: Any, options: Mapping[str, Any] | None = None) -> Study | None:
    """`None` if the tokenizer has no chat template. Raises `TokenizerError` for a broken one."""
    if not getattr(tokenizer, "chat_template", None):
        return None
    key = json.dumps([tokenizer.chat_template, tokenizer.eos_token, options or {}], default=repr)
    studies = _studies.setdefault(
        tokenizer, SizedCache(_MAX_OPTION_SETS, _MAX_KEY_CHARACTERS, lambda entry: entry[1])
    )
    if (entry := studies.get(key)) is None:
        try:
            # The study must not keep its tokenizer alive.
            entry = Study(Template(proxy(tokenizer), options or {})), len(key)
        except TokenizerError as error:
            entry = str(error), len(key)
        studies.put(key, entry)
    if isinstance(entry[0], str):
        raise TokenizerError(entry[0])
    return entry[0]
