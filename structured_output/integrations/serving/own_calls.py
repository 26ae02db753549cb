"""Constrain a server's calls in the model's own format.

Many tool parsers make no constraint, and the tags of others ban calls that the model writes.
The front end learns the format, and sends it to the engine in the place of a structural tag.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from ...chat.probes import KEY, NAME, OTHER_NAME, VALUE, tools_for
from ...chat.study import study_of
from ...constraint import Constraint
from ...constraint.definitions.tool_definitions import check_name
from ...constraint.definitions.tool_lists import choose, list_tools
from ...decoding.reasoning import Reasoning
from ...errors import ConstraintError, StructuredOutputError, TokenizerError, summarise
from ...formats.named import FORMATS
from ...formats.styles import Elements
from ...formats.tool_calls import Format, as_data, from_data
from ...tokenizer.mistral import as_ordinary
from ...tools.parser import ToolCall
from ...tools.writer import write_calls

#: What a server's parser makes of an output, given the request's tools.
ServersParser = Callable[[str, list[dict[str, Any]]], list[ToolCall]]

#: They are plain, since a parser's own weak spots are no reason to leave every call free.
_CALLS = (
    ToolCall(NAME, {"count": 12, "dish": "fish soup", KEY: VALUE}),
    ToolCall(OTHER_NAME, {KEY: VALUE}),
)
PROBE_TOOLS = tools_for(_CALLS)
_START = '{"type": "calls_in_a_format"'
_WITH_CONSTANTS = [ToolCall(NAME, {"hot": value, KEY: VALUE}) for value in (None, True, False)]


@dataclass(frozen=True)
class OwnCalls:
    form: Format
    reasoning: Reasoning | None

    @classmethod
    def of(
        cls, tokenizer: Any, options: Mapping[str, Any], parser_name: str, parse: ServersParser
    ) -> "OwnCalls":
        """The chat template's format, or else the one that has the parser's name.

        Raises `TokenizerError` unless the server's parser reads calls in that format back.
        """
        study, learnt, cause = None, None, "the chat template shows no calls"
        try:
            study = study_of(as_ordinary(tokenizer), options)
            learnt = study.calls if study else None
        except TokenizerError as error:
            cause = str(error).removesuffix("; name a format instead")
        if (form := learnt or FORMATS.get(parser_name)) is None:
            raise TokenizerError(cause)
        write = study.turns.output if study and learnt else partial(write_calls, form)
        if fault := _misreading(_CALLS[:1], write, parse):
            raise TokenizerError(f"the parser does not read the model's own calls: {fault}")
        # Leave out the spellings that only our own parser is known to take.
        style = form.style
        if isinstance(style, Elements):
            style = style._replace(ends_before=())
        if own := style.argument_constants:
            usual = (style.values if isinstance(style, Elements) else style).constants
            null, true, false = (
                other if _misreading([call], write, parse) else word
                for call, word, other in zip(_WITH_CONSTANTS, own, usual, strict=True)
            )
            style = style._replace(argument_constants=(null, true, false))
        if form.separator != () and _misreading(_CALLS, write, parse):
            form = form._replace(separator=())
        reasoning = study.reasoning if study else None
        # A model that has no token for thinking would only stray into it before a forced call.
        if form.thinking and not reasoning and form.thinking[0] in tokenizer.get_vocab():
            start, end = form.thinking
            reasoning = Reasoning(end, start=start, blank_line=True, optional=True)
        return cls(form._replace(style=style), reasoning)

    def tag(self, tools: Sequence[Any], choice: Any, parallel: bool, otherwise: Any) -> str | None:
        """`None` for tools that the format cannot call."""
        listed = [tool.model_dump(by_alias=True, exclude_none=True) for tool in tools]
        if hasattr(choice, "model_dump"):
            choice = choice.model_dump(by_alias=True, exclude_none=True)
        try:
            for entry in choose(list_tools(listed), choice)[1]:
                check_name(entry.name, entry.pointer, self.form)
        except ConstraintError:
            return None
        fields = {
            "format": as_data(self.form),
            "reasoning": self.reasoning and asdict(self.reasoning),
            "tools": listed,
            "tool_choice": choice,
            "parallel_tool_calls": parallel,
            "otherwise": otherwise,
        }
        return f"{_START}, {json.dumps(fields)[1:]}"


def read_tag(tag: Any) -> tuple[Constraint, Reasoning | None] | None:
    """`None` for any other structural tag. The reasoning is the model's own."""
    if not (isinstance(tag, str) and tag.startswith(_START)):
        return None
    try:
        fields = json.loads(tag)
        del fields["type"]
        form, reasoning = from_data(fields.pop("format")), fields.pop("reasoning")
        return Constraint.tools(format=form, **fields), reasoning and Reasoning(**reasoning)
    except StructuredOutputError:
        raise
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise ConstraintError(f"the structural tag is malformed: {summarise(error)}") from None


def _misreading(
    calls: Sequence[ToolCall], write: Callable[[Sequence[ToolCall]], str], parse: ServersParser
) -> str | None:
    try:
        found = parse(text := write(calls), tools_for(calls))
    except Exception as error:  # It is another program's code, perhaps on another model's calls.
        return summarise(error)
    return None if found == list(calls) else f"{text!r:.120} is read as {found!r:.120}"


def unconstrained(parser_name: str, error: TokenizerError) -> str:
    """A warning for the log at start-up."""
    return (
        f"Tool calls are free where --tool-call-parser {parser_name} makes no constraint, "
        f"since {error}. Check that the parser and the chat template belong to the model."
    )
