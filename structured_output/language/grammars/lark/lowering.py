"""The language of a Lark grammar.

A terminal stands for every text that it matches, as under Lark's `dynamic_complete` lexer.
"""

from typing import NamedTuple

from ....errors import ConstraintError
from ...automaton import SHARED
from ...expr import (
    ANY_CHAR,
    ANY_TEXT,
    EMPTY,
    NOTHING,
    Expr,
    Rule,
    alt,
    both,
    negate,
    repeat,
    seq,
)
from ...limits import checkpoint
from ...regex import tree as regex_tree
from ...regex.lowering import terminal_language
from ..rule_options import with_options
from ..rules import link
from ..surroundings import Surroundings
from .gaps import Gaps, without_first_gap
from .parser import parse
from .patterns import json_language, pattern_tree, substring_language, token_language
from .rivals import rivals_of
from .syntax import (
    Choice,
    Definition,
    Grammar,
    Loop,
    Name,
    Node,
    Operation,
    Pattern,
    Sequence,
    Special,
)

_MAX_INSTANCES = 20_000
# A terminal that is used in another is copied into it up to this size. A larger one is included by
# reference, so that nesting cannot make the tree grow exponentially.
_MAX_COPIED_NODES = 64


class _Scope(NamedTuple):
    """What the names in a body stand for."""

    grammar: Grammar
    #: For each placeholder of a template, its argument.
    arguments: tuple[tuple[str, "_Argument"], ...] = ()
    parameter: int = 0


class _Argument(NamedTuple):
    node: Node
    scope: _Scope


class _Use(NamedTuple):
    """One place where a rule has a terminal, a token or an embedded language."""

    language: Expr
    is_lazy: bool = False
    max_tokens: int | None = None
    takes_a_gap: bool = True


def lark_language(source: str, surroundings: Surroundings) -> Expr:
    """The language of the rule `start`."""
    return _Lowering(parse(source), surroundings).language()


