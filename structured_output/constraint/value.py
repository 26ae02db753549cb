"""What an output must obey, as a plain value."""

import json
import os
import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

from ..errors import ConstraintError
from ..formats.named import FALLBACK, FORMATS, ModelsOwn, format_of
from ..formats.tool_calls import Format, as_data
from ..language.limits import MAX_SOURCE_CHARACTERS
from ..language.regex_classes import inline_flags
from ..schema.python import PythonType, is_python_type
from .bodies.requests import find_constraint, json_options, merged
from .bodies.tools import find_tools, forced_tool
from .bodies.writing import request_fields
from .choices import options_of
from .definitions.python_tools import name_of, with_schemas
from .definitions.slips import schema_in, warn_of_slips
from .definitions.tool_definitions import callable_tools, check_name
from .definitions.tool_lists import allows_several, choose, list_tools
from .reading import parse_json, read_data, read_text
from .specs import Spec, read_spec


@dataclass(frozen=True, repr=False)
class Constraint:
    """An immutable, hashable and picklable description of the allowed outputs.

    Make one with a class method. Those raise `ConstraintError` for input of the wrong shape; what
    only compiling can find is reported by the future that `grammar_init` returns.
    """

    _kind: str
    #: A regex or a grammar as it was given. Anything else is JSON.
    _source: str
    #: Functions from output text to Python values: each tool's under its name, and that of the
    #: whole output under "".
    _parsers: Mapping[str, Callable[[str], Any]] = field(default_factory=dict, compare=False)
    #: Explaining takes the matcher, which is built on this class. So `explaining` sets it.
    _explain: ClassVar[Callable[["Constraint", str], Any]]
    #: In the same way, `answers.checking` sets this.
    _parse: ClassVar[Callable[["Constraint", Any], Any]]

    def __post_init__(self) -> None:
        if len(self._source) > MAX_SOURCE_CHARACTERS:
            raise ConstraintError(
                f"the constraint has {len(self._source):,} characters, and the limit is "
                f"{MAX_SOURCE_CHARACTERS:,}; make it smaller"
            )

    @cached_property
    def spec(self) -> Spec:
        """For the library's own use. A request for a known constraint may never need it."""
        return read_spec(self._kind, self._source)

    def __reduce__(self) -> tuple[Any, ...]:
        return Constraint, (self._kind, self._source, self._parsers)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def __repr__(self) -> str:
        shown = self._source if len(self._source) <= 80 else self._source[:77] + "..."
        return f"Constraint.{self._kind}({shown!r})"

    def explain(self, text: str) -> Any:
        """An `Explanation` of why `text` is rejected, or `None`. It needs no tokenizer.

        Raises `ConstraintError` if the constraint cannot be enforced.
        """
        return self._explain(text)

    def parse(self, text: Any) -> Any:
        """Check an answer from anywhere, and give it as a result's `parsed` would be.

        `text` may also be the `message` of a Chat Completions reply. Tool calls are given as a
        tuple of `ToolCall`s, each with its validated arguments. An invalid answer raises a
        `StructuredOutputError` that is also a `ValueError`.
        """
        return self._parse(text)

    def to_request(self, server: str | None = None) -> dict[str, Any]:
        """The fields of a Chat Completions body that ask for such an answer.

        By default they are those of OpenAI's API, which cannot express a grammar or a structural
        tag. `server` may be `vllm`, `sglang` or `llama.cpp`, whose own fields are then used.
        """
        return deepcopy(request_fields(self.spec, server, is_whole=has_quotes(self)))

    @classmethod
    def json_schema(
        cls,
        schema: Any,
        *,
        closed: bool | None = None,
        ordered: bool | None = None,
        compact: bool = False,
        documents: Mapping[str, Any] | None = None,
        any_order: bool = False,
        source: str | None = None,
    ) -> "Constraint":
        """A JSON document that is valid under `schema`.

        Args:
            schema: A dict, JSON text, a JSON or YAML file, or a type that Pydantic can validate.
                OpenAI's wrappers around a schema are removed.
            closed: An object that lists its properties takes no others unless it says so. By
                default this holds for Python types, while other schemas follow the standard.
            ordered: Optional properties keep the schema's order, as required ones always do.
                A model that writes them in another order then loses those that it has passed.
            compact: Allow no whitespace outside strings.
            documents: Other schemas, by the URI under which a `$ref` names them.
            any_order: The keys of an object may come in any order, required ones too.
            source: The text that the strings marked `x-verbatim`, or typed `Verbatim`, must quote.
        """
        if any_order and ordered:
            raise ConstraintError("ordered and any_order contradict each other; set just one")
        parsers = {}
        if is_python_type(schema):
            own = PythonType(schema)
            schema, parsers = own.schema, {"": own.parse}
            closed = closed is not False
        else:
            schema = schema_in(_json_value(schema))
        if not isinstance(schema, Mapping | bool):
            raise ConstraintError(f"#: a schema is an object, not {type(schema).__name__}")
        if not isinstance(source, str | None):
            raise ConstraintError(f"source is a text, not {type(source).__name__}")
        if source is not None and isinstance(schema, Mapping):
            schema = {**schema, "x-source": source}
        if not isinstance(documents, Mapping | None):
            raise ConstraintError("documents maps each URI to a schema")
        others = {uri: _json_value(other) for uri, other in (documents or {}).items()}
        flags = {"closed": closed, "ordered": ordered, "compact": compact, "any_order": any_order}
        options = {name: bool(flag) for name, flag in flags.items()} | {"documents": others}
        specification = {"schema": schema} | {k: v for k, v in options.items() if v}
        constraint = cls("json_schema", _json_text(specification), parsers)
        warn_of_slips({"#": schema}, constraint._source)
        return constraint

    @classmethod
    def json_object(cls, *, compact: bool = False) -> "Constraint":
        """Any JSON object."""
        return cls.json_schema({"type": "object"}, compact=compact)

    @classmethod
    def regex(cls, pattern: str | re.Pattern[str]) -> "Constraint":
        """A text that `pattern`, in Python's syntax, matches from start to end."""
        if isinstance(pattern, re.Pattern) and isinstance(pattern.pattern, str):
            pattern = inline_flags(pattern) + pattern.pattern
        if not isinstance(pattern, str):
            raise ConstraintError(f"a regex is a string, not {type(pattern).__name__}")
        return cls("regex", pattern)

    @classmethod
    def choice(cls, choices: Any) -> "Constraint":
        """Exactly one of `choices`: literal texts, or the values of an `Enum` or a `Literal`."""
        options = options_of(choices)
        return cls("choice", _json_text(sorted(options)), {"": options.__getitem__})

    @classmethod
    def grammar(cls, grammar: str | bytes | os.PathLike[str]) -> "Constraint":
        """A sentence of a GBNF/EBNF grammar (from `root`) or of a Lark one (from `start`)."""
        if not isinstance(grammar, str | bytes | os.PathLike):
            raise ConstraintError(f"a grammar is text or a Path, not {type(grammar).__name__}")
        return cls("grammar", read_text(grammar))

    @classmethod
    def structural_tag(cls, specification: Any, *, closed: bool | None = None) -> "Constraint":
        """Free text with constrained parts, in xgrammar's format or vLLM's older one.

        Its schemas are `closed` unless that is `False`: they are a tool's arguments as a rule, and
        xgrammar closes them too.
        """
        if hasattr(specification, "model_dump"):
            specification = specification.model_dump(mode="json", by_alias=True)
        specification = _json_value(specification)
        if not isinstance(specification, Mapping):
            raise ConstraintError("#: a structural tag is an object")
        return cls(
            "structural_tag", _json_text({"tag": specification, "closed": closed is not False})
        )

    @classmethod
    def tools(
        cls,
        tools: Any,
        *,
        format: str | ModelsOwn | Format | None = None,
        tool_choice: Any = "auto",
        parallel_tool_calls: bool = True,
        otherwise: Any = None,
        closed: bool | None = None,
        compact: bool = False,
    ) -> "Constraint":
        """Calls of functions, whose arguments are valid under their schemas.

        Args:
            tools: Tool definitions, as any of the APIs write them: a list, JSON text or a file.
                In a list, an annotated function or a Pydantic model stands for its definition.
            format: The model's: a `ChatFormat`, or the name that vLLM's `--tool-call-parser` gives
                it. Without one, an engine uses its model's own. A manager uses `hermes`, unless its
                tokenizer's chat template writes calls another way, and then refuses.
            tool_choice: `auto`, `none`, `required`, a name, or an API's object for those.
            parallel_tool_calls: Allow more than one call.
            otherwise: A schema for an output that calls no tool. Without one, that is free text.
            closed: As in `json_schema`, for arguments. It holds unless it is `False`, and even then
                for a `strict` tool.
            compact: Allow no whitespace in arguments, outside strings.
        """
        form = format_of(format)
        tools, types = with_schemas(_json_value(tools))
        parsers = {name: own.parse for name, own in types.items()}
        tool_choice = {"name": name_of(tool_choice)} if callable(tool_choice) else tool_choice
        mode, chosen = choose(list_tools(tools), tool_choice)
        is_parallel = parallel_tool_calls and allows_several(tool_choice)
        flags = {"parallel": is_parallel, "closed": closed is not False, "compact": compact}
        stored = format if isinstance(format, str) else as_data(form) or FALLBACK
        specification: dict[str, Any] = {"format": stored, "mode": mode}
        specification["tools"] = callable_tools(chosen, form or FORMATS[FALLBACK])
        if otherwise is not None and mode in ("auto", "none"):
            if not isinstance(otherwise, Constraint):
                otherwise = cls.json_schema(otherwise, compact=compact)
            if otherwise._kind != "json_schema":
                raise ConstraintError(f"otherwise must be a JSON Schema, not {otherwise!r}")
            # The two kinds of document can start alike, so they must treat whitespace alike.
            specification["otherwise"] = json.loads(otherwise._source) | {"compact": bool(compact)}
            parsers |= otherwise._parsers
        specification |= {name: bool(flag) for name, flag in flags.items()}
        specification |= {} if form else {"is_assumed": True}
        constraint = cls("tools", _json_text(specification), parsers)
        warn_of_slips(
            {t["pointer"]: t["schema"] for t in specification["tools"]}, constraint._source
        )
        return constraint

    @classmethod
    def from_request(
        cls, body: Any, *, tool_format: str | ModelsOwn | None = None, closed: bool | None = None
    ) -> "Constraint | None":
        """The constraint of a request body, or `None` if it asks for none.

        It may be for OpenAI, Anthropic, Gemini, vLLM, SGLang, llama.cpp, Ollama or TGI.
        With `tool_format`, its tools are called in that format, as by `Constraint.tools`.
        `closed` is for its tools and its structural tag.
        """
        if hasattr(body, "model_dump"):
            body = body.model_dump(by_alias=True)
        body = parse_json(read_text(body)) if isinstance(body, str | bytes) else body
        if not isinstance(body, Mapping):
            raise ConstraintError(f"a request body is an object, not {type(body).__name__}")
        body = merged(body)
        tools, found = find_tools(body, is_needed=bool(tool_format)), find_constraint(body)
        mode = choose(list_tools(tools["tools"]), tools["tool_choice"])[0] if tools else "none"
        closed = closed is not False or "closed" in json_options(body)
        if found and found.kind == "structural_tag":
            found = found._replace(options={"closed": closed})
        if found and found.kind != "json_schema" and mode != "none":
            raise ConstraintError(f"the request has tools to call and also {found.field}; keep one")
        if tools and not tool_format and mode in ("one", "required"):
            found = forced_tool(body, tools, closed)
        other: Constraint | None = None
        if found and found.kind == "call_list":
            other = cls("json_schema", _json_text({"schema": found.source, **found.options}))
        elif found:
            other = getattr(cls, found.kind)(found.source, **found.options)
        if not tools or not tool_format or (other and mode == "none"):
            return other
        options = json_options(body) | {"closed": closed}
        return cls.tools(**tools, format=tool_format, otherwise=other, **options)


