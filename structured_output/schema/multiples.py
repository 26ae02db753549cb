"""`multipleOf` as an automaton that tracks the remainder of the digits so far."""

from functools import reduce

from ..language import charset
from ..language.automaton import SHARED, as_rules, trimmed
from ..language.expr import Expr
from ..language.limits import checkpoint
from .shapes import Number, common_multiple

_MAX_STATES = 4_000

# The state in the range's own automaton, the remainder, and the digits since the point, if any.
_State = tuple[Expr, int, int | None]


def only_multiples(texts: Expr, shape: Number, places: int) -> Expr | None:
    """Those of `texts`, which have at most `places` decimals, that fit the shape's steps.

    `None` if the automaton would be too large.
    """
    scale = 10**places
    steps = [step for step in (shape.step, *shape.off_steps) if step]
    wanted = int(shape.step * scale) if shape.step else 1
    unwanted = [(step * scale).numerator for step in shape.off_steps]
    modulus = (reduce(common_multiple, steps) * scale).numerator

    def accepts(state: _State) -> bool:
        rest, remainder, decimals = state
        scaled = remainder * 10 ** (places - (decimals or 0))
        return rest.nullable and scaled % wanted == 0 and all(scaled % n for n in unwanted)

    order: list[_State] = [(texts, 0, None)]
    edges: dict[_State, dict[_State, charset.CharSet]] = {order[0]: {}}
    for state in order:
        checkpoint()
        if len(order) > _MAX_STATES:
            return None
        rest, remainder, decimals = state
        for target, members in SHARED.edges(rest).items():
            for code in (c for a, b in charset.ranges(members) for c in range(a, b + 1)):
                after: _State = target, remainder, 0 if code == ord(".") else None
                if chr(code).isdigit():
                    count = None if decimals is None else decimals + 1
                    after = target, (remainder * 10 + code - 48) % modulus, count
                if after not in edges:
                    edges[after] = {}
                    order.append(after)
                edges[state][after] = charset.union(edges[state].get(after, ()), (code, code + 1))
    return as_rules(trimmed(edges, accepts), accepts, regular=True)
