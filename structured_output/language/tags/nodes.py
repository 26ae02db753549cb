"""The objects of a structural tag's specification."""

from typing import Any

from ...errors import ConstraintError
from ..limits import MAX_REPEAT


class Node:
    """One object, which knows its own place for error messages."""

    def __init__(self, value: Any, pointer: str) -> None:
        self.pointer = pointer
        if not isinstance(value, dict):
            raise ConstraintError(f"{pointer}: expected an object")
        self.fields: dict[str, Any] = value

    def get(self, name: str, kinds: Any, default: Any = None) -> Any:
        value = self.fields.get(name, default)
        if not isinstance(value, kinds):
            problem = "has the wrong type" if name in self.fields else "is missing"
            raise ConstraintError(f"{self.pointer}: '{name}' {problem}")
        return value

    def child(self, name: str) -> "Node":
        return Node(self.get(name, dict), f"{self.pointer}/{name}")

    def children(self, name: str) -> list["Node"]:
        return [Node(v, f"{self.pointer}/{name}/{i}") for i, v in enumerate(self.get(name, list))]

    def strings(self, name: str, default: list[str] | None = None) -> list[str]:
        values: list[str] = self.get(name, list, default)
        if not all(value and isinstance(value, str) for value in values):
            raise ConstraintError(f"{self.pointer}/{name}: expected non-empty strings")
        return values

    def limit(self, name: str) -> int | None:
        value: int | None = self.get(name, int | None)
        if value is not None and value < 0:
            raise ConstraintError(f"{self.pointer}/{name}: a limit is at least 0")
        return value and min(value, MAX_REPEAT)

    def counts(self) -> tuple[int, int | None]:
        """How often its content may come."""
        if (kind := self.fields["type"]) != "repeat":
            return {"optional": (0, 1), "star": (0, None), "plus": (1, None)}[kind]
        low, high = self.get("min", int), self.get("max", int)
        if not (0 <= low <= MAX_REPEAT and (high == -1 or low <= high <= MAX_REPEAT)):
            raise ConstraintError(
                f"{self.pointer}: counts must be in order, at most {MAX_REPEAT:,}"
            )
        return low, None if high == -1 else high

    def rules(self, kinds: Any) -> list[tuple[Any, "Node"]]:
        """The triggers of a dispatch, each with the format that follows it."""
        found = []
        for index, rule in enumerate(self.get("rules", list)):
            pointer = f"{self.pointer}/rules/{index}"
            if type(rule) is not list or len(rule) != 2 or not isinstance(rule[0], kinds):
                raise ConstraintError(f"{pointer}: expected a trigger and a format")
            if rule[0] == "":
                raise ConstraintError(f"{pointer}: a trigger cannot be empty")
            found.append((rule[0], Node(rule[1], f"{pointer}/1")))
        return found
