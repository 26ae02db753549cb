"""What a result says of single fields, each named by its JSON pointer.

Under `Constraint.tools`, `/0/city` is the argument `city` of the first call. An output that is not
JSON is one field, whose pointer is empty.
"""

import json
import math
from bisect import bisect_left, bisect_right
from codecs import getincrementaldecoder
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from .._util.json_tokens import pointer_to, tokens_of
from ..constraint import Constraint, has_quotes, kind_of, source_of
from ..schema.quoted import quotes_of
from ..tokenizer.vocabulary import Vocabulary
from ..tools.parser import ToolCall
from ..tools.partial import read_so_far


class Spelling:
    """The offset of each token in the answer's text. Tokens of the reasoning have negative ones."""

    def __init__(self, vocabulary: Vocabulary, ids: Sequence[int], answer: str) -> None:
        self.vocabulary, self.answer = vocabulary, answer
        decoder = getincrementaldecoder("utf-8")("replace")
        lengths = [len(decoder.decode(vocabulary.spell([token]))) for token in ids]
        #: One more than there are tokens: the last is the end.
        self.starts = list(accumulate(lengths, initial=len(answer) - sum(lengths)))


def quoted_fields(
    constraint: Constraint, value: Any, calls: Sequence[ToolCall]
) -> dict[str, tuple[int, int]]:
    if not has_quotes(constraint):
        return {}
    specification = json.loads(source_of(constraint))
    if not calls:
        own = specification.get("otherwise", specification)
        return quotes_of(own.get("schema", True), own.get("documents", {}), value)
    schemas = {tool["name"]: tool["schema"] for tool in specification["tools"]}
    return {
        f"/{index}{pointer}": span
        for index, call in enumerate(calls)
        for pointer, span in quotes_of(schemas[call.name], {}, call.arguments).items()
    }


def confidence_of_fields(spelling: Spelling, logprobs: Sequence[float]) -> dict[str, float]:
    """For each scalar of a document, the probability of the tokens of its key and its value."""
    found, start = {}, None
    for token in tokens_of(spelling.answer):
        if token.kind == "key":
            start = token.start
        elif token.kind == "value":
            if spelling.answer[token.start] not in "[{":
                first = bisect_right(spelling.starts, token.start if start is None else start) - 1
                last = bisect_left(spelling.starts, token.end)
                found[pointer_to(token.path)] = math.exp(sum(logprobs[first:last]))
            start = None
    return found


def overridden_fields(
    constraint: Constraint, spelling: Spelling, wishes: Mapping[int, int]
) -> tuple[str, ...]:
    """The pointers of the fields that the budget changed.

    `wishes` has the tokens that the model chose and did not get, by their index in the output.
    """
    pointers = []
    for index, token in wishes.items():
        start, wish = spelling.starts[index], spelling.vocabulary.decode([token])
        if start < 0:
            continue
        same = max(n for n in range(len(wish) + 1) if spelling.answer.startswith(wish[:n], start))
        # The same text in other tokens is no change.
        if same < len(wish):
            pointers.append(_field_at(constraint, spelling.answer[: start + same], wish[same:]))
    return tuple(dict.fromkeys(pointer for pointer in pointers if pointer is not None))


def _field_at(constraint: Constraint, before: str, wish: str) -> str | None:
    if kind_of(constraint) == "json_schema":
        return _place_in_json(before, wish)
    output = read_so_far(constraint, before) if kind_of(constraint) == "tools" else None
    if output and output.is_in_a_call:
        place = _place_in_json(output.arguments[-1], wish)
        return None if place is None else f"/{len(output.names) - 1}{place}"
    return ""


def _place_in_json(before: str, wish: str) -> str | None:
    """The value that `wish` would have gone on with, or the container that it would have added to.

    `None` if it is only whitespace between values.
    """
    text = before + (wish.lstrip() or wish)[0]
    *_, last = [None, *deque(tokens_of(text), maxlen=1)]
    if last is None:
        return ""
    if last.end < len(text):
        return pointer_to(last.path) if last.kind == "colon" else None
    is_new_item = last.start == len(before) and last.path and isinstance(last.path.step, int)
    is_addition = last.kind == "key" or (last.kind == "value" and is_new_item)
    return pointer_to(last.path.parent if last.path and is_addition else last.path)
