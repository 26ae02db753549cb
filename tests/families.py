"""For each family of models: its tokens, and a call as its chat template would write it."""

import json
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from support import AWKWARD, allowed_in, byte_tokenizer

from structured_output import ToolCall

M3 = "]<]minimax[>["
BOOKING = {
    "type": "object",
    "properties": {
        "guest": {"type": "string"},
        "seats": {"type": "integer", "minimum": 1, "maximum": 8},
        "area": {"enum": ["inside", "12"]},
        "paid": {"type": "boolean"},
        "note": {"type": ["string", "null"]},
        "dishes": {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
        "bill": {
            "type": "object",
            "properties": {"total": {"type": "number"}, "tip": {"type": "boolean"}},
            "required": ["total"],
            "additionalProperties": False,
        },
    },
    "required": ["guest", "seats"],
    "additionalProperties": False,
}
FIND = {
    "type": "object",
    "properties": {"code": {"type": "string"}},
    "required": ["code"],
    "additionalProperties": False,
}
SCHEMAS = {"book": BOOKING, "book_again": FIND}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": schema, "strict": True}}
    for name, schema in SCHEMAS.items()
]
FULL = ToolCall(
    "book",
    {
        "seats": 2,
        "guest": 'if a < b:\n  say("é\\")\n',
        "area": "12",
        "paid": False,
        "note": None,
        "dishes": ["1", "it's <b>"],
        "bill": {"tip": True, "total": -1.5},
    },
)
SHORT = ToolCall("book_again", {"code": "123"})


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def raw(value):
    return value if isinstance(value, str) else dumps(value)


def type_of(value):
    kinds = {str: "string", bool: "boolean", dict: "object", list: "array", type(None): "null"}
    return kinds.get(type(value), "number")


def each(write, before="", between="", after=""):
    """`write(name, arguments)` gives one call."""
    return lambda calls: before + between.join(write(c.name, c.arguments) for c in calls) + after


def members(write, arguments):
    return "".join(write(key, value) for key, value in arguments.items())


def as_json(before, after, key="arguments"):
    return lambda name, arguments: before + dumps({"name": name, key: arguments}) + after


def qwen(space):
    def member(key, value):
        return f"<parameter={key}>{space}{raw(value)}{space}</parameter>{space}"

    return lambda name, arguments: (
        f"<tool_call>{space}<function={name}>{space}{members(member, arguments)}"
        f"</function>{space}</tool_call>"
    )


def glm(space):
    def member(key, value):
        return f"<arg_key>{key}</arg_key>{space}<arg_value>{raw(value)}</arg_value>{space}"

    return lambda name, given: f"<tool_call>{name}{space}{members(member, given)}</tool_call>"


def dsml(section, space=""):
    def member(key, value):
        tag, is_string = f"｜DSML｜{space}parameter", dumps(isinstance(value, str))
        return f'<{tag} name="{key}" string="{is_string}">{raw(value)}</{tag}>'

    def call(name, arguments):
        inner = "\n".join(member(*pair) for pair in arguments.items())
        return f'<｜DSML｜{space}invoke name="{name}">\n{inner}\n</｜DSML｜{space}invoke>\n'

    return each(call, f"\n\n<｜DSML｜{section}>\n", "", f"</｜DSML｜{section}>")


def deepseek(inner, between):
    def call(name, arguments):
        return f"<｜tool▁call▁begin｜>{inner.format(name, dumps(arguments))}<｜tool▁call▁end｜>"

    return each(call, "<｜tool▁calls▁begin｜>", between, "<｜tool▁calls▁end｜>")


