"""Expressions: context-free grammars whose regular parts also have `and` and `not`.

Build them with the functions below, which simplify as they go and return the same object for
the same expression. Equality is therefore identity, and expressions are cheap dictionary keys.
"""

import itertools
import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from . import charset
from .charset import CharSet

_serials = itertools.count()


class Expr:
    """A set of texts. `nullable` (it holds the empty text) is meaningful where `regular` is."""

    __slots__ = ("__weakref__", "nullable", "regular", "serial")

    def __init__(self, nullable: bool, regular: bool) -> None:
        self.nullable = nullable
        self.regular = regular
        self.serial = next(_serials)

    @property
    def children(self) -> tuple["Expr", ...]:
        return ()


class Chars(Expr):
    """One character out of a set."""

    __slots__ = __match_args__ = ("members",)

    def __init__(self, members: CharSet) -> None:
        super().__init__(False, True)
        self.members = members


class Text(Expr):
    """Literal text."""

    __slots__ = __match_args__ = ("value",)

    def __init__(self, value: str) -> None:
        super().__init__(not value, True)
        self.value = value


class Token(Expr):
    """A control token, which no text can spell."""

    __slots__ = __match_args__ = ("id",)

    def __init__(self, token_id: int) -> None:
        super().__init__(False, False)
        self.id = token_id


class Tokens(Expr):
    """One token out of a set, taken whole. `members` are bounds, as those of a `CharSet` are."""

    __slots__ = __match_args__ = ("members", "has_text")

    def __init__(self, members: tuple[int, ...], has_text: bool) -> None:
        super().__init__(False, False)
        self.members = members
        #: Some are ordinary tokens, and not control tokens.
        self.has_text = has_text

    @property
    def ranges(self) -> Iterable[tuple[int, int]]:
        return charset.ranges(self.members)


class _Group(Expr):
    __slots__ = __match_args__ = ("items",)

    def __init__(self, items: tuple[Expr, ...]) -> None:
        combine = any if isinstance(self, Alt) else all
        super().__init__(combine([i.nullable for i in items]), all([i.regular for i in items]))  # noqa: C419
        self.items = items

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.items


class Seq(_Group):
    """The items, one after another."""

    __slots__ = ()


class Alt(_Group):
    """Any one of the items."""

    __slots__ = ()


class And(_Group):
    """The texts that all the items hold. The items are regular."""

    __slots__ = ()


class _Wrapper(Expr):
    __slots__ = ("item",)
    item: Expr

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.item,)


class Not(_Wrapper):
    """The texts that a regular item does not hold."""

    __slots__ = ()
    __match_args__ = ("item",)

    def __init__(self, item: Expr) -> None:
        super().__init__(not item.nullable, True)
        self.item = item


class Repeat(_Wrapper):
    """The item, from `low` to `high` times. A `high` of `None` is no limit."""

    __slots__ = ("high", "low")
    __match_args__ = ("item", "low", "high")

    def __init__(self, item: Expr, low: int, high: int | None) -> None:
        super().__init__(low == 0 or item.nullable, item.regular)
        self.item, self.low, self.high = item, low, high


class Lexeme(_Wrapper):
    """A regular item that a greedy lexer may match in one piece without losing any text."""

    __slots__ = ()
    __match_args__ = ("item",)

    def __init__(self, item: Expr) -> None:
        super().__init__(item.nullable, False)
        self.item = item


class Rule(_Wrapper):
    """A placeholder whose `item` is set afterwards, which is how recursion is written."""

    __slots__ = ("max_tokens",)
    __match_args__ = ("item",)

    def __init__(self, *, regular: bool = False, nullable: bool = False) -> None:
        super().__init__(nullable, regular)
        self.item = NOTHING
        #: After this many tokens, the rule must end as soon as it can. Only a rule whose `item` is
        #: regular may have a limit.
        self.max_tokens: int | None = None


