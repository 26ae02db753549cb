"""The keys that an object does not name."""

from ...language.automaton import SHARED
from ...language.expr import ANY_TEXT, Expr, both, literals, negate, seq, text
from ..logic.formulas import FALSE, TRUE, Formula, every
from ..logic.shapes import Object, String
from ..texts.strings import few_strings, simplified

_MAX_KEY_CLASSES = 32


def key_classes(shape: Object, closed: bool) -> list[tuple[Expr, Formula]] | None:
    """Group the unnamed keys by the `patternProperties` that they match.

    Returns each group's keys with the formula for their values, or `None` if there are too many
    groups.
    """
    if not shape.rules:
        return [] if closed and shape.declared is not None else [(ANY_TEXT, TRUE)]
    if shape.is_closed:
        return []
    closes = closed and shape.declared is not None
    closes = closes and not any(rule.inverted for rule in shape.rules)
    patterns = dict.fromkeys(pattern for rule in shape.rules for pattern in rule.patterns)
    classes: list[tuple[Expr, frozenset[Expr]]] = [(ANY_TEXT, frozenset())]
    for pattern in patterns:
        split = []
        for language, matched in classes:
            inside, outside = both(language, pattern), both(language, negate(pattern))
            if SHARED.is_empty(both(pattern, *matched)):
                split.append((language, matched))
            else:
                halves = [(inside, matched | {pattern}), (outside, matched)]
                split += [half for half in halves if not SHARED.is_empty(half[0])]
        classes = split
        if len(classes) > max(_MAX_KEY_CLASSES, len(patterns) + 1):
            return None
    result = []
    for language, matched in classes:
        rules = (r for r in shape.rules if matched.isdisjoint(r.patterns) == r.inverted)
        formula = every(*(rule.formula for rule in rules))
        if formula is not FALSE and (matched or not closes):
            result.append((language, formula))
    return result


def unnamed_keys(shape: String, names: list[str]) -> String | None:
    """The strings of `shape` that can be keys beside the properties `names`, or `None`."""
    keys = simplified(shape)
    if keys is None:
        return None
    if (few := few_strings(keys)) is not None:
        unnamed = frozenset(few).difference(names)
        return String(values=unnamed) if unnamed else None
    # An unnamed key must differ from every name, which the matcher tests at the closing quote. A
    # name that few or no keys extend could be a dead end there, so it is taken out of the language.
    last = [
        name
        for name in filter(keys.holds, names)
        if few_strings(keys._replace(language=both(keys.language, seq(text(name), ANY_TEXT))))
    ]
    return keys._replace(language=both(keys.language, negate(literals(last)))) if last else keys
