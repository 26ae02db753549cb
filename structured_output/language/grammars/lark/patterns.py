"""The smallest parts of a Lark grammar: texts, regexes, tokens, `%regex` and `%json`."""

import re
from typing import Any

from ....errors import ConstraintError
from ... import charset
from ...expr import Expr, runs_of
from ...markers import Markers
from ...regex import parser as regex_parser
from ...regex.tree import Anchor, Character, Place, Tree
from ...regex_classes import FLAGS
from ..surroundings import Surroundings
from .syntax import Pattern

_ESCAPE = re.compile(
    r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U(00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|(.))"
)
_LARK_ESCAPES = dict(zip('nftr"\\', '\n\f\t\r"\\', strict=True))
_JSON_ESCAPES = _LARK_ESCAPES | {"/": "/", "b": "\b"}
_ENDS = ([Anchor(Place.END)], [Anchor(Place.NEAR_END)])
_USUAL_SETTINGS = {
    "item_separator": ",",
    "key_separator": ":",
    "whitespace_pattern": None,
    "json_allowed_escapes": None,
}
_CHUNKS = {"substring_chars": r"(?s).", "substring_words": r"\s+|\w+|[^\s\w]+"}


def pattern_tree(pattern: Pattern, dialect: str) -> Tree:
    flags = sum({int(FLAGS.get(letter, 0)) for letter in pattern.flags})
    if pattern.is_regex:
        # A terminal is matched whole, so anchors at its ends say nothing.
        tree = regex_parser.parse(pattern.source, flags)
        return tree[tree[:1] == [Anchor(Place.START)] : len(tree) - (tree[-1:] in _ENDS)]
    value = _unescaped(pattern.source, dialect)
    if pattern.last is None:
        return regex_parser.literal(value, flags)
    last = _unescaped(pattern.last, dialect)
    if len(value) != 1 or len(last) != 1 or last < value:
        raise ConstraintError("a range must go from one character up to another")
    return [Character(charset.from_ranges([(ord(value), ord(last))]))]


def _unescaped(source: str, dialect: str) -> str:
    """A backslash that starts no escape stands for itself."""
    named = _LARK_ESCAPES if dialect == "lark" else _JSON_ESCAPES

    def meaning(found: re.Match[str]) -> str:
        if found[4] and found[4] in "xuU":
            raise ConstraintError(f"the escape {found[0]} lacks its digits")
        return named.get(found[4], found[0]) if found[4] else chr(int(found[0][2:], 16))

    halves = _ESCAPE.sub(meaning, source).encode("utf-16", "surrogatepass")
    return halves.decode("utf-16", "surrogatepass")


def token_language(spelling: str, markers: Markers) -> Expr:
    """The language of `<name>`, `<[7]>`, `<[1-3,7]>`, `<[^7]>` or `<[*]>`."""
    if not spelling.startswith("<["):
        return markers.token(spelling)
    listed = "".join(spelling[2:-2].split())
    if listed == "*":
        return markers.any_token(())
    ids: set[int] = set()
    for part in listed.removeprefix("^").split(","):
        found = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", part)
        if not found or int(found[1]) > int(found[2] or found[1]):
            raise ConstraintError(f"expected the ids of tokens, or ranges of them, in {spelling}")
        ids.update(range(int(found[1]), markers.token_id(int(found[2] or found[1])) + 1))
    return markers.any_token(ids) if listed.startswith("^") else markers.token_set(ids)


def substring_language(specification: Any) -> Expr:
    """The language of `%regex`, from its JSON value."""
    match [*specification.items()] if isinstance(specification, dict) else None:
        case [("substring_chunks", [*chunks])] if all(isinstance(one, str) for one in chunks):
            return runs_of(chunks)
        case [("substring_chars" | "substring_words" as kind, str(source))]:
            return runs_of(re.findall(_CHUNKS[kind], source))
    raise ConstraintError(
        "%regex takes one of substring_chunks, with a list of texts, and substring_words or "
        "substring_chars, with a text"
    )


def json_language(schema: Any, surroundings: Surroundings) -> Expr:
    if not isinstance(schema, dict | bool):
        raise ConstraintError("%json takes a schema")
    settings = schema.get("x-guidance") if isinstance(schema, dict) else None
    settings = settings if isinstance(settings, dict) else {}
    for name, usual in _USUAL_SETTINGS.items():
        if settings.get(name, usual) != usual:
            raise ConstraintError(f"x-guidance's {name} is not supported; remove it")
    is_compact = settings.get("whitespace_flexible") is False
    return surroundings.document(schema, **({"whitespace": 0} if is_compact else {}))
