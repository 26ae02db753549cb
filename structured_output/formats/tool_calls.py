"""The ways in which models write their calls. The constraint and the parser both read them here.

A template is literal text with `$name`, `$arguments`, `$index` (a number), `$id` (nine letters or
digits) or `$text` in it. The name of a control token stands for that token.
"""

from enum import Enum, auto
from typing import Any, NamedTuple

from ..errors import ConstraintError
from .styles import M3_PREFIX

#: A template, or several of which any one may be used.
Choice = str | tuple[str, ...]

#: What starts a call, what ends it, and what stands for a quote.
FUNCTIONGEMMA_MARKERS = "<start_function_call>", "<end_function_call>", "<escape>"
BLANKS = " \t\n\r"
#: A regex for each placeholder that the model fills as it likes.
COUNTERS = {"$index": "[0-9]{1,4}", "$id": "[A-Za-z0-9]{9}"}


class Placement(Enum):
    """Where calls stand in an output that may have text too."""

    AMONG_TEXT = auto()
    AFTER_TEXT = auto()
    INSTEAD_OF_TEXT = auto()


class Format(NamedTuple):
    """Calls are written `opening call separator call ... closing`."""

    #: The text that opens the calls. Free text cannot hold it or, with `INSTEAD_OF_TEXT`, cannot
    #: start with it.
    marker: str
    call: Choice
    separator: Choice = ""
    opening: Choice = ""
    closing: str = ""
    placement: Placement = Placement.AMONG_TEXT
    #: How arguments are written: one of `STYLES`.
    style: str = "json"
    #: In any style but JSON, a regex of the whitespace between arguments.
    gap: str = ""
    #: What comes before the calls when no text precedes them.
    lead: Choice = ""
    #: The template of an answer in text, and the text that ends every output.
    answer: Choice = "$text"
    ending: str = ""
    #: Other markers that free text cannot hold, such as those of thinking.
    reserved: tuple[str, ...] = ()
    #: What the strings of arguments cannot hold, besides the end of their own quotes or element.
    excludes: tuple[str, ...] = ()
    #: Characters that would end a tool's name early.
    name_ends: str = ""
    #: Control tokens that only some models have. For the others, no template with one is used.
    rare_tokens: tuple[str, ...] = ()
    #: Control tokens that the vocabulary must have.
    needs: tuple[str, ...] = ()
    #: The format to use instead if the vocabulary lacks one of `needs`.
    older: "Format | None" = None


def options(choice: Choice) -> tuple[str, ...]:
    return (choice,) if isinstance(choice, str) else choice


def _section(opening: str, call: str, closing: str, **fields: Any) -> Format:
    """Calls that stand together, after any text."""
    usual = Format(opening.strip(), call, "", opening, closing, Placement.AFTER_TEXT)
    return usual._replace(reserved=_THINKING)._replace(**fields)


def _tagged_json(tag: str, space: str = "\n", **fields: Any) -> Format:
    return Format(f"<{tag}>", f"<{tag}>{space}{_JSON_CALL}{space}</{tag}>", space, **fields)


def _dsml(section: str, invoke: str, style: str) -> Format:
    return _section(
        f"<｜DSML｜{section}>\n",
        f'<｜DSML｜{invoke} name="$name">$arguments</｜DSML｜{invoke}>\n',
        f"</｜DSML｜{section}>",
        style=style,
        gap="\n\n?",
        lead="\n\n",
    )


def _deepseek(call: str, separator: str) -> Format:
    call = f"<｜tool▁call▁begin｜>{call}<｜tool▁call▁end｜>"
    return _section("<｜tool▁calls▁begin｜>", call, "<｜tool▁calls▁end｜>", separator=separator)


_THINKING = ("<think>", "</think>")
_JSON_CALL = '{"name": "$name", "arguments": $arguments}'