def key_of(constraint: Constraint) -> str:
    """The text by which constraints of one kind are compared, cached and stored."""
    return constraint._source


def parsers_of(constraint: Constraint) -> Mapping[str, Callable[[str], Any]]:
    return constraint._parsers


def without_types(constraint: Constraint) -> Constraint:
    """A bare copy: for a cache, or for a process that may be unable to import the user's types."""
    return Constraint(constraint._kind, constraint._source)


def is_a_grammar(constraint: Constraint) -> bool:
    """Unlike a look at its `spec`, this reads no JSON."""
    return constraint._kind == "grammar"


def has_quotes(constraint: Constraint) -> bool:
    """Whether one of its schemas may have a verbatim string."""
    return constraint._kind in ("json_schema", "tools") and '"x-verbatim"' in constraint._source


def with_source(constraint: Constraint, text: str, replaces: bool) -> Constraint:
    """A copy whose verbatim strings quote `text`.

    A schema that already has a source keeps it, unless `replaces` is set.
    """
    whole = json.loads(constraint._source)
    for holder in (whole, whole.get("otherwise", {}), *whole.get("tools", ())):
        schema = holder.get("schema")
        if isinstance(schema, dict) and '"x-verbatim"' in _json_text(holder):
            schema["x-source"] = text if replaces else schema.get("x-source", text)
    return Constraint(constraint._kind, _json_text(whole), constraint._parsers)


