"""Structural tags: free text with constrained islands, in the format of xgrammar and vLLM."""

from collections.abc import Callable, Iterator
from typing import Any

from ..errors import ConstraintError, UnsupportedError, relocated
from .expr import (
    ANY_CHAR,
    ANY_TEXT,
    EMPTY,
    Expr,
    Text,
    alt,
    both,
    containing,
    lexeme,
    literals,
    negate,
    optional,
    repeat,
    seq,
    text,
)
from .limits import MAX_REPEAT, checkpoint

# Fields that would change the language, with the only value of each that is supported.
_FIXED = {"style": "json", "any_order": False, "max_tokens": None, "max_chars": None}

# Free text may be one greedy lexeme only where no other reading competes for it (alone) and, if
# no marker closes it, where nothing follows either (at the end).
_CONTESTED, _ALONE, _END = range(3)


class _Node:
    """One object of the specification, which knows its own place for error messages."""

    def __init__(self, value: Any, pointer: str) -> None:
        self.pointer = pointer
        if not isinstance(value, dict):
            raise ConstraintError(f"{pointer}: expected an object")
        self.fields: dict[str, Any] = value

    def get(self, name: str, kinds: Any, default: Any = None) -> Any:
        value = self.fields.get(name, default)
        if not isinstance(value, kinds):
            problem = "has the wrong type" if name in self.fields else "is missing"
            raise ConstraintError(f"{self.pointer}: '{name}' {problem}")
        return value

    def child(self, name: str) -> "_Node":
        return _Node(self.get(name, dict), f"{self.pointer}/{name}")

    def children(self, name: str) -> list["_Node"]:
        return [_Node(v, f"{self.pointer}/{name}/{i}") for i, v in enumerate(self.get(name, list))]

    def strings(self, name: str, default: list[str] | None = None) -> list[str]:
        values: list[str] = self.get(name, list, default)
        if not all(value and isinstance(value, str) for value in values):
            raise ConstraintError(f"{self.pointer}/{name}: expected non-empty strings")
        return values


