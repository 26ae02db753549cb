"""Strings and bytes, as Pydantic validates them."""

import re
import string
import sys
from collections.abc import Callable
from functools import lru_cache

from pydantic_core import SchemaValidator, core_schema

from ...language import charset
from ...language.regex_classes import inline_flags, unicode_class
from ..texts.formats import HEX
from .basics import Core, Rule, class_of, counts, matching

_BASE64 = string.ascii_uppercase + string.ascii_lowercase + string.digits
_ASCII = r"[\x00-\x7f]*"
_CLASS = r"\[\^?\]?(?:{inner}\\.|[^\]\\])*+\]"
_ESCAPE = r"\\[pP](?:\{[^}]*\}|.)|\\."
# Only in Rust's syntax can one class stand inside another.
_ATOMS = {
    "rust-regex": re.compile(
        f"{_CLASS.format(inner=_CLASS.format(inner='') + '|')}|{_ESCAPE}", re.S
    ),
    "python-re": re.compile(f"{_CLASS.format(inner='')}|{_ESCAPE}", re.S),
}
#: The classes that mean something else to Pydantic than in a JSON Schema. `\d` stays 0-9.
_DIFFERS = re.compile(r"\\[DwWsSpP]|^\[\^.*\\d|^\[.*(?:\[|&&|--|~~)|^\[\^?\]", re.S)
_BLOCK = 4096


def string_rule(core: Core, config: Core) -> Rule:
    """The rule for a `str`, with its pattern translated into JSON Schema's syntax."""
    core = {k.removeprefix("str_"): v for k, v in config.items() if k.startswith("str_")} | {**core}
    patterns = [f"^{_ASCII}$"] if core.get("ascii_only") else []
    if "pattern" in core:
        patterns += _respelled(
            core["pattern"], core.get("regex_engine", config.get("regex_engine"))
        )
    if core.get("strip_whitespace") and (patterns or core.get("min_length")):
        # The other conditions are on what is left after stripping, so nothing may be stripped.
        edge = class_of(charset.complement(_members(r"\s", "rust-regex", 0)))
        patterns.append(rf"^(?:{edge}(?:[\s\S]*{edge})?)?$")
    conditions = {"allOf": [{"pattern": pattern} for pattern in patterns]} if patterns else {}
    return {"type": "string", **counts(core, "Length"), **conditions}


def _respelled(pattern: str | re.Pattern[str], engine: str | None) -> list[str]:
    """Patterns in JSON Schema's syntax. A string that matches them all matches `pattern`."""
    flags, prefix = 0, ""
    if isinstance(pattern, re.Pattern):
        flags, prefix, engine = pattern.flags & re.ASCII, inline_flags(pattern), "python-re"
        pattern = pattern.pattern
    own = engine or "rust-regex"
    also: list[str] = []

    def respell(found: re.Match[str]) -> str:
        atom = found[0]
        if atom in (r"\b", r"\B") and not flags:
            # The matcher finds the ends of words as Python does, so the two must agree on letters.
            ours, theirs = unicode_class(r"\w"), _members(r"\w", own, flags)
            disputed = charset.difference(
                charset.union(ours, theirs), charset.intersection(ours, theirs)
            )
            also[:] = [f"^{class_of(charset.complement(disputed))}*$"]
            return f"(?u:{atom})"
        return class_of(_members(atom, own, flags)) if _DIFFERS.search(atom) else atom

    return [prefix + _ATOMS[own].sub(respell, pattern), *also]


@lru_cache(maxsize=256)
def _members(atom: str, engine: str, flags: int) -> charset.CharSet:
    """The characters of a class, by asking the engine: each has its own version of Unicode."""

    def test_for(source: str) -> Callable[[str], object]:
        if engine == "python-re":
            return re.compile(source.replace(r"\z", r"\Z"), flags).search
        return SchemaValidator(core_schema.str_schema(pattern=source)).isinstance_python

    has_some, has_only = test_for(atom), test_for(rf"\A(?:{atom})+\z")
    blocks = [
        (start, min(start + _BLOCK, end))
        for first, end in ((0, 0xD800), (0xE000, sys.maxunicode + 1))
        for start in range(first, end, _BLOCK)
    ]
    found = []
    for start, end in blocks:
        block = "".join(map(chr, range(start, end)))
        if has_only(block):
            found.append((start, end - 1))
        elif has_some(block):
            middle = (start + end) // 2
            blocks += [(start, middle), (middle, end)]
    return charset.from_ranges(found)


def bytes_rule(core: Core, config: Core) -> Rule:
    least, most = core.get("min_length") or 0, core.get("max_length")
    match config.get("val_json_bytes", "utf8"):
        case "base64":
            return base64_rule(core, "-_", is_text=False)
        case "hex":
            return matching(f"(?:{HEX}{{2}}){{{least},{'' if most is None else most}}}")
    # In ASCII, a length in characters is the length in bytes.
    rule = {"type": "string"} if most is None else matching(_ASCII)
    return rule | counts(core, "Length")


def base64_rule(core: Core, last_letters: str, is_text: bool) -> Rule:
    """The lengths are those of the decoded bytes. With `is_text` they are ASCII, so valid UTF-8."""

    def letter(top_bit_of_a_byte: int, unused_bits: int = 0) -> str:
        banned = top_bit_of_a_byte * is_text | unused_bits
        alphabet = enumerate(_BASE64 + last_letters)
        return class_of(charset.of(each for value, each in alphabet if not value & banned))

    whole = letter(32) + letter(8) + letter(2) + letter(0)
    tails = ["", letter(32) + letter(0, 15) + "==", letter(32) + letter(8) + letter(0, 3) + "="]
    least, most = core.get("min_length") or 0, core.get("max_length")
    forms = []
    for size, tail in enumerate(tails):
        low, high = max(-((size - least) // 3), 0), None if most is None else (most - size) // 3
        if high is None or low <= high:
            forms.append(f"(?:{whole}){{{low},{'' if high is None else high}}}{tail}")
    return matching("|".join(forms) or "[]")


def uuid_rule(core: Core, _: Core) -> Rule:
    version = core.get("version")
    third, fourth = (version, "[89abAB]") if version else (HEX, HEX)
    return matching(f"{HEX}{{8}}-{HEX}{{4}}-{third}{HEX}{{3}}-{fourth}{HEX}{{3}}-{HEX}{{12}}")
