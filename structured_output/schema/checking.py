"""Judge a finished value by a schema, however it was spelled."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from .._util.spans import pointer_to
from .faults import Level, broken_keywords, levels_in, reason_for
from .logic.validation import holds
from .lowering import lower
from .plan.values import ObjectPlan, Value
from .read.reader import Reader

_OPENERS = ("additionalProperties", "patternProperties", "unevaluatedProperties")


class Checker:
    """The arguments are those of `lower`. Raises `ConstraintError`."""

    def __init__(
        self, schema: Any, documents: Mapping[str, Any], closed: bool, only_objects: bool = False
    ) -> None:
        self._schema, self._documents, self._is_closed = schema, documents, closed
        self.root = lower(schema, documents, closed=closed, only_objects=only_objects).root

    def is_valid(self, value: Any) -> bool:
        if not holds(self.root.formula, value):
            return False
        return not self._is_closed or _has_known_keys(self.root, value)

    def fault(self, value: Any) -> str | None:
        """Where a value is invalid, and why. The innermost cause is named."""
        if self.is_valid(value):
            return None
        for level in reversed(list(levels_in(self._reader, value))):
            reasons = (reason_for(*each, level) for each in broken_keywords(self._reader, level))
            if reason := next(reasons, None) or self._stray_key(level):
                return ": ".join(filter(None, (pointer_to(level.path), reason)))
        return "it does not fit the schema"

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self._schema, self._documents, listing=True)

    def _stray_key(self, level: Level) -> str | None:
        schemas = [place.schema for place in level.places if isinstance(place.schema, dict)]
        listed = {name for schema in schemas for name in schema.get("properties", ())}
        is_open = any(keyword in schema for schema in schemas for keyword in _OPENERS)
        if not (self._is_closed and listed and isinstance(level.value, dict)) or is_open:
            return None
        stray = next((key for key in level.value if key not in listed), None)
        return None if stray is None else f"the schema has no property {json.dumps(stray):.60}"


def _has_known_keys(value: Value, data: Any) -> bool:
    """Whether `data` has only keys that the plan allows. `closed` is not part of the formula."""
    if not isinstance(data, dict | list):
        return True
    for plan in value.containers:
        if isinstance(plan, ObjectPlan) and isinstance(data, dict):
            named = {member.name: [member.value] for member in plan.members}
            others = [extra.value for extra in plan.extras]
            parts = [(named.get(key, others), part) for key, part in data.items()]
        elif not isinstance(plan, ObjectPlan) and isinstance(data, list):
            parts = [
                ([kind.value for kinds in plan.items for kind in kinds], part) for part in data
            ]
        else:
            continue
        if all(any(_has_known_keys(v, part) for v in values) for values, part in parts):
            return True
    return False
