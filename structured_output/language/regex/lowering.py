"""The language of a regex, with anchors, `\\b` and look-arounds compiled away.

An assertion depends on what surrounds it. What comes after is passed in as a continuation: the
language of the rest of the text. What came before is reduced to a context: the start of the text,
or the class of the previous character. Continuations are tuples, with one language a context.
"""

from itertools import takewhile

from ...errors import ConstraintError
from .. import charset
from ..automaton import Automaton
from ..charset import CharSet
from ..expr import (
    ANY_TEXT,
    EMPTY,
    NOTHING,
    And,
    Expr,
    Not,
    Rule,
    alt,
    both,
    chars,
    negate,
    optional,
    repeat,
    seq,
    shortest_match,
    text,
)
from ..limits import checkpoint
from ..walking import walk
from .parser import parse
from .tree import (
    Anchor,
    Character,
    Choice,
    Look,
    Loop,
    Node,
    Place,
    Tree,
    has_assertion,
    nodes_of,
)

_Rest = tuple[Expr, ...]

_START, _END = Anchor(Place.START), Anchor(Place.END)
_MAX_UNROLLED = 256
_MAX_LOOP_STATES = 300
_BACKSLASH = Character(charset.of("\\"))
# Lark ends a quoted string with this, after a lazy run of any characters.
_NOT_ESCAPED = parse(r"(?<!\\)(\\\\)*?")


def regex_language(pattern: str, *, search: bool = False) -> Expr:
    """The texts that `pattern` matches whole or, with `search`, anywhere."""
    tree = parse(pattern)
    if (inner := _between_anchors(tree, search)) is not None:
        return inner
    language = _Translator(tree, search).language
    subtle = any(isinstance(part, And | Not) for part in walk(language))
    return NOTHING if subtle and Automaton().is_empty(language) else language


def _between_anchors(tree: Tree, search: bool) -> Expr | None:
    """The language of the usual pattern, whose only assertions are anchors at its two ends."""
    starts, ends = tree[:1] == [_START], tree[-1:] == [_END]
    inner = tree[starts : len(tree) - ends]
    if has_assertion(inner):
        return None
    before, after = (ANY_TEXT if search and not anchored else EMPTY for anchored in (starts, ends))
    return seq(before, _plain(inner), after)


def terminal_language(tree: Tree) -> Expr:
    """For a part of a longer text. A lazy repeat stops at the first match of what follows it."""
    items, at = [], 0
    while at < len(tree):
        node, at = tree[at], at + 1
        if isinstance(node, Loop) and node.is_lazy:
            if tree[at : at + 2] == _NOT_ESCAPED and isinstance(node.body[0], Character):
                node, at = _with_escapes(node.body[0]), at + 2
            closer = _characters_from(tree, at)
            at += len(closer)
            lazy = _plain([node, *closer])
            items.append(shortest_match(lazy) if closer else lazy)
        elif isinstance(node, Loop):
            items.append(repeat(terminal_language(node.body), node.low, node.high))
        elif isinstance(node, Choice):
            items.append(alt(*map(terminal_language, node.options)))
        else:
            run = _characters_from(tree, at)
            at += len(run)
            items.append(_plain([node, *run]))
    return seq(*items)


def _characters_from(tree: Tree, start: int) -> Tree:
    rest = (tree[index] for index in range(start, len(tree)))
    return list(takewhile(lambda node: isinstance(node, Character), rest))


def _with_escapes(character: Character) -> Loop:
    plain = Character(charset.difference(character.members, _BACKSLASH.members))
    return Loop([Choice([[plain], [_BACKSLASH, character]])], 0, None)


def _plain(tree: Tree) -> Expr:
    """The language of a tree that has no assertion."""
    items: list[Expr] = []
    literal: list[str] = []
    checkpoint()
    for node in tree:
        if type(node) is Character and charset.is_single(node.members):
            literal.append(chr(node.members[0]))
            continue
        if literal:
            items.append(text("".join(literal)))
            literal.clear()
        match node:
            case Character(members):
                items.append(chars(members))
            case Loop(body, low, high):
                items.append(repeat(_plain(body), low, high))
            case Choice(options):
                items.append(alt(*map(_plain, options)))
            case Expr():
                items.append(node)
            case _:
                raise ConstraintError("an anchor or look-around cannot be enforced here; remove it")
    return seq(*items, text("".join(literal)) if literal else EMPTY)


def _looks_behind_at(node: Node) -> CharSet:
    """The set that a node tests the previous character against, if it tests one."""
    match node:
        case Anchor(tested=members) | Look([Character(members)], is_ahead=False):
            return members
    return ()


