"""Regular expressions in Python's syntax, with anchors, `\\b` and look-arounds compiled away.

An assertion depends on what surrounds it. What comes after is passed in as a continuation: the
language of the rest of the text. What came before is reduced to a context: the start of the text,
or the class of the previous character. Continuations are tuples, with one language a context.
"""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from ..errors import ConstraintError
from . import charset
from .automaton import Automaton
from .charset import CharSet
from .expr import (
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
from .limits import MAX_REPEAT, checkpoint
from .regex_syntax import Tree, members, parse, shorthand, sre
from .walking import walk

_Rest = tuple[Expr, ...]

_NEWLINE = charset.of("\n")
_REPEATS = (sre.MAX_REPEAT, sre.MIN_REPEAT)
_LOOKS = (sre.ASSERT, sre.ASSERT_NOT)
_MAX_UNROLLED = 256
_MAX_LOOP_STATES = 300
_UNSUPPORTED = {
    sre.GROUPREF: "a back-reference (\\{}) cannot be enforced; list the alternatives instead",
    sre.GROUPREF_EXISTS: "a conditional group cannot be enforced; list the alternatives instead",
    sre.ATOMIC_GROUP: "an atomic group cannot be enforced; use a plain group",
    sre.POSSESSIVE_REPEAT: "a possessive quantifier cannot be enforced; use a plain one",
}


def regex_language(pattern: str, *, search: bool = False, fragment: bool = False) -> Expr:
    """The texts that `pattern` matches whole or, with `search`, anywhere.

    A `fragment` is part of a longer text, which its assertions would have to see.
    """
    tree, flags = parse(pattern)
    if fragment and _has_assertion(tree):
        raise ConstraintError("an anchor or look-around cannot be enforced here; remove it")
    if fragment:
        return _with_lazy_ends(tree, flags)
    if (inner := _between_anchors(tree, flags, search)) is not None:
        return inner
    language = _Translator(tree, flags, search).language
    subtle = any(isinstance(part, And | Not) for part in walk(language))
    return NOTHING if subtle and Automaton().is_empty(language) else language


def _between_anchors(tree: Tree, flags: int, search: bool) -> Expr | None:
    """The language of the usual pattern, whose only assertions are anchors at its two ends."""
    starts = bool(tree) and _anchors_start(*tree[0], flags)
    ends = bool(tree) and tree[-1] == (sre.AT, sre.AT_END_STRING)
    inner = tree[starts : len(tree) - ends]
    if _has_assertion(inner):
        return None
    before, after = (ANY_TEXT if search and not anchored else EMPTY for anchored in (starts, ends))
    return seq(before, _plain(inner, flags), after)


def _with_lazy_ends(tree: Tree, flags: int) -> Expr:
    """In a terminal, a lazy quantifier stops at the first match of the characters after it."""
    items, nodes = [], list(tree)
    while nodes:
        op, argument = node = nodes.pop(0)
        if op is sre.SUBPATTERN and (argument[1] | argument[2]) == 0:
            nodes[:0] = argument[3]
        elif op is sre.MIN_REPEAT:
            closer = list(takewhile(lambda later: members(later[0], later[1], flags), nodes))
            del nodes[: len(closer)]
            lazy = _plain([node, *closer], flags)
            items.append(shortest_match(lazy) if closer else lazy)
        elif parts := [_with_lazy_ends(*subtree) for subtree in _subtrees(op, argument, flags)]:
            items.append(repeat(parts[0], *_bounds(argument)) if op in _REPEATS else alt(*parts))
        else:
            items.append(_plain([node], flags))
    return seq(*items)


def _subtrees(op: Any, argument: Any, flags: int) -> list[tuple[Tree, int]]:
    if op is sre.SUBPATTERN:
        _, added, removed, body = argument
        if added & sre.SRE_FLAG_UNICODE:
            removed |= sre.SRE_FLAG_ASCII
        return [(body, (flags | added) & ~removed)]
    if op is sre.BRANCH:
        return [(branch, flags) for branch in argument[1]]
    return [(argument[-1], flags)] if op in _REPEATS or op in _LOOKS else []


def _nodes(tree: Tree, flags: int) -> Iterator[tuple[Any, Any, int]]:
    for op, argument in tree:
        yield op, argument, flags
        for subtree in _subtrees(op, argument, flags):
            yield from _nodes(*subtree)


def _has_assertion(tree: Tree) -> bool:
    for op, argument in tree:
        if op is sre.LITERAL or op is sre.IN:
            continue
        if op is sre.AT or op in _LOOKS:
            return True
        if any(_has_assertion(subtree) for subtree, _ in _subtrees(op, argument, 0)):
            return True
    return False


def _anchors_start(op: Any, argument: Any, flags: int) -> bool:
    caret = argument is sre.AT_BEGINNING and not flags & re.MULTILINE
    return op is sre.AT and (caret or argument is sre.AT_BEGINNING_STRING)


def _bounds(argument: Any) -> tuple[int, int | None]:
    low, high = argument[0], None if argument[1] is sre.MAXREPEAT else argument[1]
    if max(low, high or 0) > MAX_REPEAT:
        raise ConstraintError(f"a repeat count is above the limit of {MAX_REPEAT:,}; lower it")
    return low, high


def _plain(tree: Tree, flags: int) -> Expr:
    """The language of a tree that has no assertion."""
    items: list[Expr] = []
    literal: list[str] = []
    checkpoint()
    for op, argument in tree:
        if op is sre.LITERAL and not flags & sre.SRE_FLAG_IGNORECASE:
            literal.append(chr(argument))
            continue
        if literal:
            items.append(text("".join(literal)))
            literal.clear()
        if (found := members(op, argument, flags)) is not None:
            items.append(chars(found))
            continue
        parts = [_plain(*subtree) for subtree in _subtrees(op, argument, flags)]
        if op in _REPEATS:
            items.append(repeat(parts[0], *_bounds(argument)))
        elif parts or op is sre.FAILURE:
            items.append(alt(*parts))
        else:
            raise ConstraintError(_UNSUPPORTED[op].format(argument))
    return seq(*items, text("".join(literal)) if literal else EMPTY)


def _looks_behind_at(op: Any, argument: Any, flags: int) -> CharSet | None:
    """The set that a node tests the previous character against, if it tests one."""
    if op is sre.AT and argument in (sre.AT_BOUNDARY, sre.AT_NON_BOUNDARY):
        return shorthand("WORD", flags)
    if op is sre.AT and argument is sre.AT_BEGINNING and flags & re.MULTILINE:
        return _NEWLINE
    if op in _LOOKS and argument[0] < 0 and len(argument[1]) == 1:
        return members(argument[1][0][0], argument[1][0][1], flags)
    return None


class _Translator:
    def __init__(self, tree: Tree, flags: int, search: bool) -> None:
        tested = frozenset(filter(None, (_looks_behind_at(*node) for node in _nodes(tree, flags))))
        # Context 0 is the start of the text, where the previous character is in no set.
        self._contexts: tuple[CharSet, ...] = ((), *charset.partition(tested))
        self._recursive = False
        self.language = self._top_level(tree, flags, search)
        if self._recursive:
            self.language = Automaton().without_recursion(self.language, _MAX_LOOP_STATES)

    def _everywhere(self, language: Expr) -> _Rest:
        return (language,) * len(self._contexts)

    def _top_level(self, tree: Tree, flags: int, search: bool) -> Expr:
        """The whole pattern. Only here is all that precedes a longer look-behind known."""
        head = ANY_TEXT if search else EMPTY
        if tree and _anchors_start(*tree[0], flags):
            head, tree = EMPTY, tree[1:]
        for index, (op, argument) in enumerate(tree):
            behind = op in _LOOKS and argument[0] < 0 and not _has_assertion(argument[1])
            if behind:
                ending = seq(ANY_TEXT, _plain(argument[1], flags))
                head = both(head, ending if op is sre.ASSERT else negate(ending))
            elif _has_assertion([(op, argument)]):
                end = self._everywhere(ANY_TEXT if search else EMPTY)
                rest = self._sequence(tree[index:], flags, end, end)
                return self._then(head, rest, rest)[0]
            else:
                head = seq(head, _plain([(op, argument)], flags))
        return seq(head, ANY_TEXT if search else EMPTY)

    def _sequence(self, tree: Tree, flags: int, idle: _Rest, moved: _Rest) -> _Rest:
        """`tree` followed by `idle` if it matched no character, and by `moved` otherwise."""
        nodes = list(tree)
        while nodes:
            checkpoint()
            run: Tree = []
            while nodes and not _has_assertion(nodes[-1:]):
                run.insert(0, nodes.pop())
            if run:
                plain = _plain(run, flags)
                idle, moved = self._then(plain, idle, moved), self._then(plain, moved, moved)
            else:
                op, argument = nodes.pop()
                after = self._node(op, argument, flags, moved, moved)
                idle = after if idle == moved else self._node(op, argument, flags, idle, moved)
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

    def _node(self, op: Any, argument: Any, flags: int, idle: _Rest, moved: _Rest) -> _Rest:
        if op is sre.AT or op in _LOOKS:
            return tuple(map(both, self._assertion(op, argument, flags), idle))
        if op in _REPEATS:
            return self._repeat(argument[2], flags, *_bounds(argument), idle, moved)
        ways = [self._sequence(*sub, idle, moved) for sub in _subtrees(op, argument, flags)]
        return tuple(map(alt, *ways))

    def _repeat(
        self, body: Tree, flags: int, low: int, high: int | None, idle: _Rest, moved: _Rest
    ) -> _Rest:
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
            again = self._sequence(body, flags, never, rules)
            for rule, way_out, way_on in zip(rules, moved, again, strict=True):
                rule.item = alt(way_out, way_on)
            rest = rules
        else:
            again = never
            for _ in range(high - low):
                again = self._sequence(body, flags, never, rest)
                rest = tuple(map(alt, moved, again))
        return self._sequence([*body] * low, flags, tuple(map(alt, idle, again)), rest)

    def _assertion(self, op: Any, argument: Any, flags: int) -> _Rest:
        """For each context, the remaining texts under which the assertion holds."""
        tested = _looks_behind_at(op, argument, flags) or ()
        after = [bool(last) and charset.contains(tested, last[0]) for last in self._contexts]
        if op in _LOOKS:
            if argument[0] > 0:
                anything = self._everywhere(ANY_TEXT)
                holds = self._sequence(argument[1], flags, anything, anything)
            elif tested:
                holds = tuple(ANY_TEXT if hit else NOTHING for hit in after)
            else:
                raise ConstraintError(
                    "a look-behind of several characters cannot be enforced in this place; "
                    "use a look-ahead instead"
                )
            return holds if op is sre.ASSERT else tuple(map(negate, holds))
        if argument in (sre.AT_BEGINNING, sre.AT_BEGINNING_STRING):
            return (ANY_TEXT, *(ANY_TEXT if hit else NOTHING for hit in after[1:]))
        if argument is sre.AT_END_STRING:
            return self._everywhere(EMPTY)
        if argument is sre.AT_END:
            more = ANY_TEXT if flags & re.MULTILINE else EMPTY
            return self._everywhere(optional(seq(text("\n"), more)))
        word = seq(chars(tested), ANY_TEXT)
        other = optional(seq(chars(charset.complement(tested)), ANY_TEXT))
        return tuple(other if hit == (argument is sre.AT_BOUNDARY) else word for hit in after)
