"""The macros of xgrammar's EBNF, each a function of the arguments that a grammar gives it."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from ...errors import ConstraintError
from .. import charset
from ..expr import Expr, alt, both, chars, optional, repeat, runs_of, seq
from ..free_text import FreeText
from ..regex.lowering import regex_language
from .surroundings import Surroundings

#: What a JSON string can hold without an escape.
_UNESCAPED = repeat(chars(charset.complement(charset.union((0, 0x20), charset.of('"\\')))))


def expand(name: str, around: Surroundings, values: list[Any], named: dict[str, Any]) -> Expr:
    """An argument is a text, a number, a boolean, a rule or a tuple. Raises `ConstraintError`."""
    try:
        signature(MACROS[name]).bind(around, *values, **named)
    except TypeError as error:
        raise ConstraintError(f"{name}: {error}") from None
    return MACROS[name](around, *values, **named)


def _all_of(kind: type, values: Any, what: str) -> Any:
    if not isinstance(values, tuple) or any(type(value) is not kind for value in values):
        raise ConstraintError(f"expected {what}")
    return values


def _pairs(kind: type, values: tuple[Any, ...], what: str) -> Any:
    for pair in _all_of(tuple, values, what):
        if len(pair) != 2 or type(pair[0]) is not kind or not isinstance(pair[1], Expr):
            raise ConstraintError(f"expected {what}")
    return values


def _regex(_: Surroundings, /, pattern: Any, *, json_string: Any = False, flags: Any = "s") -> Expr:
    """Its classes are ASCII. Without `flags`, its dot takes a line break too."""
    _all_of(str, (pattern, flags), "a pattern and flags in quotes")
    _all_of(bool, (json_string,), "true or false for json_string")
    if not set(flags) <= set("isu"):
        raise ConstraintError(f"unknown flags '{flags}'; use i, s and u")
    language = regex_language(f"(?a{flags.replace('u', '')}){pattern}")
    return both(language, _UNESCAPED) if json_string else language


def _substring(_: Surroundings, /, *chunks: Any) -> Expr:
    return runs_of(_all_of(str, chunks, "texts in quotes"))


def _token_ids(around: Surroundings, ids: Any) -> set[int]:
    return set(map(around.markers.token_id, _all_of(int, ids, "the ids of tokens")))


def _token(around: Surroundings, /, first: Any, *others: Any) -> Expr:
    return around.markers.token_set(_token_ids(around, (first, *others)))


def _exclude_token(around: Surroundings, /, first: Any, *others: Any) -> Expr:
    return around.markers.any_token(_token_ids(around, (first, *others)))


def _tag_dispatch(
    around: Surroundings, /, *pairs: Any, loop_after_dispatch: Any = True, excludes: Any = ()
) -> Expr:
    tags = [tag for tag, _ in _pairs(str, pairs, 'pairs such as ("<tag>", rule)')]
    _all_of(bool, (loop_after_dispatch,), "true or false for loop_after_dispatch")
    if not all([*tags, *_all_of(str, excludes, "a tuple of texts for excludes")]):
        raise ConstraintError("a tag or an excluded text is empty")
    return FreeText(around.markers, excludes, tags).with_parts(pairs, not loop_after_dispatch)


def _token_tag_dispatch(
    around: Surroundings, /, *pairs: Any, loop_after_dispatch: Any = True, excludes: Any = ()
) -> Expr:
    triggers = tuple(one for one, _ in _pairs(int, pairs, "pairs such as (7, rule)"))
    _all_of(bool, (loop_after_dispatch,), "true or false for loop_after_dispatch")
    free = around.markers.any_token(_token_ids(around, triggers) | _token_ids(around, excludes))
    part = alt(*(seq(around.markers.token(trigger), rule) for trigger, rule in pairs))
    return repeat(alt(free, part)) if loop_after_dispatch else seq(repeat(free), optional(part))


MACROS: dict[str, Callable[..., Expr]] = {
    "Regex": _regex,
    "Substring": _substring,
    "Token": _token,
    "ExcludeToken": _exclude_token,
    "TagDispatch": _tag_dispatch,
    "TokenTagDispatch": _token_tag_dispatch,
}
