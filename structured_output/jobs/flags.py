"""Make a constraint, from a row of a batch or from the command line."""

from dataclasses import dataclass
from typing import Any

from ..constraint import Constraint
from ..errors import UsageError
from ..schema.python import is_python_type

CONSTRAINTS = ("schema", "regex", "choice", "grammar", "structural_tag", "tools")
FOR_TOOLS = ("tool_format", "tool_choice", "parallel_tool_calls")


@dataclass(frozen=True, kw_only=True)
class Flags:
    """The command line's options for a constraint."""

    #: `None` for the model's own.
    tool_format: str | None = None
    tool_choice: str = "auto"
    closed: bool | None = None
    compact: bool = False

    def constraint(self, fields: dict[str, Any]) -> Constraint | None:
        """That of a row, or of the command line in the form of a row."""
        kinds = [name for name in CONSTRAINTS if name in fields]
        if len(kinds) > 1:
            raise UsageError(f"give one constraint, not {' and '.join(kinds)}")
        if kinds != ["tools"] and (strays := [name for name in FOR_TOOLS if name in fields]):
            raise UsageError(f"{strays[0]} needs 'tools' on the same line")
        if not kinds:
            return None
        make = getattr(Constraint, "json_schema" if kinds == ["schema"] else kinds[0])
        options = {
            "format" if k == "tool_format" else k: v for k, v in self.in_force(fields).items()
        }
        constraint: Constraint = make(fields[kinds[0]], **options)
        return constraint

    def in_force(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The options that apply to the constraint of a row."""
        if "schema" in fields:
            is_a_type = is_python_type(fields["schema"])
            return {
                "closed": is_a_type if self.closed is None else self.closed,
                "compact": self.compact,
            }
        closed: dict[str, Any] = {"closed": self.closed is not False}
        if "tools" not in fields:
            return closed if "structural_tag" in fields else {}
        ours = {"tool_format": self.tool_format, "tool_choice": self.tool_choice}
        return (
            ours
            | {n: fields[n] for n in FOR_TOOLS if n in fields}
            | closed
            | {"compact": self.compact}
        )
