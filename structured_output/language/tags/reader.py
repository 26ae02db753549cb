"""Structural tags: free text with constrained parts, in the format of xgrammar and vLLM."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NamedTuple

from ...errors import ConstraintError, UnsupportedError, relocated
from ..expr import (
    ANY_CHAR,
    EMPTY,
    Expr,
    alt,
    both,
    lexeme,
    optional,
    repeat,
    seq,
)
from ..free_text import FreeText, ends_at_first
from ..grammars.dialects import grammar_language
from ..grammars.surroundings import Surroundings
from ..limits import checkpoint
from ..markers import Markers
from ..regex.lowering import regex_language
from .nodes import Node

_TAG_STYLES = {"qwen_xml_parameter": "qwen_xml"}


class _Room(IntEnum):
    """Whether a backend's greedy lexer may take free text in one piece."""

    #: Another reading competes for the text, so it may not.
    CONTESTED = 0
    #: It may if a marker closes the text.
    ALONE = 1
    #: Nothing follows, so it may.
    END = 2


class _Context(NamedTuple):
    room: _Room = _Room.CONTESTED
    #: What ends the tag around it, which free text cannot hold: texts, or the id of a token.
    ends: tuple[str | int, ...] = ()

    @property
    def contested(self) -> "_Context":
        return self._replace(room=_Room.CONTESTED)