class TagReader:
    """`embed(kind, value)` reads a schema, regex, grammar or token inside a tag, and `spell`
    splits a marker into text and control tokens."""

    def __init__(self, embed: Callable[..., Expr], spell: Callable[[str], list[Expr]]) -> None:
        self._embed = embed
        self._spell = spell

    def language(self, specification: Any) -> Expr:
        root = _Node(specification, "#")
        if "structures" in root.fields:
            return self._triggered(root, root.children("structures"), _END)
        return self._format(root.child("format") if "format" in root.fields else root, _END)

    def _format(self, node: _Node, setting: int = _CONTESTED) -> Expr:
        checkpoint()
        for name, supported in _FIXED.items():
            if node.fields.get(name, supported) != supported:
                raise UnsupportedError(f"{node.pointer}/{name}: this option cannot be enforced")
        match kind := node.get("type", str):
            case "const_string":
                return self._marker(node, "value")
            case "json_schema":
                if node.strings("excludes", []):
                    raise UnsupportedError(f"{node.pointer}/excludes: use a 'pattern' instead")
                limit = node.get("max_whitespace_cnt", int | None)
                options = {} if limit is None else {"whitespace": max(limit, 0)}
                return self._embedded(node, kind, "json_schema", dict | bool, **options)
            case "regex":
                return self._embedded(node, kind, "pattern", str)
            case "grammar":
                return self._embedded(node, kind, "grammar", str)
            case "token":
                return self._embedded(node, kind, "token", str | int)
            case "any_text":
                return text_without(node.strings("excludes", []))
            case "sequence":
                items = node.children("elements")
                return seq(*map(self._format, items, _settings(items, setting)))
            case "or":
                return alt(*map(self._format, node.children("elements")))
            case "optional" | "star" | "plus" | "repeat":
                return repeat(self._format(node.child("content")), *_counts(node, kind))
            case "tag":
                return self._tag(node, setting)
            case "triggered_tags":
                return self._triggered(node, node.children("tags"), setting)
            case "tags_with_separator":
                tag = alt(*(self._tag(item) for item in node.children("tags")))
                more = repeat(seq(self._marker(node, "separator"), tag))
                tags = tag if node.get("stop_after_first", bool, False) else seq(tag, more)
                return tags if node.get("at_least_one", bool, False) else optional(tags)
        raise UnsupportedError(f"{node.pointer}/type: the format '{kind}' is not supported")

    def _embedded(self, node: _Node, kind: str, field: str, kinds: Any, **options: int) -> Expr:
        value = node.get(field, kinds)
        try:
            return self._embed(kind, value, **options)
        except ConstraintError as error:
            raise type(error)(relocated(error, f"{node.pointer}/{field}")) from None

    def _marker(self, node: _Node, name: str) -> Expr:
        value = node.get(name, str | dict)
        return (
            seq(*self._spell(value)) if isinstance(value, str) else self._format(node.child(name))
        )

    def _tag(self, node: _Node, setting: int = _CONTESTED) -> Expr:
        return seq(self._marker(node, "begin"), self._after_begin(node, setting))

    def _after_begin(self, node: _Node, setting: int) -> Expr:
        end = node.get("end", str | list | dict)
        ends = [end] if isinstance(end, str) else end if type(end) is list else []
        if not all(isinstance(one, str) for one in ends):
            raise ConstraintError(f"{node.pointer}/end: expected strings")
        closing = alt(*(seq(*self._spell(e)) for e in ends)) if ends else self._marker(node, "end")
        if "schema" in node.fields:
            return seq(self._embedded(node, "json_schema", "schema", dict | bool), closing)
        content = node.child("content")
        body = self._format(content)
        if content.fields["type"] != "any_text" or not closing.regular or closing.nullable:
            return seq(body, closing)
        closed = both(seq(body, closing), ends_at_first(closing))
        return closed if setting == _CONTESTED else lexeme(closed)

    def _triggered(self, node: _Node, tags: list[_Node], setting: int) -> Expr:
        triggers, excludes = node.strings("triggers"), node.strings("excludes", [])
        free = text_without(triggers + excludes)
        leading = both(text_without(excludes), ends_at_first(literals(triggers)))
        begins = sorted(tag.get("begin", str) for tag in tags)
        inner = _CONTESTED if any(map(str.startswith, begins[1:], begins)) else setting
        greedy: Callable[[Expr], Expr] = lexeme if setting == _END else seq
        by_opening: dict[Expr, list[Expr]] = {}
        for tag in tags:
            begin = tag.get("begin", str)
            trigger = min((t for t in triggers if begin.startswith(t)), key=len, default=None)
            if trigger is None:
                raise ConstraintError(f"{tag.pointer}/begin: it starts with none of the triggers")
            first, *rest = self._spell(begin)
            if isinstance(first, Text) and first.value.startswith(trigger):
                opening = greedy(both(seq(ANY_TEXT, text(trigger)), leading))
                rest.insert(0, text(first.value[len(trigger) :]))
            elif isinstance(first, Text):
                opening = greedy(both(free, seq(ANY_TEXT, first)))
            else:
                opening = seq(greedy(free), first)
            by_opening.setdefault(opening, []).append(seq(*rest, self._after_begin(tag, inner)))
        island = alt(*(seq(opening, alt(*rests)) for opening, rests in by_opening.items()))
        tail = greedy(free)
        single = node.get("stop_after_first", bool, False)
        if node.get("at_least_one", bool, False):
            return seq(alt(*map(self._tag, tags)), EMPTY if single else seq(repeat(island), tail))
        return alt(island, tail) if single else seq(repeat(island), tail)


def _settings(items: list[_Node], setting: int) -> Iterator[int]:
    """An element has the text to itself as long as each one before it had a definite end."""
    for item in items:
        yield setting if item is items[-1] else min(setting, _ALONE)
        end = item.fields.get("end") if item.fields.get("type") == "tag" else None
        if item.fields.get("type") not in ("const_string", "token") and not (
            end and type(end) is not list
        ):
            setting = _CONTESTED


def _counts(node: _Node, kind: str) -> tuple[int, int | None]:
    if kind != "repeat":
        return {"optional": (0, 1), "star": (0, None), "plus": (1, None)}[kind]
    low, high = node.get("min", int), node.get("max", int)
    if not (0 <= low <= MAX_REPEAT and (high == -1 or low <= high <= MAX_REPEAT)):
        raise ConstraintError(f"{node.pointer}: counts must be in order, at most {MAX_REPEAT:,}")
    return low, None if high == -1 else high


def text_without(banned: list[str]) -> Expr:
    return negate(containing(literals(banned)))


def ends_at_first(marker: Expr) -> Expr:
    """The texts in which nothing follows a marker."""
    return negate(seq(ANY_TEXT, marker, ANY_CHAR, ANY_TEXT))