def gemma(quote, value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{k}:{gemma(quote, v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(gemma(quote, item) for item in value) + "]"
    return quote + value + quote if isinstance(value, str) else dumps(value)


def python(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumps(k)}: {python(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(python, value)) + "]"
    return dumps(value) if isinstance(value, str) else repr(value)


def m3(key, value):
    pairs = [("item", item) for item in value] if isinstance(value, list) else None
    pairs = value.items() if isinstance(value, dict) else pairs
    inner = raw(value) if pairs is None else "".join(m3(*pair) for pair in pairs)
    return f"{M3}<{key}>{inner}{M3}</{key}>"


def cohere(key, value):
    kind, inner = "raw" if isinstance(value, str) else "json", raw(value)
    if isinstance(value, dict):
        kind, inner = "dict", members(cohere, value)
    elif isinstance(value, list):
        kind, inner = "list", "".join(cohere(None, item) for item in value)
    name = "" if key is None else f' name="{key}"'
    return f'<cofl:value{name} type="{kind}">{inner}</cofl:value>'


def k3(name, arguments):
    def member(key, value):
        opening = f'<|open|>argument key="{key}" type="{type_of(value)}"<|sep|>'
        return f"{opening}{raw(value)}<|close|>argument<|sep|>"

    inner = members(member, arguments)
    return f'<|open|>call tool="{name}" index="1"<|sep|>{inner}<|close|>call<|sep|>'


def minimax(name, arguments):
    inner = members(lambda k, v: f'<parameter name="{k}">{raw(v)}</parameter>\n', arguments)
    return f'<invoke name="{name}">\n{inner}</invoke>\n'


class Family(NamedTuple):
    format: str
    #: The name that xgrammar has for it.
    theirs: str | None
    #: With spaces between them.
    tokens: str
    write: Callable


_CALL = "<tool_call> </tool_call> <think> </think>"
_GLM = f"{_CALL} <arg_key> </arg_key> <arg_value> </arg_value>"
_DEEPSEEK = " ".join(
    f"<｜tool▁{name}｜>" for name in ("calls▁begin", "calls▁end", "call▁begin", "call▁end", "sep")
)
_HERMES = each(as_json("<tool_call>\n", "\n</tool_call>"), between="\n")
FAMILIES = {
    "llama": Family("llama3_json", "llama", "", each(as_json("", "", "parameters"), between="; ")),
    "hermes": Family("hermes", "qwen_3", "<tool_call> </tool_call>", _HERMES),
    "qwen3": Family("qwen3_json", "qwen_3", _CALL, _HERMES),
    "longcat": Family(
        "longcat",
        None,
        "<longcat_tool_call> </longcat_tool_call>",
        each(as_json("<longcat_tool_call>\n", "\n</longcat_tool_call>"), between="\n"),
    ),
    "exaone": Family("exaone", "exaone", _CALL, each(as_json("<tool_call>", "</tool_call>"))),
    "qwen3-coder": Family("qwen3_coder", "qwen_3_coder", _CALL, each(qwen("\n"), between="\n")),
    "qwen3.5": Family("qwen3_xml", "qwen_3_5", _CALL, each(qwen("\n"), between="\n")),
    "mimo": Family("mimo", "mimo", _CALL, each(qwen(""))),
    "glm-4.5": Family("glm45", "glm_4_7", _GLM, each(glm("\n"), between="\n")),
    "glm-4.7": Family("glm47", "glm_4_7", _GLM, each(glm(""))),
    "deepseek-r1": Family(
        "deepseek_v3",
        "deepseek_r1",
        _DEEPSEEK,
        deepseek("function<｜tool▁sep｜>{}\n```json\n{}\n```", "\n"),
    ),
    "deepseek-v3.1": Family(
        "deepseek_v31", "deepseek_v3_1", _DEEPSEEK, deepseek("{}<｜tool▁sep｜>{}", "")
    ),
    "deepseek-v3.2": Family("deepseek_v32", "deepseek_v3_2", "｜DSML｜", dsml("function_calls")),
    "deepseek-v4": Family("deepseek_v4", "deepseek_v4", "｜DSML｜", dsml("tool_calls")),
    "deepseek-v4.1": Family("deepseek_v41", "deepseek_v4_1", "｜DSML｜", dsml(" calls", " ")),
    "kimi-k2": Family(
        "kimi_k2",
        "kimi",
        "<|tool_calls_section_begin|> <|tool_calls_section_end|> <|tool_call_begin|> "
        "<|tool_call_argument_begin|> <|tool_call_end|>",
        each(
            lambda name, arguments: (
                f"<|tool_call_begin|>functions.{name}:0"
                f"<|tool_call_argument_begin|>{dumps(arguments)}<|tool_call_end|>"
            ),
            "<|tool_calls_section_begin|>",
            after="<|tool_calls_section_end|>",
        ),
    ),
    "kimi-k3": Family(
        "kimi_k3",
        "kimi_k3",
        "<|open|> <|close|> <|sep|>",
        each(
            k3,
            "<|close|>response<|sep|><|open|>tools<|sep|>",
            after="<|close|>tools<|sep|><|close|>message<|sep|>",
        ),
    ),
    "minimax-m2": Family(
        "minimax_m2",
        "minimax",
        "<minimax:tool_call> </minimax:tool_call>",
        each(minimax, "\n<minimax:tool_call>\n", after="</minimax:tool_call>"),
    ),
    "minimax-m3": Family(
        "minimax_m3",
        "minimax_m3",
        f"{M3} <tool_call> </tool_call>",
        each(
            lambda name, given: f'{M3}<invoke name="{name}">{members(m3, given)}{M3}</invoke>\n',
            f"{M3}<tool_call>\n",
            after=f"{M3}</tool_call>",
        ),
    ),
    "cohere": Family(
        "cohere",
        "cohere",
        "<cofl:tool_calls> </cofl:tool_calls> </cofl:value>",
        each(
            lambda name, given: (
                f'<cofl:tool_call id="0" name="{name}">{members(cohere, given)}</cofl:tool_call>'
            ),
            "<cofl:tool_calls>",
            after="</cofl:tool_calls>",
        ),
    ),
    "gemma-4": Family(
        "gemma4",
        "gemma_4",
        '<|tool_call> <tool_call|> <|"|> <|channel> <channel|>',
        each(lambda n, given: f"<|tool_call>call:{n}" + gemma('<|"|>', given) + "<tool_call|>"),
    ),
    "functiongemma": Family(
        "functiongemma",
        None,
        "<start_function_call> <end_function_call> <escape>",
        each(
            lambda name, given: (
                f"<start_function_call>call:{name}{gemma('<escape>', given)}<end_function_call>"
            )
        ),
    ),
    "gpt-oss": Family(
        "openai",
        "harmony",
        "<|channel|> <|message|> <|constrain|> <|start|> <|end|> <|call|> <|return|>",
        each(
            lambda name, given: (
                f" to=functions.{name}<|channel|>commentary json<|message|>{dumps(given)}<|call|>"
            ),
            between="<|start|>assistant",
        ),
    ),
    "mistral": Family(
        "mistral",
        None,
        "[TOOL_CALLS] [ARGS]",
        each(lambda name, given: f"[TOOL_CALLS]{name}[ARGS]{dumps(given)}"),
    ),
    "mistral-nemo": Family(
        "mistral",
        None,
        "[TOOL_CALLS]",
        each(
            lambda name, given: dumps({"name": name, "arguments": given, "id": "abcDEF123"}),
            "[TOOL_CALLS][",
            ", ",
            "]",
        ),
    ),
    "pythonic": Family(
        "pythonic",
        None,
        "",
        each(
            lambda n, given: f"{n}({', '.join(f'{k}={python(v)}' for k, v in given.items())})",
            "[",
            ", ",
            "]",
        ),
    ),
}
CHOICES = ["auto", "none", "required", {"type": "function", "function": {"name": "book"}}]
#: Tokens that straddle the marks of the styles.
_STRADDLING = ["</", ">\n", "\n</", "\n\n", "><", '">', "parameter", "arg_", "item", "a<", "', '"]


@cache
def tokenizer_for(tokens, are_special=True):
    tokenizer = byte_tokenizer([*AWKWARD, *_STRADDLING])
    tokenizer.add_tokens(tokens.split(), special_tokens=are_special)
    return tokenizer


def labelled(options):
    """BFCL lists the right values of each key, and "" if the key may be left out."""
    if isinstance(options, dict):
        right = {key: [v for v in values if v != ""] for key, values in options.items()}
        return {key: labelled(values[0]) for key, values in right.items() if values}
    return list(map(labelled, options)) if isinstance(options, list) else options


def wander(on, grammar, rng, start=""):
    """The text of random tokens, which often open or close something. `start` goes first."""
    ids = on.encode(start)
    ids = ids[: grammar.validate(ids)]
    assert grammar.accept(ids)
    pieces = on.pieces
    while not grammar.is_finished:
        allowed = allowed_in(on.row(grammar)).tolist()
        assert not grammar.error, f"{grammar.error}: {on.vocabulary.decode(ids)!r}"
        wanted = rng.choice([b"<]\n", b"\"'},)", b"ab01", b"[{tn-.", None])
        pool = [t for t in allowed if wanted and (not pieces[t] or pieces[t][0] in wanted)]
        ids.append(rng.choice([t for t in pool if t != on.stop] or allowed))
        assert grammar.accept(ids[-1:]), "the mask allowed a token that accept refused"
    return on.vocabulary.decode(ids[:-1])
