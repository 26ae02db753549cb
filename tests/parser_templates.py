"""For each tool parser that makes no constraint, a chat template in its model's format."""

from chat_turns import AS_JSON, AS_PYTHON, as_elements, read_templates, template_that_writes

_LINES = "<parameter=KEY>\nVALUE\n</parameter>\n"
_PAIRS = "<arg_key>KEY</arg_key><arg_value>VALUE</arg_value>"
_NAMED = '<parameter name="KEY">VALUE</parameter>\n'


def _wrapped(tag):
    call = as_elements(f"<{tag}>\n<function=NAME>\n", _LINES, f"</function>\n</{tag}>")
    return template_that_writes(call, separator="\n")


#: By the id of a real template.
REAL = {
    "llama.cpp/Apertus-8B-Instruct": "apertus",
    "llama.cpp/CohereForAI-c4ai-command-r7b-12-2024-tool_use": "cohere_command4",
    "llama.cpp/GLM-4.6": "glm ling3 poolside_v1",
    "llama.cpp/GLM-4.7-Flash": "hy_v4 spark25",
    "llama.cpp/MiniMax-M2": "minimax-m2",
    "llama.cpp/MiniMax-M3": "minimax_m3 minimax-m3",
    "llama.cpp/ibm-granite-granite-4.0": "ernie45 granite4",
    "llama.cpp/mistralai-Ministral-3-14B-Reasoning-2512": "mistral",
    "llama.cpp/unsloth-Apriel-1.5": "hunyuan_a13b",
    "trl/gemma4": "gemma4",
    "trl/inkling": "inkling",
    "trl/lfm2_2_5_v4": "lfm2",
    "trl/muse_glimmer_v2": "muse muse_glimmer musespark",
    "vllm/tool_chat_template_granite": "granite",
    "vllm/tool_chat_template_xlam_qwen": "xlam",
}
OURS = {
    "dots": template_that_writes(
        as_elements('<invoke name="NAME">\n', _NAMED, "</invoke>\n"),
        "<dots_function_call>\n",
        closing="</dots_function_call>",
    ),
    "gigachat3": template_that_writes(f"<|function_call|>{AS_JSON}"),
    "gigachat35 gigachat4": template_that_writes(
        as_elements(
            '<｜GCML｜invoke name="NAME">\n',
            '<｜GCML｜parameter name="KEY" string="{{ (v is string) | tojson }}">VALUE'
            "</｜GCML｜parameter>\n",
            "</｜GCML｜invoke>\n",
        ),
        "<｜GCML｜tool_calls>\n",
        closing="</｜GCML｜tool_calls>",
    ),
    "granite-20b-fc": template_that_writes(f"<function_call> {AS_JSON}"),
    "hf response_template": template_that_writes(
        "<|use|>{{ c.name }}<|with|>{{ c.arguments | tojson }}<|used|>"
    ),
    "hunyuan hy_v3": template_that_writes(
        as_elements("<tool_call>NAME<tool_sep>\n", _PAIRS + "\n", "</tool_call>\n"),
        "<tool_calls>\n",
        closing="</tool_calls>",
    ),
    "internlm": template_that_writes(f"<|action_start|><|plugin|>{AS_JSON}<|action_end|>"),
    "iquest_q1": template_that_writes(
        as_elements("<iquest_tool_call>NAME", _PAIRS, "</iquest_tool_call>")
    ),
    "k2_horizon": template_that_writes(
        as_elements(
            "<ifm|tool_call>NAME\n", _PAIRS.replace("arg_", "ifm|arg_"), "</ifm|tool_call>"
        ),
        "<ifm|tool_calls>",
        closing="</ifm|tool_calls>",
    ),
    "llama4_pythonic pythonic": template_that_writes(AS_PYTHON, "[", ", ", "]"),
    "minicpm5": template_that_writes(
        as_elements('<function name="NAME">', '<param name="KEY">VALUE</param>', "</function>")
    ),
    "olmo3": template_that_writes(AS_PYTHON, "<function_calls>", "\n", "</function_calls>"),
    "phi4_mini_json": template_that_writes(AS_JSON, "functools[", ", ", "]"),
    "seed_oss": _wrapped("seed:tool_call"),
    "step3": template_that_writes(
        as_elements(
            '<｜tool_call_begin｜>function<｜tool_sep｜><steptml:invoke name="NAME">',
            '<steptml:parameter name="KEY">VALUE</steptml:parameter>',
            "</steptml:invoke><｜tool_call_end｜>",
        ),
        "<｜tool_calls_begin｜>",
        closing="<｜tool_calls_end｜>",
    ),
    "zaya zaya_xml zyphra_xml": _wrapped("zyphra_tool_call"),
}


def template_for(parser, data):
    """`None` for a parser that makes its own constraints, or whose format has its name."""
    for names, template in OURS.items():
        if parser in names.split():
            return template
    found = [key for key, names in REAL.items() if parser in names.split()]
    return read_templates(data)[found[0]]["template"] if found else None


#: Not strict, and with a schema that no model would keep to by chance.
LOCK = {
    "type": "function",
    "function": {
        "name": "lock",
        "parameters": {
            "type": "dict",
            "properties": {"code": {"type": "string", "enum": ["zq-481"]}},
            "required": ["code"],
        },
    },
}
#: Not strict either, and a back-reference cannot be enforced.
TWICE = {
    "type": "function",
    "function": {
        "name": "twice",
        "parameters": {
            "type": "object",
            "properties": {"x": {"type": "string", "pattern": r"(a)\1"}},
        },
    },
}
#: For the parsers that learn a model's format from its tokenizer.
RESPONSE_TEMPLATE = {
    "start_anchor": "<|reply|>",
    "fields": {
        "reasoning_content": {"open": "<think>", "close": "</think>", "content": "text"},
        "content": {"open": "<|say|>", "close": "<|said|>", "content": "text"},
        "tool_calls": {
            "open_pattern": r"<\|use\|>(?P<name>[\w.]+)<\|with\|>",
            "close": "<|used|>",
            "content": "json",
            "repeats": True,
            "transform": {
                "type": "function",
                "function": {"name": "{name}", "arguments": "{content}"},
            },
        },
    },
}
