"""What a parser asks of a tool's schema."""

import json
from functools import lru_cache
from typing import Any

from ..constraint.specs import Tool
from ..errors import ConstraintError
from ..schema.logic.validation import holds
from ..schema.lowering import lower
from ..schema.plan.slots import Slot
from ..schema.plan.values import ObjectPlan, Value


def slot_of(tool: Tool | None) -> Slot:
    """The types of a tool's arguments. It is empty for an unknown tool or a refused schema."""
    root = _root(json.dumps(tool["schema"]), tool["strict"]) if tool else None
    return Slot(frozenset([root] if root else []))


def is_valid(tool: Tool, arguments: Any) -> bool:
    root = _root(json.dumps(tool["schema"]), tool["strict"])
    return root is not None and holds(root.formula, arguments) and _has_known_keys(root, arguments)


@lru_cache(maxsize=256)
def _root(schema: str, closed: bool) -> Value | None:
    try:
        return lower(json.loads(schema), closed=closed, only_objects=True).root
    except ConstraintError:
        return None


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
