"""Turn a formula into a list of alternatives, each a single shape.

A negation starts as a check: a condition that the matcher would follow beside the shape. It is
replaced by plain shapes wherever few are needed, as `not: {minimum: 5}` is by "a number below 5".
That is preferred because a check needs a search, while decoding, to avoid dead ends.
"""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple

from ...errors import ConstraintError
from ...language.limits import checkpoint
from ..logic.formulas import (
    FALSE,
    TRUE,
    Every,
    ExactlyOne,
    Formula,
    Leaf,
    Located,
    Negation,
    Some,
    every,
    negation,
    pointer_of,
    some,
)
from ..logic.shapes import ANY_VALUE, Array, Number, Object, Shape, String, intersect
from ..logic.validation import holds
from ..texts.numbers import has_numbers
from ..texts.strings import simplified
from .complement import all_violations, violations

_MAX_SCALAR_SHAPES = 5_000
_PROOF_DEPTH = 4
#: How many array or object shapes are tried for one alternative, before its checks stay checks.
#: Inside a proof that a formula is empty, it is the second number.
_MAX_TRIED, _MAX_TRIED_IN_A_PROOF = 600, 40


class Alternative(NamedTuple):
    shape: Shape
    checks: tuple[Formula, ...] = ()


class _EndlessError(ConstraintError):
    """A formula is defined by itself, with no property or item in between."""


