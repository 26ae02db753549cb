"""Write a constraint as the fields of a Chat Completions body."""

from typing import Any

from ...errors import UsageError
from ...language.ebnf_writer import to_ebnf
from ...language.expr import alt, text
from ...language.regex.lowering import regex_language
from ..specs import Choice, GrammarText, Regex, Schema, Spec, Tag, Tool, Tools
from .schemas import closed_outright, for_others, is_strict

#: The servers that have fields of their own. Any other gets only those of OpenAI's API.
SERVERS = ("vllm", "sglang", "llama.cpp")
#: OpenAI's API constrains only objects. A choice or a regex is sent as one with this key.
WRAPPER_KEY = "value"

Fields = dict[str, Any]


def request_fields(spec: Spec, server: str | None, is_whole: bool) -> Fields:
    """With `is_whole`, schemas keep the parts that only a server with our plugin reads."""
    if server not in (None, *SERVERS):
        raise UsageError(f"server is {server!r:.40}; choose from {', '.join(SERVERS)}, or None")
    match spec:
        case Schema():
            return _response_format(_schema_of(spec, is_whole))
        case Tools():
            return _tool_fields(spec, server, is_whole)
        case Choice(options) if is_wrapped(spec, server):
            return _wrapped({"enum": list(options)})
        case Regex(pattern) if is_wrapped(spec, server):
            return _wrapped({"pattern": f"^(?:{pattern})$"})
        case Choice(options) if server == "vllm":
            return {"structured_outputs": {"choice": list(options)}}
        case Choice() | Regex() if server == "llama.cpp" or isinstance(spec, Choice):
            return request_fields(_as_a_grammar(spec), server, is_whole)
        case Regex(pattern):
            return (
                {"structured_outputs": {"regex": pattern}}
                if server == "vllm"
                else {"regex": pattern}
            )
        case GrammarText(rules) if server == "vllm":
            return {"structured_outputs": {"grammar": rules}}
        case GrammarText(rules) if server:
            return {"ebnf" if server == "sglang" else "grammar": rules}
        case Tag(tag) if server in ("vllm", "sglang"):
            is_bare = "format" not in tag and "structures" not in tag
            return {
                "response_format": {
                    "type": "structural_tag",
                    **({"format": tag} if is_bare else tag),
                }
            }
    kind, able = (
        ("a structural tag", SERVERS[:2]) if isinstance(spec, Tag) else ("a grammar", SERVERS)
    )
    raise UsageError(
        f"OpenAI's API has no field for {kind}; it needs the server {' or '.join(able)}"
    )


def is_wrapped(spec: Spec | None, server: str | None) -> bool:
    """Whether the server is asked for the text as the member `WRAPPER_KEY` of an object."""
    return isinstance(spec, Choice | Regex) and server is None


def _as_a_grammar(spec: Choice | Regex) -> GrammarText:
    """llama-server has no field for either, and ignores a schema's pattern that has `\\d`."""
    return GrammarText(
        to_ebnf(
            alt(*map(text, spec.options))
            if isinstance(spec, Choice)
            else regex_language(spec.pattern)
        )
    )


def _schema_of(spec: Schema, is_whole: bool) -> Any:
    schema = {} if spec.schema is True else spec.schema
    if spec.documents:
        # A schema with an `$id` is found under that URI wherever it stands.
        others = (
            ({} if other is True else other) | {"$id": uri} for uri, other in spec.documents.items()
        )
        bundled = {f"document {number}": other for number, other in enumerate(others, 1)}
        schema = schema | {"$defs": schema.get("$defs", {}) | bundled}
    schema = schema if is_whole else for_others(schema)
    return closed_outright(schema) if spec.closed else schema


def _response_format(schema: Any) -> Fields:
    form = {"name": "answer", "schema": schema} | ({"strict": True} if is_strict(schema) else {})
    return {"response_format": {"type": "json_schema", "json_schema": form}}


def _wrapped(keywords: Fields) -> Fields:
    member = {WRAPPER_KEY: {"type": "string", **keywords}}
    whole = {"type": "object", "properties": member, "required": [WRAPPER_KEY]}
    return _response_format(whole | {"additionalProperties": False})


def _tool_fields(spec: Tools, server: str | None, is_whole: bool) -> Fields:
    otherwise = request_fields(spec.otherwise, server, is_whole) if spec.otherwise else {}
    if not spec.tools or spec.mode == "none":
        return otherwise
    choice: Any = spec.mode
    if spec.mode == "one":
        # llama-server takes a tool_choice that is not a text for `auto`.
        named = {"type": "function", "function": {"name": spec.tools[0]["name"]}}
        choice = "required" if server == "llama.cpp" else named
    fields = {
        "tools": [_tool(tool, spec.closed, is_whole) for tool in spec.tools],
        "tool_choice": choice,
        "parallel_tool_calls": spec.parallel and spec.mode != "one",
    }
    # A stock server's response format would leave the model no way to call a tool.
    return fields | otherwise if server is None or is_whole else fields


def _tool(tool: Tool, closed: bool, is_whole: bool) -> Fields:
    schema = _schema_of(Schema(tool["schema"], closed=closed or tool["strict"]), is_whole)
    schema = {"type": "object", "properties": {}} | schema
    function = {"name": tool["name"], "description": tool["description"], "parameters": schema}
    return {
        "type": "function",
        "function": function | ({"strict": True} if is_strict(schema) else {}),
    }