class _Translator:
    def __init__(self, tree: Tree, search: bool) -> None:
        tested = frozenset(filter(None, map(_looks_behind_at, nodes_of(tree))))
        # Context 0 is the start of the text, where the previous character is in no set.
        self._contexts: tuple[CharSet, ...] = ((), *charset.partition(tested))
        self._recursive = False
        self.language = self._top_level(tree, search)
        if self._recursive:
            self.language = Automaton().without_recursion(self.language, _MAX_LOOP_STATES)

    def _everywhere(self, language: Expr) -> _Rest:
        return (language,) * len(self._contexts)

    def _top_level(self, tree: Tree, search: bool) -> Expr:
        """The whole pattern. Only here is all that precedes a longer look-behind known."""
        head = ANY_TEXT if search else EMPTY
        if tree[:1] == [_START]:
            head, tree = EMPTY, tree[1:]
        for index, node in enumerate(tree):
            if isinstance(node, Look) and not node.is_ahead and not has_assertion(node.body):
                ending = seq(ANY_TEXT, _plain(node.body))
                head = both(head, ending if node.is_positive else negate(ending))
            elif has_assertion([node]):
                end = self._everywhere(ANY_TEXT if search else EMPTY)
                rest = self._sequence(tree[index:], end, end)
                return self._then(head, rest, rest)[0]
            else:
                head = seq(head, _plain([node]))
        return seq(head, ANY_TEXT if search else EMPTY)

    def _sequence(self, tree: Tree, idle: _Rest, moved: _Rest) -> _Rest:
        """The language of `tree` and all that follows it, for each context.

        What follows is `idle` if `tree` matched the empty text, and `moved` otherwise. They differ
        so that a loop can forbid a round that matches nothing.
        """
        nodes = list(tree)
        while nodes:
            checkpoint()
            run: Tree = []
            while nodes and not has_assertion(nodes[-1:]):
                run.insert(0, nodes.pop())
            if run:
                plain = _plain(run)
                idle, moved = self._then(plain, idle, moved), self._then(plain, moved, moved)
            else:
                node = nodes.pop()
                after = self._node(node, moved, moved)
                idle = after if idle == moved else self._node(node, idle, moved)
                moved = after
        return idle

    def _then(self, plain: Expr, idle: _Rest, moved: _Rest) -> _Rest:
        if len(set(moved[1:])) > 1:
            onward = alt(
                *(
                    seq(both(plain, seq(ANY_TEXT, chars(last))), rest)
                    for last, rest in zip(self._contexts[1:], moved[1:], strict=True)
                )
            )
        else:
            onward = seq(both(plain, negate(EMPTY)) if plain.nullable else plain, moved[1])
            if plain.nullable:
                simple = seq(plain, moved[1])
                return tuple(simple if rest is moved[1] else alt(onward, rest) for rest in idle)
        return tuple(alt(onward, rest if plain.nullable else NOTHING) for rest in idle)

    def _node(self, node: Node, idle: _Rest, moved: _Rest) -> _Rest:
        if isinstance(node, Look | Anchor):
            return tuple(map(both, self._assertion(node), idle))
        if isinstance(node, Loop):
            return self._repeat(node.body, node.low, node.high, idle, moved)
        assert isinstance(node, Choice)
        return tuple(map(alt, *(self._sequence(option, idle, moved) for option in node.options)))

    def _repeat(self, body: Tree, low: int, high: int | None, idle: _Rest, moved: _Rest) -> _Rest:
        if max(low, high or 0) > _MAX_UNROLLED:
            raise ConstraintError(
                f"an assertion repeated more than {_MAX_UNROLLED} times cannot be enforced; "
                "move it out of the repeat"
            )
        never = self._everywhere(NOTHING)
        rest = moved
        if high is None:
            self._recursive = True
            rules = tuple(Rule(regular=True, nullable=way.nullable) for way in moved)
            again = self._sequence(body, never, rules)
            for rule, way_out, way_on in zip(rules, moved, again, strict=True):
                rule.item = alt(way_out, way_on)
            rest = rules
        else:
            again = never
            for _ in range(high - low):
                again = self._sequence(body, never, rest)
                rest = tuple(map(alt, moved, again))
        return self._sequence([*body] * low, tuple(map(alt, idle, again)), rest)

    def _assertion(self, node: Look | Anchor) -> _Rest:
        """For each context, the remaining texts under which the assertion holds."""
        tested = _looks_behind_at(node)
        after = [bool(last) and charset.contains(tested, last[0]) for last in self._contexts]
        if isinstance(node, Look):
            if node.is_ahead:
                anything = self._everywhere(ANY_TEXT)
                holds = self._sequence(node.body, anything, anything)
            elif tested:
                holds = tuple(ANY_TEXT if hit else NOTHING for hit in after)
            else:
                raise ConstraintError(
                    "a look-behind of several characters cannot be enforced in this place; "
                    "use a look-ahead instead"
                )
            return holds if node.is_positive else tuple(map(negate, holds))
        if node.place in (Place.START, Place.LINE_START):
            return (ANY_TEXT, *(ANY_TEXT if hit else NOTHING for hit in after[1:]))
        if node.place is Place.END:
            return self._everywhere(EMPTY)
        if node.place in (Place.NEAR_END, Place.LINE_END):
            more = ANY_TEXT if node.place is Place.LINE_END else EMPTY
            return self._everywhere(optional(seq(text("\n"), more)))
        word = seq(chars(tested), ANY_TEXT)
        other = optional(seq(chars(charset.complement(tested)), ANY_TEXT))
        return tuple(other if hit == (node.place is Place.BOUNDARY) else word for hit in after)
