"""From a row of a batch to the arguments of `Engine.add_request`."""

from dataclasses import dataclass
from typing import Any

from ..answers.messages import read_messages
from ..constraint import Constraint, has_quotes, with_source
from ..errors import UsageError
from ..formats.named import UNKNOWN
from .flags import CONSTRAINTS, FOR_TOOLS, Flags
from .template import Template, cell

OPTION_FIELDS = (
    *("max_tokens", "temperature", "top_p", "seed", "budget", "bad_words"),
    *("describe", "logprobs", "template_options", "retries"),
)
_FIELDS = ("id", "prompt", "messages", "source", *CONSTRAINTS, *FOR_TOOLS, *OPTION_FIELDS)
#: These are copied into a row's result.
LABELS = ("id", "custom_id")

_OPENAIS_NAMES = {"max_completion_tokens": "max_tokens", "chat_template_kwargs": "template_options"}
_CHAT_URL = "/v1/chat/completions"
#: Fields of OpenAI's that the engine cannot follow, each with the value that changes nothing.
_UNSUPPORTED = {"n": 1, "repetition_penalty": 1, "top_k": -1} | dict.fromkeys(
    ["stop", "logit_bias", "frequency_penalty", "presence_penalty", "min_p", "top_logprobs"]
)


@dataclass(frozen=True, kw_only=True)
class Job:
    """The command line's options, which apply to every row."""

    #: Arguments of `add_request`.
    defaults: dict[str, Any]
    #: The constraint as a row would have it, such as `{"regex": "a+"}`.
    given: dict[str, Any]
    flags: Flags
    template: Template | None
    #: For a template's rows, the text to quote. By default, it is the cells that the prompt has.
    source: Template | None
    #: The columns that are copied into the results.
    keep: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.template and not self.template.names:
            raise UsageError("the template is the same for every row; name a column, as in {text}")

    @property
    def needed(self) -> list[str]:
        return [*(self.columns or ()), *self.keep]

    @property
    def columns(self) -> list[str] | None:
        """Those that the template and the source use."""
        if self.template is None:
            return None
        return [*self.template.names, *(self.source.names if self.source else ())]

    def is_empty(self, fields: dict[str, Any]) -> bool:
        """Whether the cells that a template uses are all there, and all empty."""
        names = self.template.names if self.template else None
        return names is not None and all(n in fields and not cell(fields, n).strip() for n in names)

    def options(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The arguments of `add_request` that a row may set, from the row or else by default."""
        own = self.own_fields(fields)
        return {name: own.get(name, self.defaults[name]) for name in OPTION_FIELDS}

    def own_fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        """What a row says of its request. A template's rows say nothing."""
        own = fields.get("body") if self.is_for_openai(fields) else fields
        if self.template or not isinstance(own, dict):
            return {}
        own = _without_nulls(own if self.is_for_openai(fields) else self._without_the_kept(own))
        for theirs, ours in _OPENAIS_NAMES.items() if self.is_for_openai(fields) else ():
            if theirs in own:
                own[ours] = own.pop(theirs)
        return own

    def is_for_openai(self, fields: dict[str, Any]) -> bool:
        return self.template is None and ("body" in fields or "custom_id" in fields)

    def request(self, fields: dict[str, Any]) -> dict[str, Any]:
        if self.template:
            return self.defaults | self._of_cells(self.template, fields)
        read = self._of_openai if self.is_for_openai(fields) else self._of_own_fields
        return (
            self.defaults
            | self.options(fields)
            | read(_without_nulls(self._without_the_kept(fields)))
        )

    def _without_the_kept(self, fields: dict[str, Any]) -> dict[str, Any]:
        """One that is kept need not be a field of a request."""
        own = (*_FIELDS, "body", "url")
        return {
            name: value for name, value in fields.items() if name in own or name not in self.keep
        }

    def _of_cells(self, template: Template, row: dict[str, Any]) -> dict[str, Any]:
        request: dict[str, Any] = {"prompt": template.fill(row)}
        constraint = self.defaults["constraint"]
        if self.source:
            request["source"] = self.source.fill(row).join()
        elif constraint and has_quotes(constraint):
            cells = "\n".join(cell(row, name) for name in template.names)
            request["constraint"] = with_source(constraint, cells, replaces=False)
        return request

    def _of_own_fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        # A misspelt constraint must not turn into a free request.
        if unknown := [name for name in fields if name not in _FIELDS]:
            raise UsageError(
                f"unknown field {unknown[0]!r}; the fields are {', '.join(_FIELDS)}, "
                "or any with --template"
            )
        if ("prompt" in fields) == ("messages" in fields):
            raise UsageError("give either 'prompt' or 'messages'")
        request = {"source": fields["source"]} if "source" in fields else {}
        request["prompt"] = fields["prompt"] if "prompt" in fields else _messages(fields)
        constraint = self.flags.constraint(fields)
        return request | ({"constraint": constraint} if constraint else {})

    def _of_openai(self, fields: dict[str, Any]) -> dict[str, Any]:
        if fields.get("url", _CHAT_URL) != _CHAT_URL:
            raise UsageError(f"the url is {fields['url']!r:.80}; only {_CHAT_URL} is supported")
        if not isinstance(fields.get("body"), dict):
            raise UsageError("the line has a custom_id, so it needs the request as its 'body'")
        body = self.own_fields(fields)
        for name, neutral in _UNSUPPORTED.items():
            if body.get(name) and body[name] != neutral:
                raise UsageError(f"body.{name} is not supported; remove it")
        request: dict[str, Any] = {"prompt": _messages(body)}
        constraint = Constraint.from_request(
            body, tool_format=self.flags.tool_format or UNKNOWN, closed=self.flags.closed
        )
        return request | ({"constraint": constraint} if constraint else {})


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _messages(fields: dict[str, Any]) -> list[Any]:
    messages = fields.get("messages")
    if not isinstance(messages, list) or not messages:
        raise UsageError("'messages' must be a list that has a message or more")
    return read_messages(messages)
