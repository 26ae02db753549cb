"""Judge answers against the labels of the public data."""

import re


def is_right_call(calls, answer):
    """By the rules of the Berkeley Function Calling Leaderboard: one call, with right values."""
    ((name, wanted),) = answer.items()
    return len(calls) == 1 and calls[0].name == name and _are_right(calls[0].arguments, wanted)


def _are_right(arguments, wanted):
    """`wanted` lists the right values of each argument, with "" if it may be left out."""
    if not isinstance(arguments, dict) or arguments.keys() - wanted.keys():
        return False
    return all(
        any(_is_same(arguments[key], one) for one in values) if key in arguments else "" in values
        for key, values in wanted.items()
    )


def _is_same(given, wanted):
    if isinstance(wanted, dict):
        return _are_right(given, {k: v if isinstance(v, list) else [v] for k, v in wanted.items()})
    if isinstance(wanted, list):
        is_as_long = isinstance(given, list) and len(given) == len(wanted)
        return is_as_long and all(map(_is_same, given, wanted))
    if isinstance(wanted, str):
        return isinstance(given, str) and _plain(given) == _plain(wanted)
    return isinstance(given, bool) == isinstance(wanted, bool) and given == wanted


def _plain(text):
    """The leaderboard ignores case, spaces and some punctuation."""
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')


def f1(documents, answers):
    """Over all pairs of a field and its value. Case is ignored, and an empty value is none."""
    right = given = wanted = 0
    for document, answer in zip(documents, answers, strict=True):
        ours, theirs = _pairs(document), _pairs(answer)
        right, given, wanted = right + len(ours & theirs), given + len(ours), wanted + len(theirs)
    return 2 * right / (given + wanted)


def _pairs(document):
    return {(key, str(value).strip().lower()) for key, value in filled(document).items()}


def filled(document):
    members = document.items() if isinstance(document, dict) else ()
    return {key: value for key, value in members if value not in (None, "")}