class _Lowering:
    def __init__(self, grammar: Grammar, surroundings: Surroundings) -> None:
        self._grammar, self._surroundings = grammar, surroundings
        self._rules: dict[tuple[Definition, _Scope], Rule] = {}
        self._pending: list[tuple[Definition, _Scope]] = []
        #: `None` while a terminal's own definition is being read.
        self._trees: dict[tuple[Definition, _Scope], regex_tree.Tree | None] = {}
        self._terminals: dict[Node | tuple[Definition, _Scope], Expr] = {}
        self._uses: dict[Rule, _Use] = {}

    def language(self) -> Expr:
        grammar, scope = self._grammar, _Scope(self._grammar)
        if "start" not in grammar.definitions:
            raise ConstraintError("the grammar has no rule named 'start'; add 'start: ...'")
        start = self._expression(Name("start", grammar.definitions["start"].at), scope)
        for definition, own in self._pending:
            assert definition.body is not None
            self._rules[definition, own].item = self._expression(definition.body, own)
        ignored = [self._terminal(node, scope) for node in grammar.ignored]
        gaps = Gaps(ignored, bool(grammar.settings.get("ignore_once")))
        bare = self._bare_terminals(start)
        with_gap = {one: gaps.before(one) for one in set(bare.values())}
        for rule, use in self._uses.items():
            rule.item = with_gap[bare[rule]] if use.takes_a_gap else bare[rule]
        if ignored and not grammar.settings.get("allow_initial_skip", grammar.dialect == "lark"):
            start = without_first_gap(start, bare)
        root = Rule()
        root.item = seq(start, EMPTY if grammar.dialect == "llguidance" else gaps.before(EMPTY))
        return link(root, "start")

    def _bare_terminals(self, start: Expr) -> dict[Expr, Expr]:
        """The language of each use, without a gap."""
        uses = self._uses
        lazy: set[Expr] = {rule for rule, use in uses.items() if use.is_lazy}
        rivals = rivals_of(start, uses, lazy) if lazy else {}
        bare: dict[Expr, Expr] = {}
        for rule, use in uses.items():
            ended = alt(*(uses[one].language for one in rivals.get(rule, ()) if one in uses))
            cut_off = seq(ended, ANY_CHAR if use.is_lazy else EMPTY, ANY_TEXT)
            bare[rule] = language = use.language
            if language.regular and not SHARED.is_empty(both(language, cut_off)):
                bare[rule] = both(language, negate(cut_off))
            if use.max_tokens is not None:
                counted = Rule()
                counted.item, counted.max_tokens = bare[rule], use.max_tokens
                bare[rule] = counted
        return bare

    def _use(self, use: _Use) -> Expr:
        if use.language is EMPTY:
            return EMPTY
        rule = Rule()
        self._uses[rule] = use
        return rule

    def _expression(self, node: Node, scope: _Scope) -> Expr:
        """The language of a part of a rule."""
        checkpoint()
        match node:
            case Sequence(items, condition):
                if condition and not condition(scope.parameter):
                    return NOTHING
                pairs = zip([None, *items], items, strict=False)
                return seq(*(self._expression(self._after(*pair, scope), scope) for pair in pairs))
            case Choice(options):
                return alt(*(self._expression(option, scope) for option in options))
            case Loop(item, low, high):
                return repeat(self._expression(item, scope), low, high)
            case Name(name, _, []) if name in (arguments := dict(scope.arguments)):
                return self._expression(*arguments[name])
            case Name():
                return self._reference(node, scope)
            case Special("token" | "json" | "lark"):
                with scope.grammar.scanner.blaming(node.at):
                    takes_a_gap = node.kind == "token" or self._grammar.dialect == "xgrammar"
                    return self._use(_Use(self._special(node), takes_a_gap=takes_a_gap))
        return self._use(_Use(self._terminal(node, scope)))

    def _special(self, node: Special) -> Expr:
        if node.kind == "token":
            return token_language(node.value, self._surroundings.markers)
        if node.kind == "json":
            return json_language(node.value, self._surroundings)
        return _Lowering(node.value, self._surroundings).language()

    def _after(self, before: Node | None, node: Node, scope: _Scope) -> Node:
        """`node`, without the stop marker of the rule `before` it.

        In llguidance, `text[stop="."]` does not consume the dot, so `text "."` has one dot. Here
        the rule includes its marker, so the marker is removed from what follows.
        """
        rule = scope.grammar.definitions.get(before.name) if isinstance(before, Name) else None
        stop = rule.options.get("stop") if rule and self._grammar.dialect != "xgrammar" else None
        match stop, node:
            case Name(name), Name(other) if name == other:
                return Sequence([])
            case Pattern(), Pattern() if stop == node:
                return Sequence([])
            case Pattern(marker, is_regex=False), Pattern(text, flags, False, at, None):
                return Pattern(text.removeprefix(marker), flags, False, at)
        return node

    def _resolve(self, node: Name, scope: _Scope) -> tuple[Definition, _Scope]:
        fail, outer = scope.grammar.scanner.fail, dict(scope.arguments)
        # The name may be a placeholder, whose argument is a template.
        called, home = outer.get(node.name, (node, scope))
        name = called.name if isinstance(called, Name) else node.name
        definition = home.grammar.definitions.get(name) or fail(f"'{name}' is not defined", node.at)
        if definition.body is None:
            fail(f"terminal {name} is declared but has no pattern", node.at)
        if len(node.arguments) != len(definition.placeholders):
            fail(f"'{name}' takes {len(definition.placeholders)} arguments", node.at)
        if definition.has_parameter != bool(node.parameter):
            fail(f"'{name}' takes {'a' if definition.has_parameter else 'no'} parameter", node.at)
        arguments = [_argument(one, scope) for one in node.arguments]
        parameter = node.parameter(scope.parameter) if node.parameter else 0
        named = tuple(zip(definition.placeholders, arguments, strict=True))
        return definition, _Scope(definition.grammar, named, parameter)

    def _reference(self, node: Name, scope: _Scope) -> Expr:
        key = definition, own = self._resolve(node, scope)
        if definition.options:
            with own.grammar.scanner.blaming(definition.at):
                return self._with_options(definition, own)
        if definition.is_terminal:
            return self._use(_Use(self._terminal(node, scope)))
        if key not in self._rules:
            if len(self._rules) >= _MAX_INSTANCES + len(own.grammar.definitions):
                problem = f"'{node.name}' has over {_MAX_INSTANCES:,} instances; use fewer bits"
                scope.grammar.scanner.fail(problem, node.at)
            self._rules[key] = Rule()
            self._pending.append(key)
        return self._rules[key]

    def _with_options(self, definition: Definition, scope: _Scope) -> Expr:
        """A rule with options is one terminal."""
        options, body = definition.options, definition.body
        assert body is not None
        match body:
            case Sequence([*free, Special("token") as token]) if options.keys() == {"lazy"}:
                # No text can run past a token.
                return self._expression(Sequence([*free, token]), scope)
        stop = options.get("suffix") or options.get("stop")
        marker = self._terminal(stop, scope) if stop else EMPTY
        language = self._terminal(body, scope)
        language = with_options(language, options, None if marker is EMPTY else marker)
        is_lazy = "lazy" in options or marker is not EMPTY
        return self._use(_Use(language, is_lazy, options.get("max_tokens")))

    def _terminal(self, node: Node, scope: _Scope) -> Expr:
        key = self._resolve(node, scope) if isinstance(node, Name) and not scope.arguments else node
        if scope.arguments or key not in self._terminals:
            tree = self._tree(node, scope)
            with scope.grammar.scanner.blaming(_place_of(node)):
                self._terminals[key] = terminal_language(tree)
        return self._terminals[key]

    def _tree(self, node: Node, scope: _Scope) -> regex_tree.Tree:
        """The regex tree of a part of a terminal. A whole terminal is one regex."""
        checkpoint()
        scanner = scope.grammar.scanner
        match node:
            case Pattern():
                with scanner.blaming(node.at):
                    return pattern_tree(node, scope.grammar.dialect)
            case Sequence(items):
                return [part for item in items for part in self._tree(item, scope)]
            case Choice(options):
                return [regex_tree.Choice([self._tree(option, scope) for option in options])]
            case Loop(item, low, high):
                return [regex_tree.Loop(self._tree(item, scope), low, high)]
            case Operation(symbol, items):
                parts = [self._terminal(item, scope) for item in items]
                return [both(*parts) if symbol == "&" else negate(parts[0])]
            case Special("regex"):
                with scanner.blaming(node.at):
                    return [substring_language(node.value)]
            case Special(kind):
                what = "a token" if kind == "token" else f"%{kind}"
                scanner.fail(f"{what} cannot be in a terminal, or a rule with options", node.at)
            case Name(name, _, []) if name in (arguments := dict(scope.arguments)):
                return self._tree(*arguments[name])
        assert isinstance(node, Name)
        key = definition, own = self._resolve(node, scope)
        assert definition.body is not None
        if definition.options:
            scanner.fail(f"'{node.name}' has options, so it cannot be part of a terminal", node.at)
        if key not in self._trees:
            self._trees[key] = None
            tree = self._tree(definition.body, own)
            if sum(1 for _ in regex_tree.nodes_of(tree)) > _MAX_COPIED_NODES:
                with own.grammar.scanner.blaming(definition.at):
                    tree = [terminal_language(tree)]
            self._trees[key] = tree
        known = self._trees[key]
        if known is None:
            scanner.fail(f"'{node.name}' is in a terminal, so it cannot be recursive", node.at)
        return known


def _argument(node: Node, scope: _Scope) -> _Argument:
    """A template's argument, in a canonical form.

    Equal arguments must compare equal, or a recursive template would be instantiated for ever.
    """
    outer = dict(scope.arguments)
    if isinstance(node, Name) and node.name in outer and not node.arguments:
        return outer[node.name]

    def needs_scope(part: Node) -> bool:
        if isinstance(part, Name):
            return (
                part.name in outer or bool(part.parameter) or any(map(needs_scope, part.arguments))
            )
        return not isinstance(part, Pattern | Special)

    return _Argument(node, scope if needs_scope(node) else _Scope(scope.grammar))


def _place_of(node: Node) -> int:
    match node:
        case Sequence([first, *_]) | Choice([first, *_]) | Loop(first):
            return _place_of(first)
    return getattr(node, "at", 0)
