"""Where a text leaves its constraint, and why."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from ..bytewise import Bytewise
from ..constraint import Constraint
from ..constraint.specs import Schema, Tools
from ..errors import UsageError
from ..tools.partial import read_so_far
from .causes import Cause, cause_in_document

_MAX_SHOWN, _MOST_CHARACTERS = 8, 90
_bytewise = lru_cache(maxsize=8)(Bytewise)


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Why a text is rejected. `str` gives all of it in one line.

    Attributes:
        offset: The index of the first character that cannot stand where it does. It is the length
            of the text if that only ends too early.
        pointer: The JSON pointer of the value at fault: empty for the whole document, `/0/city`
            for an argument of the first tool call, and `None` outside JSON and calls.
        keyword: The keyword that this value breaks, or `None` if the cause is not in the schema.
        schema_pointer: Where that keyword is.
        reason: The cause, in words.
        expected: What could have come at the offset: each character, with all that must follow
            it, and an empty text for the end. Outside ASCII, there may be only examples.
    """

    offset: int
    pointer: str | None
    keyword: str | None
    schema_pointer: str | None
    reason: str
    expected: tuple[str, ...]

    def __str__(self) -> str:
        place = f"offset {self.offset}" + (f", {self.pointer}" if self.pointer else "")
        source = f" ({self.schema_pointer})" if self.schema_pointer else ""
        return f"{place}: {self.reason}{source}; expected {_summary(self.expected)}"


def explain(constraint: Constraint, text: str) -> Explanation | None:
    if not isinstance(text, str):
        raise UsageError(f"explain takes a text, not {type(text).__name__}")
    rejection = _bytewise(constraint).rejection(text)
    if rejection is None:
        return None
    offset, expected = rejection
    cause = Cause()
    match spec := constraint.spec:
        case Schema():
            cause = cause_in_document(spec, text, offset)
        case Tools():
            cause = _cause_in_calls(constraint, spec, text, offset)
    plain = (
        f"{text[offset]!r} cannot come here" if offset < len(text) else "the text ends too early"
    )
    cause = cause._replace(reason=cause.reason or plain)
    return Explanation(offset=offset, expected=expected, **cause._asdict())


def _cause_in_calls(constraint: Constraint, spec: Tools, text: str, offset: int) -> Cause:
    tools = {tool["name"]: tool for tool in spec.tools}
    before, whole = read_so_far(constraint, text[:offset]), read_so_far(constraint, text)
    whole = whole if len(whole.names) >= len(before.names) else before
    index = len(before.names) - before.is_in_a_call
    if index >= len(whole.names):
        if spec.otherwise and not whole.names:
            return cause_in_document(spec.otherwise, whole.content, len(before.content))
        return Cause()
    name = whole.names[index]
    if name not in tools:
        return Cause(f"/{index}", reason=f"{name!r} is not one of the tools that may be called")
    if not before.is_in_a_call:
        return Cause()
    options = Schema(
        tools[name]["schema"], closed=tools[name]["strict"] or spec.closed, any_order=True
    )
    cause = cause_in_document(options, whole.arguments[index], len(before.arguments[index]))
    source = cause.schema_pointer and tools[name]["pointer"] + cause.schema_pointer[1:]
    return cause._replace(pointer=f"/{index}{cause.pointer}", schema_pointer=source)


def _summary(expected: tuple[str, ...]) -> str:
    texts = [text for text in expected if text.strip()] or [text for text in expected if text]
    if len(texts) > _MOST_CHARACTERS:
        shown = ["more text"]
    elif len(texts) > _MAX_SHOWN:
        # Runs of first characters, as in '0' to '9'.
        firsts = enumerate(sorted({text[0] for text in texts}))
        runs = [[c for _, c in run] for _, run in groupby(firsts, lambda p: ord(p[1]) - p[0])]
        shown = [repr(run[0]) + (f" to {run[-1]!r}" if run[1:] else "") for run in runs]
    else:
        shown = list(map(repr, texts))
    shown[_MAX_SHOWN:] = ["others"] if len(shown) > _MAX_SHOWN else []
    *others, last = shown + (["the end"] if "" in expected else []) or ["nothing"]
    return f"{', '.join(others)} or {last}" if others else last
