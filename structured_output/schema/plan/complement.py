"""The ways in which a value can fail to have a shape."""

from collections.abc import Callable, Iterator
from itertools import pairwise

from ...language.expr import ANY_TEXT, literals, negate
from ..logic.formulas import FALSE, TRUE, Formula, every, negation
from ..logic.shapes import Array, Bound, Contains, Members, Number, Object, Shape, String
from ..logic.validation import holds


def violations(ours: Shape, banned: Shape, origin: str) -> list[Shape] | None:
    """Shapes that together hold the values of `ours` that `banned` does not hold.

    The caller must still intersect them with `ours`. Returns `None` if no list of shapes can
    express the difference, as for "some key that is not named breaks a rule".
    """
    match ours, banned:
        case Number(values=frozenset() as values), Number():
            numbers = frozenset(value for value in values if not banned.holds(value))
            return [Number(values=numbers)] if numbers else []
        case String(values=frozenset() as values), String():
            strings = frozenset(value for value in values if not banned.holds(value))
            return [String(values=strings)] if strings else []
        case Number(), Number():
            return list(_of_number(banned))
        case String(), String():
            return list(_of_string(banned))
        case Array(), Array():
            may_repeat = banned.unique and not ours.unique
            return None if may_repeat else list(_of_array(banned, origin))
        case Object(), Object():
            rules = {rule for rule in banned.rules if rule.formula is not TRUE} - set(ours.rules)
            on_other_keys = rules or banned.names not in (TRUE, ours.names)
            if on_other_keys and not ours.is_closed:
                return None
            return list(_of_object(ours, banned, origin))
    return []


def all_violations(
    ours: Array | Object, banned: Array | Object, origin: str, is_empty: Callable[[Formula], bool]
) -> list[Shape]:
    """Like `violations`, but it always succeeds, and gives few shapes.

    They may have `has_a_repeat` or `breaks`, which `intersect` does not handle, so they can only be
    used as checks.
    """
    if isinstance(ours, Array) and isinstance(banned, Array):
        has_a_repeat = banned.unique and not ours.unique
        return [*_of_array(banned, origin), *[Array(has_a_repeat=True)] * has_a_repeat]
    assert isinstance(ours, Object) and isinstance(banned, Object)
    # Leave out the violations that `ours` makes impossible. The search for an ending would
    # otherwise spend its work on trying them.
    members = Members()
    for name in dict.fromkeys([*ours.mentioned(), *banned.mentioned()]):
        member = banned.member(name) if holds(banned.names, name) else FALSE
        is_implied = is_empty(every(ours.member(name), negation(member, origin)))
        members[name] = TRUE if is_implied or not holds(ours.names, name) else member
    rules = tuple(r for r in banned.rules if r.formula is not TRUE and r not in ours.rules)
    rest = Object(members, None, (), rules, TRUE if banned.names == ours.names else banned.names)
    if ours.is_closed or not (rules or rest.names is not TRUE):
        rest = Object(Members({name: f for name, f in members.items() if f is not TRUE}))
    required = tuple(name for name in banned.required if name not in ours.required)
    sizes = _of_object_size(banned._replace(required=required))
    return [*sizes, *[Object(breaks=rest)] * (rest != Object())]


def _of_number(shape: Number) -> Iterator[Shape]:
    if shape.values is not None:
        ends = [None, *(Bound(value, True) for value in sorted(shape.values)), None]
        yield from (Number(low, high) for low, high in pairwise(ends))
    if shape.low:
        yield Number(high=shape.low._replace(exclusive=not shape.low.exclusive))
    if shape.high:
        yield Number(low=shape.high._replace(exclusive=not shape.high.exclusive))
    if shape.step:
        yield Number(off_steps=frozenset([shape.step]))
    yield from (Number(step=step) for step in shape.off_steps)


def _of_string(shape: String) -> Iterator[Shape]:
    language = shape.language if shape.values is None else literals(shape.values)
    if language is not ANY_TEXT:
        yield String(negate(language))
    if shape.quoting is not ANY_TEXT:
        yield String(quoting=negate(shape.quoting))
    yield from (String(ANY_TEXT, *span) for span in _outside(shape.shortest, shape.longest))


def _of_array(shape: Array, origin: str) -> Iterator[Shape]:
    yield from (Array(least=least, most=most) for least, most in _outside(shape.least, shape.most))
    for index, item in enumerate(shape.prefix):
        if item is not TRUE:
            yield Array((*[TRUE] * index, negation(item, origin)), least=index + 1)
    if shape.rest is not TRUE:
        yield Array(contains=(Contains(negation(shape.rest, origin), start=len(shape.prefix)),))
    for formula, *counts, start in shape.contains:
        for least, most in _outside(*counts):  # type: ignore[arg-type]
            yield Array(contains=(Contains(formula, least, most, start),))


def _of_object_size(shape: Object) -> Iterator[Shape]:
    yield from (Object(least=least, most=most) for least, most in _outside(shape.least, shape.most))
    yield from (Object(Members({name: FALSE})) for name in shape.required)


def _of_object(ours: Object, shape: Object, origin: str) -> Iterator[Shape]:
    yield from _of_object_size(shape)
    for name in dict.fromkeys([*ours.mentioned(), *shape.mentioned()]):
        member = shape.member(name) if holds(shape.names, name) else FALSE
        if member is not TRUE:
            yield Object(Members({name: negation(member, origin)}), required=(name,))


def _outside(least: int, most: int | None) -> Iterator[tuple[int, int | None]]:
    if least:
        yield 0, least - 1
    if most is not None:
        yield most + 1, None
