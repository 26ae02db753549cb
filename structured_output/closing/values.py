"""A short text for each value of a plan, and for the rest of each container."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..language.expr import ANY_TEXT, Expr, both, literals, negate
from ..schema.plan import ArrayPlan, ArrayState, ObjectPlan, ObjectState, Value
from ..schema.shapes import String, within
from ..schema.strings import spell
from .spelling import UNSPELLABLE
from .texts import joined, repeated, shortest_text, shortest_within

_WEIGHED_WORDS = 32
_TRIED_MEMBERS = 3
_MAX_REMEMBERED = 200_000


class ShortValues:
    """All texts are compact JSON. `None` stands for one that does not exist or was not found.

    The guard is ignored: the items of an array, and the extra keys of an object, may repeat.
    """

    def __init__(self, values: list[Value], count: Callable[[str], int]) -> None:
        self._count = count
        self._filler = min("a -.", key=lambda character: count(character * 60))
        self._texts: dict[Value, tuple[int, str]] = {}
        self._tails: dict[Any, str | None] = {}
        self._ranked: dict[ObjectPlan, list[int]] = {}
        self._remembered = 0
        # Parts mostly come after their owners. A round finds more only where there is recursion.
        waiting = values[::-1]
        for value in waiting:
            self._improve(value, self._scalars(value))
        waiting = [value for value in waiting if value.containers]
        while any([self._improve(value, self._containers(value)) for value in waiting]):  # noqa: C419
            self._forget()

    def text(self, value: Value) -> str | None:
        return self._texts[value][1] if value in self._texts else None

    def size(self, value: Value) -> int:
        """In tokens."""
        return self._texts[value][0] if value in self._texts else UNSPELLABLE

    def string(self, language: Expr, least: int, most: int | None) -> str | None:
        """Not yet spelled as JSON. `least` may be negative."""
        if language is ANY_TEXT and least > 3 and within(least, 0, most):
            return self._filler * least
        return shortest_within(language, least, most)

    def best(self, texts: Iterable[str | None]) -> str | None:
        found = list(dict.fromkeys(text for text in texts if text is not None))
        if len(found) < 2:
            return found[0] if found else None
        return min(found, key=lambda text: (self._count(text), len(text), text))

    def best_word(self, words: Iterable[str], begun: int = 0) -> str | None:
        """The rest of one of some strings, with its closing quote."""
        few = heapq.nsmallest(_WEIGHED_WORDS, words, key=lambda word: (len(word), word))
        return self.best(spell(word[begun:])[1:] for word in few)

    def tail(self, plan: ArrayPlan | ObjectPlan, state: Any) -> str | None:
        """What closes a container after a value. A comma leads each further item or member."""
        key = plan, state
        text = self._tails.get(key, "")
        if text == "":
            is_array = isinstance(plan, ArrayPlan)
            text = (self._array_tail if is_array else self._object_tail)(plan, state)  # type: ignore[arg-type]
            self._remembered += 200 + len(text or "")
            if self._remembered > _MAX_REMEMBERED:
                self._forget()
            self._tails[key] = text
        return text

    def from_item(self, plan: ArrayPlan, state: ArrayState) -> str | None:
        """What closes an array where an item must come."""
        steps = plan.steps(state)
        return self.best(joined(self.text(value), self.tail(plan, then)) for value, then in steps)

    def from_key(
        self,
        plan: ObjectPlan,
        state: ObjectState,
        begun: str | None,
        extras: Iterable[tuple[str | None, Value]],
    ) -> str | None:
        """What closes an object from inside a key. `extras` has the rest of each unnamed key."""
        then = plan.after_extra(state)
        tail = then and self.tail(plan, then)
        texts = [joined(rest, ":", self.text(value), tail) for rest, value in extras if tail]
        members = []
        for index in self._members_by_size(plan) if begun is not None else ():
            name = plan.members[index].name
            if name.startswith(begun or "") and (step := plan.after_member(state, name)):
                rest = spell(name[len(begun or "") :])[1:]
                if text := joined(rest, ":", self.text(step[0]), self.tail(plan, step[1])):
                    members.append(text)
                if len(members) == _TRIED_MEMBERS:
                    break
        return self.best(texts + members)

    def rest_of_extra(
        self, plan: ObjectPlan, keys: String, begun: str | None, count: int, state: Expr
    ) -> str | None:
        """The rest of an unnamed key after `count` characters, with its closing quote."""
        if keys.values is not None:
            words = (w for w in keys.values if begun is not None and w.startswith(begun))
            return self.best_word(words, len(begun or ""))
        room = None if keys.longest is None else keys.longest - count
        rest = self.string(state, keys.shortest - count, room)
        if begun is not None and rest is not None and plan.is_reserved(begun + rest):
            taken = (name[len(begun) :] for name in plan.reserved if name.startswith(begun))
            # Names that are far longer cannot be in the way, and would only slow the search.
            near = literals(name for name in taken if len(name) <= len(rest) + 8)
            rest = self.string(both(state, negate(near)), keys.shortest - count, room)
        return None if rest is None else spell(rest)[1:]

    def fresh_extras(self, plan: ObjectPlan) -> list[tuple[str | None, Value]]:
        return [(self.rest_of_extra(plan, k, "", 0, k.language), v) for k, v in plan.extras]

    def _forget(self) -> None:
        self._tails, self._ranked, self._remembered = {}, {}, 0

    def _improve(self, value: Value, texts: Iterable[str | None]) -> bool:
        text, known = self.best(texts), self._texts.get(value)
        if text is None or (known and known[1] == text):
            return False
        size = self._count(text)
        if known and (known[0], len(known[1])) <= (size, len(text)):
            return False
        self._texts[value] = size, text
        return True

    def _scalars(self, value: Value) -> Iterator[str | None]:
        yield from (shortest_text(part.language) for part in value.bare)
        for shape in value.strings:
            if shape.values is not None:
                yield joined('"', self.best_word(shape.values))
            elif (text := self.string(*shape[:3])) is not None:
                yield spell(text)

    def _containers(self, value: Value) -> Iterator[str | None]:
        for plan in value.containers:
            if tail := self.tail(plan, plan.start):
                yield ("[" if isinstance(plan, ArrayPlan) else "{") + tail.removeprefix(",")

    def _array_tail(self, plan: ArrayPlan, state: ArrayState) -> str | None:
        if plan.contains:
            return self._counting_tail(plan, state)
        parts: list[str | None] = []
        last = len(plan.items) - 1
        for index in range(min(state[0], last), min(plan.least, last + 1)):
            item = joined(",", self.best(self.text(kind.value) for kind in plan.items[index]))
            parts.append(
                repeated(item, plan.least - max(index, state[0])) if index == last else item
            )
        return joined(*parts, "]")

    def _counting_tail(self, plan: ArrayPlan, start: ArrayState) -> str | None:
        came_from: dict[ArrayState, tuple[ArrayState, str | None]] = {}
        queue: list[tuple[int, ArrayState, ArrayState, str]] = [(0, start, start, "")]
        while queue:
            size, state, before, text = heapq.heappop(queue)
            if came_from.setdefault(state, entry := (before, text)) is not entry:
                continue
            if plan.can_close(state):
                parts: list[str | None] = ["]"]
                while state != start:
                    state, item = came_from[state]
                    parts += [item, ","]
                return joined(*reversed(parts))
            for value, then in plan.steps(state):
                if item := self.text(value):
                    heapq.heappush(queue, (size + self.size(value) + 1, then, state, item))
        return None

    def _object_tail(self, plan: ObjectPlan, state: ObjectState) -> str | None:
        missing, passed = plan.missing(state), plan.passed(state)
        chosen = [index for index in range(missing.bit_length()) if missing >> index & 1]
        count, extras = state[1] + len(chosen), None
        if plan.most is not None and count > plan.most:
            return None
        if (short := plan.least - count) > 0:
            extra = self.best(
                joined(',"', k, ":", self.text(v)) for k, v in self.fresh_extras(plan)
            )
            used = max(state[0] - len(plan.members), 0)
            room = 0 if extra is None else min((plan.most_extras or short + used) - used, short)
            spare = [i for i in self._members_by_size(plan) if not (passed | missing) >> i & 1]
            cheaper = sum(
                self._count(self._pair(plan, i) or "") <= self._count(extra or "") for i in spare
            )
            spare = spare[: min(max(cheaper, short - room), short)]
            if short - len(spare) > room:
                return None
            chosen, extras = sorted(chosen + spare), repeated(extra, short - len(spare))
        return joined(*(self._pair(plan, index) for index in chosen), extras or "", "}")

    def _pair(self, plan: ObjectPlan, index: int) -> str | None:
        name, value, _ = plan.members[index]
        return joined(",", spell(name), ":", self.text(value))

    def _members_by_size(self, plan: ObjectPlan) -> list[int]:
        """A required member adds nothing to what must come anyway, so those are first."""
        ranked = self._ranked.get(plan)
        if ranked is None:
            sizes = [
                0 if required else self._count(name) + self.size(value)
                for name, value, required in plan.members
            ]
            ranked = self._ranked[plan] = sorted(range(len(sizes)), key=sizes.__getitem__)
        return ranked
