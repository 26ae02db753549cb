"""What a parser asks of a tool's schema."""

import json
from functools import lru_cache
from typing import Any

from ..constraint.specs import Tool
from ..errors import ConstraintError
from ..schema.checking import Checker
from ..schema.plan.slots import Slot


def slot_of(tool: Tool | None) -> Slot:
    """The types of a tool's arguments. It is empty for an unknown tool or a refused schema."""
    checker = _checker(json.dumps(tool["schema"]), tool["strict"]) if tool else None
    return Slot(frozenset([checker.root] if checker else []))


def is_valid(tool: Tool, arguments: Any) -> bool:
    checker = _checker(json.dumps(tool["schema"]), tool["strict"])
    return checker is not None and checker.is_valid(arguments)


@lru_cache(maxsize=256)
def _checker(schema: str, closed: bool) -> Checker | None:
    try:
        return Checker(json.loads(schema), {}, closed, only_objects=True)
    except ConstraintError:
        return None
