"""Hand a language with recursive rules to the matcher."""

import heapq
from collections import defaultdict

from ..errors import ConstraintError
from ..language.expr import Alt, Expr, Repeat, Rule, Seq
from ..language.limits import checkpoint
from . import native
from .alphabet import Alphabet, no_text
from .automata import AutomatonWriter

#: The characters and the bytes of a text. The matcher compares lengths in that order.
_Length = tuple[int, int]
_LONGEST = 2**31 - 1


class GrammarWriter(AutomatonWriter):
    def __init__(self, alphabet: Alphabet) -> None:
        super().__init__(alphabet)
        self._rules: list[Rule] = []
        self._shortest: dict[Expr, _Length] = {}

    def write_grammar(self, language: Expr) -> native.Grammar:
        """Raises `ConstraintError`."""
        try:
            self._measure(language)
            if language not in self._shortest:
                raise no_text(self._builder.lacking)
            bodies = [self._number(language)]
            # The list grows as the bodies name further rules.
            bodies += (self._number(rule.item) for rule in self._rules)
            return self._builder.finish_grammar(
                bodies, [None, *(r.max_tokens for r in self._rules)]
            )
        except native.LimitError as error:
            raise ConstraintError(f"{error}; simplify it") from None

    def _add(self, node: Expr) -> int:
        if not isinstance(node, Rule):
            return super()._add(node)
        if node not in self._shortest:
            return self._builder.alt([])
        self._rules.append(node)
        return self._builder.rule(len(self._rules), *self._shortest[node])

    def _measure(self, language: Expr) -> None:
        """Finds the shortest text of each part that has a text, by Knuth's algorithm.

        Like Dijkstra's, it settles the parts in the order of their lengths.
        """
        users: defaultdict[Expr, list[Expr]] = defaultdict(list)
        unsettled: dict[Expr, int] = {}
        queue: list[tuple[_Length, int, Expr]] = []
        parts = [language]
        for part in parts:
            checkpoint()
            if part.regular or not isinstance(part, Seq | Alt | Repeat | Rule):
                if length := self._builder.shortest(self._number(part)):
                    heapq.heappush(queue, (length, part.serial, part))
                continue
            if isinstance(part, Repeat) and part.low == 0:
                heapq.heappush(queue, ((0, 0), part.serial, part))
            unsettled[part] = len(part.children)
            for child in part.children:
                if child not in users and child is not language:
                    parts.append(child)
                users[child].append(part)
        while queue:
            checkpoint()
            length, _, part = heapq.heappop(queue)
            if part in self._shortest:
                continue
            self._shortest[part] = length
            for user in users[part]:
                unsettled[user] -= 1
                if isinstance(user, Alt):
                    heapq.heappush(queue, (length, user.serial, user))
                elif not unsettled[user]:
                    heapq.heappush(queue, (self._from_parts(user), user.serial, user))

    def _from_parts(self, node: Expr) -> _Length:
        times = node.low if isinstance(node, Repeat) else 1
        characters, size = map(
            sum, zip(*map(self._shortest.__getitem__, node.children), strict=True)
        )
        return min(characters * times, _LONGEST), min(size * times, _LONGEST)
