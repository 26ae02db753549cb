"""The ways in which models write a call."""

from typing import Any, NamedTuple

from ..errors import ConstraintError
from ..tokenizer.vocabulary import FUNCTIONGEMMA_MARKERS


class Format(NamedTuple):
    #: The markers around a call. Without them, the calls are the whole output.
    begin: str
    end: str
    #: What stands between calls, where there is no other text.
    separator: str
    #: The token that stands for a quote. Without one, arguments are JSON.
    quote: str = ""


HERMES = Format("<tool_call>", "</tool_call>", "\n")
LLAMA = Format("", "", "; ")
GEMMA = Format(*FUNCTIONGEMMA_MARKERS[:2], "", FUNCTIONGEMMA_MARKERS[2])
BLANKS = " \t\n\r"
#: Llama may write it before its calls.
PYTHON_TAG = "<|python_tag|>"

FORMATS = {"hermes": HERMES, "qwen": HERMES, "llama3_json": LLAMA, "functiongemma": GEMMA}


def format_named(name: Any) -> Format:
    if not isinstance(name, str) or name not in FORMATS:
        raise ConstraintError(f"unknown tool format {name!r}; choose from {', '.join(FORMATS)}")
    return FORMATS[name]
