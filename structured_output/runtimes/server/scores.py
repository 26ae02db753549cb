"""The probabilities of listed options, from the alternatives that a server gives for each token.

A reply shows how the probability divides wherever its own value parts from other options. Options
that part from each other only later are asked for again, by themselves.
"""

import json
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

from ..._util.spans import Scalar, pointer_to, scalars_of
from ...answers.fields import listed_fields
from ...answers.result import Result
from ...constraint import Constraint
from ...constraint.bodies.writing import WRAPPER_KEY
from ...constraint.specs import Choice, Schema
from ...errors import UsageError
from .reply import Reply

#: Gives the reply to the same prompt under another constraint.
Ask = Callable[[Constraint], Awaitable[Reply]]
#: Options as JSON.
Group = frozenset[bytes]

#: For one answer. Past that, options that have not parted share their probability evenly.
_MOST_FOLLOW_UPS = 16
#: A server may give this, or less, for a token that its mask bans.
_BANNED = -1000.0


class Scorer:
    def __init__(self, ask: Ask, constraint: Constraint | None) -> None:
        self._ask, self._spec = ask, constraint.spec if constraint else None
        self._follow_ups = 0

    async def scored(self, result: Result, reply: Reply) -> Result:
        if not reply.logprobs:
            raise UsageError("this server gives no logprobs")
        result = replace(result, logprobs=tuple(float(each["logprob"]) for each in reply.logprobs))
        if isinstance(self._spec, Choice):
            found = await self._of_a_field(reply, f"/{WRAPPER_KEY}", list(self._spec.options))
            return replace(result, probabilities=found)
        if not isinstance(self._spec, Schema):
            return result
        listed = listed_fields(result.text, self._spec.schema)
        fields = {pointer_to(scalar.path): values for scalar, values in listed}
        shares = {at: await self._of_a_field(reply, at, values) for at, values in fields.items()}
        return replace(result, field_probabilities=shares)

    async def _of_a_field(self, reply: Reply, pointer: str, values: list[Any]) -> dict[Any, float]:
        spelled = {json.dumps(v, ensure_ascii=False).encode(errors="replace"): v for v in values}
        shares = await self._shares(reply, pointer, frozenset(spelled))
        if shares is None:
            raise UsageError(
                "this server's logprobs do not spell its answer, so options get no scores"
            )
        ranked = sorted(spelled, key=lambda option: -shares[option])
        return {spelled[option]: shares[option] for option in ranked}

    async def _shares(self, reply: Reply, pointer: str, group: Group) -> dict[bytes, float] | None:
        """They add up to 1. `None` if the reply does not show the field."""
        text = reply.message.content
        scalar = next((s for s in scalars_of(text) if pointer_to(s.path) == pointer), None)
        pieces = [_bytes_of(each) for each in reply.logprobs]
        written = b"".join(pieces)
        offset = written.rfind(text.strip().encode(errors="replace"))
        if scalar is None or offset < 0:
            return None
        start = offset + len(text[: scalar.start].lstrip().encode(errors="replace"))
        shares, reach = dict.fromkeys(group, 0.0), 1.0
        for step, piece, end in zip(
            reply.logprobs, pieces, accumulate(map(len, pieces)), strict=True
        ):
            if end <= start or len(group) == 1:
                continue
            before = written[: end - len(piece)]
            masses = _masses(step, before, written[:start], group)
            own = _fitting(group, written[start:end]) or group
            for other, mass in masses.items():
                if other != own:
                    inner = await self._apart(text, scalar, pointer, other)
                    for option, share in inner.items():
                        shares[option] += reach * mass * share
            group, reach = own, reach * masses.get(own, 0.0)
        for option in group:
            shares[option] += reach / len(group)
        whole = sum(shares.values())
        return {option: share / whole for option, share in shares.items()}

    async def _apart(
        self, text: str, scalar: Scalar, pointer: str, group: Group
    ) -> Mapping[bytes, float]:
        even = dict.fromkeys(group, 1 / len(group))
        if len(group) == 1 or self._follow_ups >= _MOST_FOLLOW_UPS:
            return even
        self._follow_ups += 1
        # A prefix could not be sent to every server, but a list of whole documents can.
        values = [json.loads(option) for option in sorted(group)]
        if isinstance(self._spec, Choice):
            narrowed = Constraint.choice(values)
        else:
            texts = (text[: scalar.start] + json.dumps(v) + text[scalar.end :] for v in values)
            narrowed = Constraint.json_schema({"enum": list(map(json.loads, texts))})
        return await self._shares(await self._ask(narrowed), pointer, group) or even


def _masses(
    step: Mapping[str, Any], before: bytes, lead: bytes, group: Group
) -> dict[Group, float]:
    """How one token divides a group. `lead` is all the text before the field's value."""
    listed = {
        _bytes_of(each): float(each["logprob"])
        for each in (*(step.get("top_logprobs") or ()), step)
    }
    listed = {piece: max(logprob, _BANNED) for piece, logprob in listed.items()}
    logs: list[tuple[Group, float]] = []
    for piece, logprob in listed.items():
        text = before + piece
        fitting = _fitting(group, text[len(lead) :]) if text.startswith(lead) else None
        # Another way to split the same text tells nothing.
        if fitting and (fitting != group or piece == _bytes_of(step)):
            logs.append((fitting, logprob))
    if any(fitting == group for fitting, _ in logs):
        return {group: 1.0}
    # An option that no listed token leads to is given half of the least likely token's probability.
    least = min(
        (logprob for logprob in listed.values() if logprob > _BANNED), default=0.0
    ) - math.log(2)
    logs = [(fitting, logprob) for fitting, logprob in logs if logprob > _BANNED]
    logs += ((frozenset([o]), least) for o in group.difference(*(fitting for fitting, _ in logs)))
    most, masses = max(logprob for _, logprob in logs), dict[Group, float]()
    for fitting, logprob in logs:
        masses[fitting] = masses.get(fitting, 0.0) + math.exp(logprob - most)
    whole = sum(masses.values())
    return {fitting: mass / whole for fitting, mass in masses.items()}


def _fitting(group: Group, start: bytes) -> Group:
    """Those that a value may be, whose text and what follows it start so."""
    return frozenset(
        option
        for option in group
        if option.startswith(start)
        or (start.startswith(option) and start[len(option)] not in b"0123456789.eE")
    )


def _bytes_of(token: Mapping[str, Any]) -> bytes:
    return (
        bytes(token["bytes"])
        if token.get("bytes")
        else str(token["token"]).encode(errors="replace")
    )