class TagReader:
    """`document(schema, **options)` gives the language of a JSON Schema. `closed` is an option."""

    def __init__(self, document: Callable[..., Expr], markers: Markers, closed: bool) -> None:
        self._document, self._markers, self._closed = document, markers, closed

    def language(self, specification: Any) -> Expr:
        root, context = Node(specification, "#"), _Context(_Room.END)
        if "structures" in root.fields:
            return self._triggered(root, root.children("structures"), context)
        return self._format(root.child("format") if "format" in root.fields else root, context)

    def _format(self, node: Node, context: _Context) -> Expr:
        checkpoint()
        markers = self._markers
        match kind := node.get("type", str):
            case "const_string":
                return self._marker(node, "value")
            case "json_schema" | "qwen_xml_parameter":
                ends = [end for end in context.ends if isinstance(end, str)]
                return self._schema(node, "json_schema", _TAG_STYLES.get(kind, "json"), ends)
            case "regex":
                with _reading(node, "pattern", str) as pattern:
                    return markers.with_controls(regex_language(pattern))
            case "grammar":
                with _reading(node, "grammar", str) as grammar:
                    return markers.with_controls(
                        grammar_language(grammar, Surroundings(markers, self._document))
                    )
            case "token":
                with _reading(node, "token", str | int) as name:
                    return markers.token(name)
            case "any_text":
                return self._any_text(node, context)
            case "exclude_token":
                return self._any_token(node, context)
            case "any_tokens":
                return repeat(self._any_token(node, context), 0, node.limit("max_tokens"))
            case "sequence":
                items = node.children("elements")
                return seq(*map(self._format, items, _contexts(items, context)))
            case "or":
                return alt(*(self._format(n, context.contested) for n in node.children("elements")))
            case "optional" | "star" | "plus" | "repeat":
                content = self._format(node.child("content"), context.contested)
                return repeat(content, *node.counts())
            case "tag":
                return self._tag(node, context.room)
            case "triggered_tags":
                return self._triggered(node, node.children("tags"), context)
            case "dispatch":
                rules = [(t, self._format(n, context.contested)) for t, n in node.rules(str)]
                is_single = not node.get("loop", bool, True)
                return self._among_text(node, [t for t, _ in rules], rules, context, is_single)
            case "token_triggered_tags" | "token_dispatch":
                return self._among_tokens(node, context)
            case "tags_with_separator":
                tag = alt(*map(self._tag, node.children("tags")))
                more = repeat(seq(self._marker(node, "separator"), tag))
                tags = tag if node.get("stop_after_first", bool, False) else seq(tag, more)
                return tags if node.get("at_least_one", bool, False) else optional(tags)
        raise UnsupportedError(f"{node.pointer}/type: the format '{kind}' is not supported")

    def _schema(
        self, node: Node, field: str, style: str = "json", ends: Sequence[str] = ()
    ) -> Expr:
        limit = node.get("max_whitespace_cnt", int | None)
        options = {
            "style": node.get("style", str, style),
            "closed": self._closed,
            "any_order": node.get("any_order", bool, False),
            "excludes": node.strings("excludes", []),
            **({} if limit is None else {"whitespace": max(limit, 0)}),
        }
        with _reading(node, field, dict | bool) as schema:
            return self._document(schema, ends=ends, **options)

    def _any_text(self, node: Node, context: _Context) -> Expr:
        banned = [*node.strings("excludes", []), *context.ends]
        characters, tokens = node.limit("max_chars"), node.limit("max_tokens")
        if characters is not None and tokens is not None:
            raise UnsupportedError(f"{node.pointer}: give max_chars or max_tokens, not both")
        if tokens is not None:
            texts = [one for one in banned if isinstance(one, str)]
            ids = [one for one in banned if isinstance(one, int)]
            return repeat(self._markers.any_token(ids, texts), 0, tokens)
        free = FreeText(self._markers, banned)
        return (
            free.whole() if characters is None else both(free.run, repeat(ANY_CHAR, 0, characters))
        )

    def _any_token(self, node: Node, context: _Context, triggers: set[int] | None = None) -> Expr:
        excluded = self._token_ids(node, "exclude_tokens", []) | (triggers or set())
        return self._markers.any_token(excluded | {e for e in context.ends if isinstance(e, int)})

    def _token_ids(self, node: Node, field: str, default: list[int] | None = None) -> set[int]:
        names = node.get(field, list, default)
        if not all(isinstance(name, str | int) for name in names):
            raise ConstraintError(f"{node.pointer}/{field}: expected the names or ids of tokens")
        with _reading(node, field, list | None):
            return set(map(self._markers.token_id, names))

    def _marker(self, node: Node, name: str) -> Expr:
        if isinstance(value := node.get(name, str | dict), str):
            return self._markers.marker(value)
        return self._format(node.child(name), _Context())

    def _tag(self, node: Node, room: _Room = _Room.CONTESTED) -> Expr:
        return seq(self._marker(node, "begin"), self._after_begin(node, room))

    def _after_begin(self, node: Node, room: _Room) -> Expr:
        end = node.get("end", str | list | dict)
        ends = [end] if isinstance(end, str) else end if type(end) is list else []
        if not all(isinstance(one, str) for one in ends):
            raise ConstraintError(f"{node.pointer}/end: expected strings")
        closing = alt(*map(self._markers.marker, ends)) if ends else self._marker(node, "end")
        if isinstance(end, dict) and end["type"] == "token":
            ends = [self._markers.token_id(end["token"])]
        if "schema" in node.fields:
            return seq(self._schema(node, "schema"), closing)
        content, context = node.child("content"), _Context(ends=tuple(e for e in ends if e != ""))
        is_free = content.fields.get("type") == "any_text"
        is_free = is_free and content.limit("max_chars") is content.limit("max_tokens") is None
        if not is_free or not closing.regular or closing.nullable:
            return seq(self._format(content, context), closing)
        free = FreeText(self._markers, [*content.strings("excludes", []), *context.ends])
        closed = both(seq(free.run, closing), ends_at_first(closing))
        return free.ending_in(closed, seq if room is _Room.CONTESTED else lexeme)

    def _triggered(self, node: Node, tags: list[Node], context: _Context) -> Expr:
        triggers, begins = node.strings("triggers"), [tag.get("begin", str) for tag in tags]
        for tag, begin in zip(tags, begins, strict=True):
            if not begin.startswith(tuple(triggers)):
                raise ConstraintError(f"{tag.pointer}/begin: it starts with none of the triggers")
        in_order = sorted(begins)
        room = _Room.CONTESTED if any(map(str.startswith, in_order[1:], in_order)) else context.room
        rules = [(b, self._after_begin(tag, room)) for tag, b in zip(tags, begins, strict=True)]
        is_single = node.get("stop_after_first", bool, False)
        if not node.get("at_least_one", bool, False):
            return self._among_text(node, triggers, rules, context, is_single)
        first = alt(*(seq(self._markers.marker(begin), rest) for begin, rest in rules))
        return first if is_single else seq(first, self._among_text(node, triggers, rules, context))

    def _among_text(
        self,
        node: Node,
        triggers: list[str],
        rules: list[tuple[str, Expr]],
        context: _Context,
        is_single: bool = False,
    ) -> Expr:
        """Free text, in which a trigger must go on as the marker and the language of a rule."""
        free = FreeText(self._markers, [*node.strings("excludes", []), *context.ends], triggers)
        return free.with_parts(rules, is_single, lexeme if context.room is _Room.END else seq)

    def _among_tokens(self, node: Node, context: _Context) -> Expr:
        markers, is_needed = self._markers, node.get("at_least_one", bool, False)
        if node.fields["type"] == "token_dispatch":
            rules, is_single = node.rules(str | int), not node.get("loop", bool, True)
            with _reading(node, "rules", list):
                triggers = {markers.token_id(name) for name, _ in rules}
            parts = [seq(markers.token(t), self._format(n, context.contested)) for t, n in rules]
        else:
            triggers = self._token_ids(node, "trigger_tokens")
            is_single = node.get("stop_after_first", bool, False)
            parts = [self._tag(tag) for tag in node.children("tags")]
        part, free = alt(*parts), self._any_token(node, context, triggers)
        if is_single:
            return part if is_needed else seq(repeat(free), optional(part))
        return seq(part if is_needed else EMPTY, repeat(alt(free, part)))


@contextmanager
def _reading(node: Node, field: str, kinds: Any) -> Iterator[Any]:
    """Gives a field's value, and that field's place to any error in reading it."""
    value = node.get(field, kinds)
    try:
        yield value
    except ConstraintError as error:
        raise type(error)(relocated(error, f"{node.pointer}/{field}")) from None


def _contexts(items: list[Node], context: _Context) -> Iterator[_Context]:
    """The context of each element of a sequence.

    After an element with no definite end, such as free text, it is unclear where the next starts.
    All later elements are then contested.
    """
    for item in items:
        yield (
            context if item is items[-1] else context._replace(room=min(context.room, _Room.ALONE))
        )
        end = item.fields.get("end") if item.fields.get("type") == "tag" else None
        if item.fields.get("type") not in ("const_string", "token") and not (
            end and type(end) is not list
        ):
            context = context.contested
