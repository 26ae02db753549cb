"""The notations, other than JSON, in which models write arguments."""

import keyword
from collections.abc import Mapping
from typing import NamedTuple

from ..errors import UnsupportedError

IDENTIFIER = "[A-Za-z_][A-Za-z0-9_]*"
JSON_CONSTANTS = ("null", "true", "false")


class Brackets(NamedTuple):
    """Like JSON, with other quotes or words."""

    #: The kinds of quote. A string opens and closes with the same one.
    quotes: tuple[str, ...] = ('"',)
    has_escapes: bool = True
    #: The words for null, true and false.
    constants: tuple[str, str, str] = JSON_CONSTANTS
    #: A regex of the keys, if they are written without quotes. For `is_call`, only the outermost.
    names: str = ""
    #: A regex of the keys that a model may make up.
    other_names: str = IDENTIFIER
    #: The outermost object is written `(a=1, b=2)`.
    is_call: bool = False

    @property
    def banned(self) -> tuple[str, ...]:
        """What no string can hold."""
        return () if self.has_escapes else self.quotes


class Elements(NamedTuple):
    """XML-like arguments. A string stands in its element unquoted, and other values as JSON."""

    #: One argument, with `$key` and `$value`, and perhaps `$type` and a `$gap` of whitespace.
    member: str
    #: What `$type` is for each type of JSON. Without it, only the schema tells "1" from 1.
    labels: Mapping[str, str] = {}
    #: One item of an array. With this, arrays and objects are elements too, and not JSON.
    item: str = ""
    #: Whether whitespace may stand between the members of an object.
    has_gaps: bool = True
    #: A line break on either side of a value is not part of it.
    trims: bool = False
    #: What no string can hold, if that is more than the end of its own element.
    markers: tuple[str, ...] = ()
    #: A regex of the keys, and of those that a model may make up.
    names: str = r'(?! )[^<>"\x00-\x1f]*[^<>"\x00-\x20]'
    other_names: str = IDENTIFIER

    @property
    def banned(self) -> tuple[str, ...]:
        return self.markers or (self.member.partition("$value")[2],)


Style = Brackets | Elements

JSON = Brackets()

_BARE_KEY = r'(?! )[^\x00-\x1f:,{}\[\]<"\\]+'
_ATTRIBUTE = r'[^<>"&\x00-\x1f]+'
_TYPES = ("string", "number", "boolean", "null", "object", "array")
_QWEN = "<parameter=$key>$value</parameter>"
_IS_STRING = {name: "true" if name == "string" else "false" for name in _TYPES}
M3_PREFIX = "]<]minimax[>["

#: By the names that structural tags give them, where they have one.
STYLES: dict[str, Style] = {
    "json": JSON,
    "gemma": Brackets(('<|"|>',), has_escapes=False, names=_BARE_KEY),
    "functiongemma": Brackets(
        ("<escape>",), has_escapes=False, names=_BARE_KEY, other_names=_BARE_KEY
    ),
    "python": Brackets(
        ('"', "'"),
        constants=("None", "True", "False"),
        names=r"""[^\s=:,()\[\]{}"'\\]+""",
        other_names=rf"(?!({'|'.join(keyword.kwlist)})\Z){IDENTIFIER}",
        is_call=True,
    ),
    "qwen_xml": Elements(_QWEN, trims=True),
    "mimo_xml": Elements(_QWEN),
    "minimax_xml": Elements('<parameter name="$key">$value</parameter>'),
    "glm_xml": Elements("<arg_key>$key</arg_key>$gap<arg_value>$value</arg_value>"),
    "deepseek_xml": Elements(
        '<｜DSML｜parameter name="$key" string="$type">$value</｜DSML｜parameter>', _IS_STRING
    ),
    "deepseek_v4_1_xml": Elements(
        '<｜DSML｜ parameter name="$key" string="$type">$value</｜DSML｜ parameter>', _IS_STRING
    ),
    "kimi_k3_xml": Elements(
        '<|open|>argument key="$key" type="$type"<|sep|>$value<|close|>argument<|sep|>',
        {name: name for name in _TYPES},
        markers=("<|open|>", "<|close|>", "<|sep|>"),
        names=_ATTRIBUTE,
    ),
    "cohere_xml": Elements(
        '<cofl:value name="$key" type="$type">$value</cofl:value>',
        dict(zip(_TYPES, ("raw", "json", "json", "json", "dict", "list"), strict=True)),
        item='<cofl:value type="$type">$value</cofl:value>',
        names=_ATTRIBUTE,
    ),
    "minimax_m3_xml": Elements(
        f"{M3_PREFIX}<$key>$value{M3_PREFIX}</$key>",
        item=f"{M3_PREFIX}<item>$value{M3_PREFIX}</item>",
        has_gaps=False,
        markers=(M3_PREFIX,),
        names=r'(?![ /])[^<>"\x00-\x1f]*[^<>"\x00-\x20]',
    ),
}


def style_named(name: str) -> Style:
    if name not in STYLES:
        raise UnsupportedError(f"unknown style {name!r:.80}; choose from {', '.join(STYLES)}")
    return STYLES[name]