#: By the names that vLLM's `--tool-call-parser` gives them.
_FORMATS = {
    "hermes qwen ripple": _tagged_json("tool_call"),
    "qwen3_json": _tagged_json("tool_call", reserved=_THINKING),
    "longcat": _tagged_json("longcat_tool_call"),
    "exaone": _tagged_json("tool_call", "", reserved=_THINKING),
    "llama3_json llama4_json": Format(
        "{",
        '{"name": "$name", "parameters": $arguments}',
        separator="; ",
        placement=Placement.INSTEAD_OF_TEXT,
        lead=("", "<|python_tag|>"),
        rare_tokens=("<|python_tag|>",),
    ),
    "pythonic llama4_pythonic": Format(
        "[",
        "$name$arguments",
        separator=(", ", ","),
        opening="[",
        closing="]",
        placement=Placement.INSTEAD_OF_TEXT,
        style="python",
        gap=" ?",
        name_ends="()[],='",
    ),
    "mistral": Format(
        "[TOOL_CALLS]",
        ("[TOOL_CALLS]$name[ARGS]$arguments", "[TOOL_CALLS]$name[CALL_ID]$id[ARGS]$arguments"),
        placement=Placement.AFTER_TEXT,
        name_ends="[",
        rare_tokens=("[CALL_ID]",),
        needs=("[ARGS]",),
        older=Format(
            "[TOOL_CALLS]",
            (_JSON_CALL, '{"name": "$name", "arguments": $arguments, "id": "$id"}'),
            separator=", ",
            opening=("[TOOL_CALLS][", "[TOOL_CALLS] ["),
            closing="]",
        ),
    ),
    "qwen3_coder qwen3_xml step3p5 granite_toolcall_parser": Format(
        "<tool_call>",
        "<tool_call>\n<function=$name>$arguments</function>\n</tool_call>",
        separator="\n",
        style="qwen_xml",
        gap="\n\n?",
        reserved=_THINKING,
    ),
    "mimo": Format(
        "<tool_call>",
        "<tool_call><function=$name>$arguments</function></tool_call>",
        style="mimo_xml",
        reserved=(*_THINKING, "</tool_call>", "<function="),
    ),
    "glm45 glm47 ling3": Format(
        "<tool_call>",
        "<tool_call>$name$arguments</tool_call>",
        separator=("", "\n"),
        style="glm_xml",
        gap="\n?",
        reserved=(
            *(*_THINKING, "</tool_call>"),
            *("<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"),
        ),
    ),
    "deepseek_v3": _deepseek("function<｜tool▁sep｜>$name\n```json\n$arguments\n```", "\n"),
    "deepseek_v31": _deepseek("$name<｜tool▁sep｜>$arguments", ""),
    "deepseek_v32": _dsml("function_calls", "invoke", "deepseek_xml"),
    "deepseek_v4": _dsml("tool_calls", "invoke", "deepseek_xml"),
    "deepseek_v41": _dsml(" calls", " invoke", "deepseek_v4_1_xml"),
    "kimi_k2": _section(
        "<|tool_calls_section_begin|>",
        "<|tool_call_begin|>functions.$name:$index"
        "<|tool_call_argument_begin|>$arguments<|tool_call_end|>",
        "<|tool_calls_section_end|>",
        reserved=(*_THINKING, "<|tool_call_begin|>"),
    ),
    "kimi_k3": _section(
        "<|open|>tools<|sep|>",
        '<|open|>call tool="$name" index="$index"<|sep|>$arguments<|close|>call<|sep|>',
        "<|close|>tools<|sep|>",
        style="kimi_k3_xml",
        answer="$text<|close|>response<|sep|>",
        lead="<|close|>response<|sep|>",
        ending="<|close|>message<|sep|>",
        reserved=("<|open|>", "<|close|>"),
    ),
    "minimax_m2": _section(
        "<minimax:tool_call>\n",
        '<invoke name="$name">$arguments</invoke>\n',
        "</minimax:tool_call>",
        style="minimax_xml",
        gap="\n",
        lead="\n",
    ),
    "minimax_m3": _section(
        f"{M3_PREFIX}<tool_call>\n",
        f'{M3_PREFIX}<invoke name="$name">$arguments{M3_PREFIX}</invoke>\n',
        f"{M3_PREFIX}</tool_call>",
        style="minimax_m3_xml",
        reserved=("<mm:think>", "</mm:think>", M3_PREFIX),
    ),
    "cohere": _section(
        "<cofl:tool_calls>",
        '<cofl:tool_call id="$index" name="$name">$arguments</cofl:tool_call>',
        "</cofl:tool_calls>",
        style="cohere_xml",
        reserved=("<|START_THINKING|>", "<|END_THINKING|>"),
    ),
    "gemma4": Format(
        "<|tool_call>",
        "<|tool_call>call:$name$arguments<tool_call|>",
        style="gemma",
        reserved=("<|channel>", "<channel|>"),
        excludes=("<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>"),
    ),
    "functiongemma": Format(
        "<start_function_call>",
        "<start_function_call>call:$name$arguments<end_function_call>",
        style="functiongemma",
        needs=FUNCTIONGEMMA_MARKERS,
    ),
    "openai": Format(
        "",
        tuple(
            f"{head}<|message|>$arguments<|call|>"
            for head in (
                "<|channel|>commentary to=functions.$name<|constrain|>json",
                " to=functions.$name<|channel|>commentary <|constrain|>json",
                " to=functions.$name<|channel|>commentary json",
            )
        ),
        separator="<|start|>assistant",
        placement=Placement.INSTEAD_OF_TEXT,
        answer=tuple(f"<|channel|>final<|message|>$text<|{end}|>" for end in ("return", "end")),
    ),
}
FORMATS = {name: found for names, found in _FORMATS.items() for name in names.split()}


def format_named(name: Any) -> Format:
    if not isinstance(name, str) or name not in FORMATS:
        raise ConstraintError(f"unknown tool format {name!r}; choose from {', '.join(FORMATS)}")
    return FORMATS[name]