def lacks_a_format(constraint: Constraint) -> bool:
    # `tools` writes this key last, so that no request has to parse its constraint for it.
    return constraint._kind == "tools" and constraint._source.endswith('"is_assumed":true}')


def with_format(constraint: Constraint, form: Format) -> Constraint:
    """A copy of a constraint of tools."""
    whole = json.loads(constraint._source) | {"format": as_data(form)}
    whole.pop("is_assumed", None)
    for tool in whole["tools"]:
        check_name(tool["name"], tool["pointer"].rpartition("/")[0], form)
    return Constraint("tools", _json_text(whole), constraint._parsers)


def _json_value(source: Any) -> Any:
    if hasattr(source, "read"):
        source = source.read()
    # A string is never taken for a path: it may come from a request.
    if isinstance(source, str) and re.fullmatch(r"[^{}\[\n]*\.(json|ya?ml)", source):
        raise ConstraintError(f"{source!r} is not JSON; to name a file, pass a pathlib.Path")
    return read_data(source) if isinstance(source, str | bytes | os.PathLike) else source


def _json_text(value: Any) -> str:
    # Keys keep their order, since it is the order in which properties are generated.
    try:
        return _ENCODER.encode(value)
    except RecursionError:
        raise ConstraintError("the constraint is nested too deeply; flatten it") from None
    except (TypeError, ValueError) as error:
        raise ConstraintError(f"the constraint is not JSON: {error}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}")


# A circular reference ends in a `RecursionError` anyway, so the slower check for one is off.
_ENCODER = json.JSONEncoder(
    separators=(",", ":"), allow_nan=False, check_circular=False, default=_plain
)