class NormalForm:
    """`fan_out` is how many array or object shapes may replace one check."""

    def __init__(self, fan_out: int) -> None:
        self._fan_out = fan_out
        self._expanded: dict[Formula, list[Alternative] | None] = {}
        self._lowered: dict[Formula, list[Alternative]] = {}
        self._empty: dict[Formula, bool] = {}
        self._escapes: dict[tuple[tuple[Shape, ...], tuple[Formula, ...]], Formula] = {}
        self._depth = 0
        #: What is left of `_MAX_TRIED` for the alternative that is being lowered.
        self._tries = 0

    def alternatives(self, formula: Formula) -> list[Alternative]:
        """The shapes that together hold the formula's values. Only containers keep checks."""
        result = self._lowered.get(formula)
        if result is None:
            result = self._expand(formula)
            if any(alternative.checks for alternative in result):
                result = list(dict.fromkeys(a for each in result for a in self._lowered_anew(each)))
            self._lowered[formula] = result
        return result

    def conditions(self, shape: Array | Object, check: Formula) -> list[Formula]:
        """Split `check` into simpler formulas, all of which a value of `shape` must satisfy."""
        if type(check) is not Negation:
            return [check]
        found = []
        for banned in self._expand(check.part):
            checkpoint()
            overlap = intersect(shape, banned.shape)
            if isinstance(banned.shape, Array | Object) and overlap and self._is_viable(overlap):
                outside = tuple(all_violations(shape, banned.shape, check.origin, self.is_empty))
                if (outside, banned.checks) not in self._escapes:
                    failed = (negation(inner, check.origin) for inner in banned.checks)
                    self._escapes[outside, banned.checks] = some(
                        Leaf(outside, check.origin), *failed
                    )
                found.append(self._escapes[outside, banned.checks])
        return found

    def is_empty(self, formula: Formula) -> bool:
        """Whether a short search proves that no value satisfies `formula`."""
        if formula is TRUE or formula is FALSE or self._depth >= _PROOF_DEPTH:
            return formula is FALSE
        if formula not in self._empty:
            self._empty[formula] = False
            self._depth += 1
            try:
                shapes = (alternative.shape for alternative in self.alternatives(formula))
                self._empty[formula] = not any(map(self._is_viable, shapes))
            except _EndlessError:
                del self._empty[formula]
                return False
            finally:
                self._depth -= 1
        return self._empty[formula]

    def _is_viable(self, shape: Shape) -> bool:
        match shape:
            case Number():
                return has_numbers(shape)
            case String():
                return simplified(shape) is not None
            case Array():
                needed = [shape.item(i) for i in range(min(shape.least, len(shape.prefix) + 1))]
                if not shape.prefix:
                    needed += [every(shape.rest, c.formula) for c in shape.contains if c.least]
                fits = shape.most is None or shape.least <= shape.most
                return fits and not any(map(self.is_empty, needed))
            case Object():
                fits = shape.most is None or max(shape.least, len(shape.required)) <= shape.most
                members = [shape.member(name) for name in shape.required]
                return (
                    fits
                    and FALSE not in members
                    and (shape.names is TRUE or all(holds(shape.names, n) for n in shape.required))
                    and not any(self.is_empty(m) for m in members if type(m) is not Located)
                )
        return True

    def _expand(self, formula: Formula) -> list[Alternative]:
        if type(formula) is Leaf:
            return [Alternative(shape) for shape in formula.shapes]
        if formula not in self._expanded:
            checkpoint()
            self._expanded[formula] = None
            try:
                self._expanded[formula] = self._expand_parts(formula)
            except BaseException:
                del self._expanded[formula]
                raise
        result = self._expanded[formula]
        if result is None:
            raise _EndlessError(
                f"{pointer_of(formula)}: its $ref leads back to itself without entering a property "
                "or an item; remove the loop"
            )
        return result

    def _expand_parts(self, formula: Formula) -> list[Alternative]:
        match formula:
            case Located():
                return self._expand(formula.body)
            case Some(parts):
                return list(dict.fromkeys(a for part in parts for a in self._expand(part)))
            case ExactlyOne(parts, rivals, origin):
                return self._exactly_one(parts, rivals, origin)
            case Every(parts) if parts:
                result = self._expand(parts[0])
                for part in parts[1:]:
                    result = self._conjoin(result, part)
                return result
        return [Alternative(shape, () if formula is TRUE else (formula,)) for shape in ANY_VALUE]

    def _exactly_one(
        self, parts: tuple[Formula, ...], rivals: tuple[Formula, ...], origin: str
    ) -> list[Alternative]:
        """For `oneOf`: each branch, with a check that the value satisfies no other.

        Branches with different tags, such as `"kind": "cat"` and `"kind": "dog"`, exclude each
        other anyway and need no check.
        """
        branches = [self._expand(part) for part in parts]
        tags = [self._tags(alternatives) for alternatives in branches]
        theirs = tags if rivals == parts else [self._tags(self._expand(each)) for each in rivals]
        holders: dict[Hashable, list[int]] = {}
        for index, (path, values) in enumerate(theirs):
            for value in values:
                holders.setdefault((path, value), []).append(index)
        unlike = {
            path: [
                index for index, (other, _) in enumerate(theirs) if path is None or other != path
            ]
            for path in {path for path, _ in tags}
        }
        result = []
        for index, (alternatives, (path, values)) in enumerate(zip(branches, tags, strict=True)):
            checkpoint()
            close = set(unlike[path]).union(*(holders.get((path, value), ()) for value in values))
            denials = [Negation(rivals[i], origin) for i in sorted(close - {index})]
            result += [Alternative(shape, (*checks, *denials)) for shape, checks in alternatives]
        return result

    def _tags(self, alternatives: list[Alternative]) -> tuple[tuple[str, ...] | None, set[Any]]:
        """A branch's tag: the path to a part that is an `enum` or a `const`, and its values.

        The path is `()` for the value itself, `(name,)` for a required property, and `None` if
        there is no tag.
        """
        if values := _listed(alternatives):
            return (), values
        if len(alternatives) == 1 and isinstance(shape := alternatives[0].shape, Object):
            for name in shape.required:
                with suppress(_EndlessError):
                    if values := _listed(self._expand(shape.member(name))):
                        return (name,), values
        return None, set()

    def _conjoin(self, ours: list[Alternative], formula: Formula) -> list[Alternative]:
        theirs = self._expand(formula)
        result: list[Alternative] = []
        for kind in dict.fromkeys(type(alternative.shape) for alternative in ours):
            left, right = ([a for a in side if type(a.shape) is kind] for side in (ours, theirs))
            limit = max(len(left), len(right), 2 * self._fan_out)
            product: dict[Alternative, None] = {}
            for a, b in ((a, b) for a in left for b in right):
                checkpoint()
                shape = intersect(a.shape, b.shape)
                if shape is not None and (len(left) == len(right) == 1 or self._is_viable(shape)):
                    product[Alternative(shape, tuple(dict.fromkeys(a.checks + b.checks)))] = None
                if len(product) > limit and kind in (Array, Object):
                    product = dict.fromkeys(Alternative(s, (*c, formula)) for s, c in left)
                    break
                _check_size(len(product), formula)
            result += product
        return result

    def _lowered_anew(self, alternative: Alternative) -> list[Alternative]:
        """With tries of its own, since it may be met while another is lowered."""
        outer, self._tries = self._tries, _MAX_TRIED_IN_A_PROOF if self._depth else _MAX_TRIED
        try:
            return self._lower(alternative)
        finally:
            self._tries = outer

    def _lower(self, alternative: Alternative) -> list[Alternative]:
        """The same values, with as few checks as the fan-out allows."""
        result = [Alternative(alternative.shape)]
        is_container = isinstance(alternative.shape, Array | Object)
        for check in alternative.checks:
            lowered = self._without(result, check) if type(check) is Negation else None
            if lowered is None or (is_container and len(lowered) > max(self._fan_out, 1)):
                lowered = [Alternative(shape, (*checks, check)) for shape, checks in result]
            result = lowered
        return result

    def _without(self, ours: list[Alternative], denial: Negation) -> list[Alternative] | None:
        for banned in self._expand(denial.part):
            remaining: list[Alternative] = []
            for alternative in ours:
                checkpoint()
                if (rest := self._subtract(alternative, banned, denial.origin)) is None:
                    return None
                remaining += rest
            ours = list(dict.fromkeys(remaining))
            _check_size(len(ours), denial)
            if len(ours) > 4 * max(self._fan_out, 1) and isinstance(ours[0].shape, Array | Object):
                return None
        return ours

    def _subtract(
        self, ours: Alternative, banned: Alternative, origin: str
    ) -> list[Alternative] | None:
        overlap = intersect(ours.shape, banned.shape)
        if overlap is None or not self._is_viable(overlap):
            return [ours]
        is_container = isinstance(overlap, Array | Object)
        if is_container and (not self._fan_out or self._tries <= 0):
            return None
        if (outside := violations(ours.shape, banned.shape, origin)) is None:
            return None
        self._tries -= (1 + len(outside)) * is_container
        shapes = (intersect(ours.shape, shape) for shape in outside)
        result = [Alternative(s, ours.checks) for s in shapes if s and self._is_viable(s)]
        # A value of the banned shape is still allowed if it fails one of that shape's checks.
        for check in banned.checks:
            start = [Alternative(ours.shape, ours.checks)]
            for escape in self._conjoin(start, negation(check, origin)):
                result += self._lower(escape)
        return result


def _listed(alternatives: list[Alternative]) -> set[Any] | None:
    found = [getattr(alternative.shape, "values", None) for alternative in alternatives]
    return None if None in found else set().union(*filter(None, found))


def _check_size(count: int, formula: Formula) -> None:
    if count > _MAX_SCALAR_SHAPES:
        raise ConstraintError(
            f"{pointer_of(formula)}: it combines into more than {_MAX_SCALAR_SHAPES:,} "
            "alternatives; simplify it"
        )
