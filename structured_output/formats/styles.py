"""The notations, other than JSON, in which models write arguments."""

import keyword
from typing import NamedTuple

from ..errors import UnsupportedError

#: The words for null, true and false.
Constants = tuple[str, str, str]

IDENTIFIER = "[A-Za-z_][A-Za-z0-9_]*"
#: Such as `max_size` or `Content-Type`.
_PLAIN_KEY = "[A-Za-z_][A-Za-z0-9_.-]*"
BARE_KEY = r'(?! )[^\x00-\x1f:,{}\[\]<"\\]+'
JSON_CONSTANTS = ("null", "true", "false")
PYTHON_CONSTANTS = ("None", "True", "False")
TYPES = ("string", "number", "boolean", "null", "object", "array")


class Brackets(NamedTuple):
    """Like JSON, with other quotes or words."""

    #: The kinds of quote. A string opens and closes with the same one.
    quotes: tuple[str, ...] = ('"',)
    has_escapes: bool = True
    #: A string that has no backslash may hold line breaks and tabs as they are.
    has_raw_breaks: bool = False
    constants: Constants = JSON_CONSTANTS
    #: These may be used too, for a value that is a whole argument.
    argument_constants: Constants | None = None
    #: A regex of the keys, if they are written without quotes. For `is_call`, only the outermost.
    names: str = ""
    #: A regex of the keys that a model may make up.
    other_names: str = _PLAIN_KEY
    #: The outermost object is written `(a=1, b=2)`.
    is_call: bool = False

    @property
    def banned(self) -> tuple[str, ...]:
        """What no string can hold."""
        return () if self.has_escapes else self.quotes


JSON = Brackets()
PYTHON_VALUES = Brackets(('"', "'"), constants=PYTHON_CONSTANTS)
PYTHON_CALL = PYTHON_VALUES._replace(
    names=r"""[^\s=:,()\[\]{}"'\\]+""",
    other_names=rf"(?!({'|'.join(keyword.kwlist)})\Z){IDENTIFIER}",
    is_call=True,
)


class Elements(NamedTuple):
    """XML-like arguments. A string stands in its element unquoted."""

    #: One argument, with `$key` and `$value`, and perhaps `$type` and a `$gap` of whitespace.
    member: str
    #: Pairs of a type of JSON and its `$type`. Without them, only the schema tells "1" from 1.
    labels: tuple[tuple[str, str], ...] = ()
    #: How the other values are written inside their element.
    values: Brackets = JSON
    argument_constants: Constants | None = None
    #: One item of an array. With this, arrays and objects are elements too.
    item: str = ""
    #: Whether whitespace may stand between the members of an object.
    has_gaps: bool = True
    #: A line break on either side of a value is not part of it.
    trims: bool = False
    #: A string may stand between these two marks, as in XML's CDATA sections.
    wrapper: tuple[str, str] | None = None
    #: With these, an element's closing mark ends a string only if one of them follows.
    ends_before: tuple[str, ...] = ()
    #: What no string can hold, if that is more than the end of its own element.
    markers: tuple[str, ...] = ()
    #: A regex of the keys, and of those that a model may make up.
    names: str = r'(?! )[^<>"\x00-\x1f]*[^<>"\x00-\x20]'
    other_names: str = _PLAIN_KEY

    @property
    def closer(self) -> str:
        """The mark after a value, up to any key in it."""
        return self.member.partition("$value")[2].partition("$key")[0]

    @property
    def banned(self) -> tuple[str, ...]:
        return self.markers or tuple(self.closer + after for after in self.ends_before or [""])

    @property
    def item_key(self) -> str | None:
        """The key that a member would need to look like an item, as `item` does in `<item>`."""
        before, _, after = self.member.partition("$value")[0].partition("$key")
        start = self.item.partition("$value")[0]
        is_alike = start.startswith(before) and start.endswith(after)
        return start.removeprefix(before).removesuffix(after) if is_alike else None

    @property
    def spellings(self) -> tuple[Constants, ...]:
        """Each set of words that an element's whole text may be one of."""
        return tuple(filter(None, (self.values.constants, self.argument_constants)))

    def labels_of(self, kind: str) -> list[str]:
        return [label for own, label in self.labels if own == kind]

    def on_lines(self, end: str) -> "Elements":
        """Lets a string hold the closing mark in mid-line. `end` follows the last element."""
        marks = (self.member.partition("$key")[0], end)
        return self._replace(ends_before=("\n", "\r", *marks, *(f" {mark}" for mark in marks)))


Style = Brackets | Elements

_ATTRIBUTE = r'[^<>"&\x00-\x1f]+'
_QWEN = "<parameter=$key>$value</parameter>"
QWEN_XML = Elements(_QWEN, trims=True)
GEMMA = Brackets(('<|"|>',), has_escapes=False, names=BARE_KEY)
_IS_STRING = tuple((name, "true" if name == "string" else "false") for name in TYPES)
M3_PREFIX = "]<]minimax[>["
#: For a key that is its element's name, where a slash would make a closing tag.
TAG_NAME = r'(?![ /])[^<>"\x00-\x1f]*[^<>"\x00-\x20]'

#: By the names that structural tags give them, where they have one.
STYLES: dict[str, Style] = {
    "json": JSON,
    "gemma": GEMMA,
    "functiongemma": GEMMA._replace(quotes=("<escape>",), other_names=BARE_KEY),
    "python": PYTHON_CALL,
    "qwen_xml": QWEN_XML,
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
        tuple(zip(TYPES, TYPES, strict=True)),
        markers=("<|open|>", "<|close|>", "<|sep|>"),
        names=_ATTRIBUTE,
    ),
    "cohere_xml": Elements(
        '<cofl:value name="$key" type="$type">$value</cofl:value>',
        tuple(zip(TYPES, ("raw", "json", "json", "json", "dict", "list"), strict=True)),
        item='<cofl:value type="$type">$value</cofl:value>',
        names=_ATTRIBUTE,
    ),
    "minimax_m3_xml": Elements(
        f"{M3_PREFIX}<$key>$value{M3_PREFIX}</$key>",
        item=f"{M3_PREFIX}<item>$value{M3_PREFIX}</item>",
        has_gaps=False,
        markers=(M3_PREFIX,),
        names=TAG_NAME,
    ),
}


def style_named(name: str) -> Style:
    if name not in STYLES:
        raise UnsupportedError(f"unknown style {name!r:.80}; choose from {', '.join(STYLES)}")
    return STYLES[name]
