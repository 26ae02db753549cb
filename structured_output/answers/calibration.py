"""Take a prompt's bias out of a choice, or out of a document's enum fields."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from .._util.spans import pointer_to, scalars_of
from ..constraint import Constraint
from ..errors import AnswerError
from .checking import check_answer
from .result import Result, with_value

#: The mean over fewer inputs than this would mostly be their own answers.
FEWEST_INPUTS = 16
_INDEX = re.compile(r"/\d+(?=/|\Z)")

Shares = Mapping[Any, float]


@dataclass(frozen=True)
class Correction:
    #: For each field's pointer, with `*` for an index, and for each option as JSON: its mean
    #: log-probability. A choice's pointer is empty.
    biases: Mapping[str, Mapping[str, float]]

    @classmethod
    def of(cls, results: Iterable[Result]) -> "Correction":
        seen: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for result in results:
            for pointer, shares in scores_in(result).items():
                # An option that was too unlikely to be scored counts as the least likely one.
                least = min(filter(None, shares.values()))
                for option, share in shares.items():
                    seen[_INDEX.sub("/*", pointer)][json.dumps(option)].append(
                        math.log(share or least)
                    )
        return cls({p: {o: fmean(logs) for o, logs in own.items()} for p, own in seen.items()})

    def applied_to(self, result: Result, constraint: Constraint) -> Result:
        """Each option's probability is divided by its bias, and the likeliest is taken."""
        scores = {p: self._corrected(p, shares) for p, shares in scores_in(result).items()}
        if result.probabilities:
            text, result = next(iter(scores[""])), replace(result, probabilities=scores[""])
        elif result.field_probabilities:
            text = _with_the_likeliest(result.text, scores, constraint)
            result = replace(result, field_probabilities={**result.field_probabilities, **scores})
        else:
            return result
        if text == result.text:
            return result
        # These tell of what the model wrote.
        return with_value(replace(result, text=text, logprobs=None, confidence=None), constraint)

    def _corrected(self, pointer: str, shares: Shares) -> dict[Any, float]:
        if not (biases := self.biases.get(_INDEX.sub("/*", pointer))):
            return dict(shares)
        usual = fmean(biases.values())
        logs = {o: math.log(p) - biases.get(json.dumps(o), usual) for o, p in shares.items() if p}
        most = max(logs.values())
        weights = {option: math.exp(logs.get(option, -math.inf) - most) for option in shares}
        whole = sum(weights.values())
        return {o: w / whole for o, w in sorted(weights.items(), key=lambda pair: -pair[1])}


def scores_in(result: Result) -> dict[str, Shares]:
    """By pointer. Booleans are left out, since one value is so often the rare one."""
    if result.finish_reason != "stop":
        return {}
    if result.probabilities:
        return {"": result.probabilities}
    return {
        pointer: shares
        for pointer, shares in (result.field_probabilities or {}).items()
        if not all(isinstance(option, bool | None) for option in shares)
    }


def _with_the_likeliest(text: str, scores: Mapping[str, Shares], constraint: Constraint) -> str:
    """A value stays if another would make the document invalid, as a union's tag would."""
    for scalar in reversed(list(scalars_of(text))):
        if shares := scores.get(pointer_to(scalar.path)):
            best = next(iter(shares))
            if best != json.loads(text[scalar.start : scalar.end]):
                written = json.dumps(best, ensure_ascii=False)
                changed = text[: scalar.start] + written + text[scalar.end :]
                with suppress(AnswerError):
                    check_answer(constraint, changed)
                    text = changed
    return text
