"""What the start of an output holds, when it may end inside a call."""

from contextlib import suppress
from dataclasses import dataclass, field

from ..constraint import Constraint
from ..errors import UsageError
from .parser import ToolCallParser


@dataclass
class PartialOutput:
    content: str = ""
    names: list[str] = field(default_factory=list)
    #: For each name, as much JSON text as there is.
    arguments: list[str] = field(default_factory=list)
    #: Whether the text ends among the arguments of the last call.
    is_in_a_call: bool = False


def read_so_far(constraint: Constraint, text: str) -> PartialOutput:
    """Parse an unfinished output, up to any partial marker. A malformed one gives nothing."""
    parser, output = ToolCallParser(constraint, thinking=False), PartialOutput()
    with suppress(UsageError):
        for delta in parser.feed(text):
            if delta.name is not None:
                output.names.append(delta.name)
                output.arguments.append("")
            if delta.index is not None:
                output.arguments[delta.index] += delta.arguments
        output.content, output.is_in_a_call = parser.content, len(output.names) > len(parser.calls)
    return output