class EmbeddedDocument(_Wrapper):
    """A JSON document. The matcher runs `compiled`, and a backend the grammar `item`.

    `origins` has the JSON pointer of each string in that grammar.
    """

    __slots__ = ("compiled", "origins")
    __match_args__ = ("item",)

    def __init__(self, compiled: Any, item: Expr, origins: dict[Expr, str]) -> None:
        super().__init__(False, False)
        self.compiled, self.item, self.origins = compiled, item, origins


class UnorderedList(Expr):
    """One or more items with separators between them, each of `items` at most once.

    The `required` ones all come, in their order, and the others anywhere. Once the required ones
    are in, `extra` may come any number of times.
    """

    __slots__ = ("extra", "items", "required", "separator")

    def __init__(
        self, items: list[Expr], required: list[int], extra: Expr, separator: Expr
    ) -> None:
        super().__init__(False, False)
        self.items, self.required, self.extra, self.separator = items, required, extra, separator

    @property
    def children(self) -> tuple[Expr, ...]:
        return (*self.items, self.extra, self.separator)

    @property
    def previous(self) -> dict[int, int]:
        """For each required item but the first, the one that must come before it."""
        return dict(zip(self.required[1:], self.required, strict=False))

    def as_rules(self) -> Expr:
        """The same language as plain rules: one for each set of items already written."""
        previous = self.previous
        needed, everything = sum(1 << i for i in self.required), (1 << len(self.items)) - 1
        rules: dict[int, Rule] = {}

        def after(used: int) -> Expr:
            ended = used == everything and self.extra is NOTHING
            more = NOTHING if ended else seq(self.separator, rest(used))
            return optional(more) if used & needed == needed else more

        def rest(used: int) -> Expr:
            if used not in rules:
                rules[used] = Rule()
                options = [
                    seq(item, after(used | 1 << i))
                    for i, item in enumerate(self.items)
                    if not used >> i & 1 and (i not in previous or used >> previous[i] & 1)
                ]
                options += [seq(self.extra, after(used))] if used & needed == needed else []
                rules[used].item = alt(*options)
            return rules[used]

        return rest(0)


_E = TypeVar("_E", bound=Expr)
_interned: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()
_interning = threading.RLock()


def _reset_after_fork() -> None:
    global _interning
    _interning = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def _intern(kind: type[_E], first: Any, *others: Any) -> _E:
    # The key has the children's serials. Holding the children themselves would keep a recursive
    # rule alive for ever.
    if issubclass(kind, _Group):
        key = (kind, *[item.serial for item in first])
    else:
        key = (kind, first.serial if isinstance(first, Expr) else first, *others)
    node: _E | None = _interned.get(key)
    if node is None:
        with _interning:
            node = _interned.setdefault(key, kind(first, *others))
    return node


NOTHING: Expr = _intern(Chars, ())
EMPTY: Expr = _intern(Text, "")
ANY_CHAR: Expr = _intern(Chars, charset.ALL)
ANY_TEXT: Expr = _intern(Repeat, ANY_CHAR, 0, None)


def chars(members: CharSet) -> Expr:
    if charset.is_single(members):
        return _intern(Text, chr(members[0]))
    return _intern(Chars, members)


def text(value: str) -> Expr:
    if not value.isascii() and any("\ud800" <= c <= "\udfff" for c in value):
        return NOTHING
    return _intern(Text, value)


def token(token_id: int) -> Expr:
    return _intern(Token, token_id)


def tokens(ids: Iterable[int], has_text: bool = False) -> Expr:
    members = set(ids)
    bounds = members.symmetric_difference([member + 1 for member in members])
    return _intern(Tokens, tuple(sorted(bounds)), has_text) if members else NOTHING


def lexeme(item: Expr) -> Expr:
    return item if item is NOTHING or item is EMPTY else _intern(Lexeme, item)


