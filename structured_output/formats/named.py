"""The formats of calls that have a name."""

from typing import Any, Protocol

from ..errors import ConstraintError
from .styles import GEMMA, M3_PREFIX, PYTHON_CALL, PYTHON_CONSTANTS, QWEN_XML, STYLES
from .tool_calls import Format, Placement

#: For a model whose chat template shows no calls.
FALLBACK = "hermes"
#: What starts a call, what ends it, and what stands for a quote.
FUNCTIONGEMMA_MARKERS = "<start_function_call>", "<end_function_call>", "<escape>"


def _section(opening: str, call: str, closing: str, **fields: Any) -> Format:
    """Calls that stand together, after any text."""
    usual = Format(opening.strip(), call, "", opening, closing, Placement.AFTER_TEXT)
    return usual._replace(thinking=_THINKING, reserved=_THINKING)._replace(**fields)


def _tagged_json(tag: str, space: str = "\n", **fields: Any) -> Format:
    call = f"<{tag}>{space}{_JSON_CALL}{space}</{tag}>"
    return Format(f"<{tag}>", call, space, thinking=_THINKING, **fields)


def _dsml(section: str, invoke: str, style: str) -> Format:
    return _section(
        f"<｜DSML｜{section}>\n",
        f'<｜DSML｜{invoke} name="$name">$arguments</｜DSML｜{invoke}>\n',
        f"</｜DSML｜{section}>",
        style=STYLES[style],
        gap="\n\n?",
        lead="\n\n",
    )


def _deepseek(call: str, separator: str) -> Format:
    call = f"<｜tool▁call▁begin｜>{call}<｜tool▁call▁end｜>"
    return _section("<｜tool▁calls▁begin｜>", call, "<｜tool▁calls▁end｜>", separator=separator)


_THINKING = ("<think>", "</think>")
_JSON_CALL = '{"name": "$name", "arguments": $arguments}'
_PYTHONIC = Format(
    "[",
    "$name$arguments",
    separator=(", ", ","),
    opening="[",
    closing="]",
    placement=Placement.INSTEAD_OF_TEXT,
    style=PYTHON_CALL,
    gap=" ?",
    name_ends="()[],='",
)
_NEXT_MESSAGE = "<|start|>assistant"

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
    "pythonic llama4_pythonic": _PYTHONIC,
    "lfm2": _PYTHONIC._replace(
        marker="<|tool_call_start|>",
        opening="<|tool_call_start|>[",
        closing="]<|tool_call_end|>",
        placement=Placement.AMONG_TEXT,
        thinking=_THINKING,
    ),
    "mistral": Format(
        "[TOOL_CALLS]",
        ("[TOOL_CALLS]$name[ARGS]$arguments", "[TOOL_CALLS]$name[CALL_ID]$id[ARGS]$arguments"),
        placement=Placement.AFTER_TEXT,
        thinking=("[THINK]", "[/THINK]"),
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
        separator=("\n", "", "\n\n"),
        style=QWEN_XML.on_lines("</function>")._replace(argument_constants=PYTHON_CONSTANTS),
        gap="\n\n?",
        ending=("", "\n"),
        thinking=_THINKING,
        reserved=_THINKING,
    ),
    "mimo": Format(
        "<tool_call>",
        "<tool_call><function=$name>$arguments</function></tool_call>",
        style=STYLES["mimo_xml"],
        thinking=_THINKING,
        reserved=(*_THINKING, "</tool_call>", "<function="),
    ),
    "glm45 glm47 ling3": Format(
        "<tool_call>",
        "<tool_call>$name$arguments</tool_call>",
        separator=("", "\n"),
        style=STYLES["glm_xml"],
        gap="\n?",
        thinking=_THINKING,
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
        style=STYLES["kimi_k3_xml"],
        answer="$text<|close|>response<|sep|>",
        preamble="$text<|close|>response<|sep|>",
        lead="<|close|>response<|sep|>",
        thinking=None,
        ending="<|close|>message<|sep|>",
        reserved=("<|open|>", "<|close|>"),
    ),
    "minimax_m2": _section(
        "<minimax:tool_call>\n",
        '<invoke name="$name">$arguments</invoke>\n',
        "</minimax:tool_call>",
        style=STYLES["minimax_xml"],
        gap="\n",
        lead=("\n", "\n\n", "\n\n\n"),
    ),
    "minimax_m3": _section(
        f"{M3_PREFIX}<tool_call>\n",
        f'{M3_PREFIX}<invoke name="$name">$arguments{M3_PREFIX}</invoke>\n',
        f"{M3_PREFIX}</tool_call>",
        style=STYLES["minimax_m3_xml"],
        thinking=("<mm:think>", "</mm:think>"),
        reserved=("<mm:think>", "</mm:think>", M3_PREFIX),
    ),
    "cohere": _section(
        "<cofl:tool_calls>",
        '<cofl:tool_call id="$index" name="$name">$arguments</cofl:tool_call>',
        "</cofl:tool_calls>",
        style=STYLES["cohere_xml"],
        thinking=("<|START_THINKING|>", "<|END_THINKING|>"),
        reserved=("<|START_THINKING|>", "<|END_THINKING|>"),
    ),
    "gemma4": Format(
        "<|tool_call>",
        "<|tool_call>call:$name$arguments<tool_call|>",
        style=GEMMA._replace(argument_constants=("None", "true", "false")),
        thinking=("<|channel>", "<channel|>"),
        reserved=("<|channel>", "<channel|>"),
        excludes=("<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>"),
    ),
    "functiongemma": Format(
        "<start_function_call>",
        "<start_function_call>call:$name$arguments<end_function_call>",
        style=STYLES["functiongemma"],
        needs=FUNCTIONGEMMA_MARKERS,
    ),
    "openai": Format(
        "",
        tuple(
            f"{head}<|message|>$arguments"
            for head in (
                "<|channel|>commentary to=functions.$name<|constrain|>json",
                "<|channel|>commentary to=functions.$name <|constrain|>json",
                " to=functions.$name<|channel|>commentary <|constrain|>json",
                " to=functions.$name<|channel|>commentary json",
            )
        ),
        separator=f"<|call|>{_NEXT_MESSAGE}",
        closing="<|call|>",
        placement=Placement.INSTEAD_OF_TEXT,
        answer=tuple(f"<|channel|>final<|message|>$text<|{end}|>" for end in ("return", "end")),
        preamble=f"<|channel|>commentary<|message|>$text<|end|>{_NEXT_MESSAGE}",
        thinking=("<|channel|>analysis<|message|>", f"<|end|>{_NEXT_MESSAGE}"),
    ),
}
FORMATS = {name: found for names, found in _FORMATS.items() for name in names.split()}


class ModelsOwn(Protocol):
    """A `ChatFormat`."""

    @property
    def calls(self) -> Format | None: ...


class _Unknown:
    calls = None


#: For where `None` would mean that tools are not called at all. An engine puts in its model's own.
UNKNOWN: ModelsOwn = _Unknown()


def format_of(given: str | ModelsOwn | Format | None) -> Format | None:
    """`None` if that says nothing of calls."""
    if isinstance(given, str) and given in FORMATS:
        return FORMATS[given]
    found = getattr(given, "calls", given)
    if not isinstance(found, Format | None):
        raise ConstraintError(
            f"unknown tool format {given!r:.80}; pass a ChatFormat, or one of {', '.join(FORMATS)}"
        )
    return found