def seq(*items: Expr) -> Expr:
    flat: list[Expr] = []
    for item in items:
        if item is NOTHING:
            return NOTHING
        # Flattening has a limit so that nested sequences cannot grow exponentially.
        if type(item) is Seq and len(item.items) <= 32:
            flat += item.items
        elif item is not EMPTY:
            flat.append(item)
    if len(flat) < 2:
        return flat[0] if flat else EMPTY
    return _intern(Seq, tuple(flat))


def _flatten(kind: type[_Group], items: Iterable[Expr]) -> set[Expr]:
    flat: set[Expr] = set()
    for item in items:
        if isinstance(item, kind):
            flat.update(item.items)
        else:
            flat.add(item)
    return flat


def _group(kind: type[_Group], items: set[Expr], default: Expr) -> Expr:
    if len(items) < 2:
        return items.pop() if items else default
    return _intern(kind, tuple(sorted(items, key=lambda item: item.serial)))


def alt(*items: Expr) -> Expr:
    flat = _flatten(Alt, items)
    flat.discard(NOTHING)
    if ANY_TEXT in flat and all(item.regular for item in flat):
        return ANY_TEXT
    return _group(Alt, flat, NOTHING)


def both(*items: Expr) -> Expr:
    flat = _flatten(And, items)
    flat.discard(ANY_TEXT)
    if NOTHING in flat or any(type(item) is Not and item.item in flat for item in flat):
        return NOTHING
    if EMPTY in flat:
        return EMPTY if all(item.nullable for item in flat) else NOTHING
    return _group(And, flat, ANY_TEXT)


def negate(item: Expr) -> Expr:
    if type(item) is Not:
        return item.item
    return ANY_TEXT if item is NOTHING else NOTHING if item is ANY_TEXT else _intern(Not, item)


def repeat(item: Expr, low: int = 0, high: int | None = None) -> Expr:
    if high is not None and high < low:
        return NOTHING
    if item.regular and item.nullable:
        low = 0
    if high == 0 or item is EMPTY:
        return EMPTY
    if item is NOTHING:
        return NOTHING if low else EMPTY
    if low == high == 1 or (type(item) is Repeat and item.low == 0 and item.high is None):
        return item
    return _intern(Repeat, item, low, high)


def optional(item: Expr) -> Expr:
    return alt(item, EMPTY)


def containing(item: Expr) -> Expr:
    """The texts that have a match of `item` anywhere in them."""
    return seq(ANY_TEXT, item, ANY_TEXT)


def shortest_match(item: Expr) -> Expr:
    """The texts of `item` that do not merely extend another of its texts."""
    return both(item, negate(seq(item, ANY_CHAR, ANY_TEXT)))


def runs_of(chunks: Sequence[str]) -> Expr:
    """Any run of consecutive chunks, or the empty text."""

    def split(part: Sequence[str]) -> tuple[Expr, Expr, Expr]:
        """The runs that start where the part does, those that end where it does, and all."""
        if len(part) < 2:
            only = optional(text("".join(part)))
            return only, only, only
        left, right = part[: len(part) // 2], part[len(part) // 2 :]
        left_starts, left_ends, in_left = split(left)
        right_starts, right_ends, in_right = split(right)
        return (
            alt(left_starts, seq(text("".join(left)), right_starts)),
            alt(right_ends, seq(left_ends, text("".join(right)))),
            alt(in_left, in_right, seq(left_ends, right_starts)),
        )

    return split(chunks)[2]


def literals(values: Iterable[str], depth: int = 16) -> Expr:
    """Any of `values`, as a trie, so that a backend does not try each of thousands in turn."""
    ordered = sorted(set(values))
    if len(ordered) < 48 or depth == 0:
        return alt(*map(text, ordered))
    prefix = os.path.commonprefix(ordered)  # noqa: RUF071
    branches = itertools.groupby((value[len(prefix) :] for value in ordered), lambda v: v[:1])
    return seq(text(prefix), alt(*(literals(rest, depth - 1) for _, rest in branches)))
