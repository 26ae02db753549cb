"""Hold a format against a turn that had no part in learning it."""

from collections.abc import Sequence

from ..bytewise import Bytewise
from ..constraint import Constraint
from ..errors import StructuredOutputError
from ..formats.tool_calls import Format, Placement
from ..tools.parser import ToolCall, ToolCallParser
from .probes import KEY, NAME, OTHER_KEY, OTHER_NAME, TEXT, VALUE, Unlearnable, tools_for
from .turns import Turns

#: The last word of each is a probe's, since that is where the search for the stop token starts.
FRESH_CALLS = (
    ToolCall(
        f"{NAME}_order",
        {"count": 12, "dish": "fish soup", "hot": True, "notes": ["no salt", "b"], KEY: VALUE},
    ),
    ToolCall(OTHER_NAME, {"place": {"floor": -2.5, "street": "Rue Haute"}, OTHER_KEY: VALUE}),
)
_AWKWARD = ToolCall(OTHER_NAME, {OTHER_KEY: f'<b>é & "c"</b>\nd {VALUE}'})


def check(form: Format, turns: Turns) -> None:
    """Raises `Unlearnable` unless the masks allow the turn, and the parser gives it back."""
    judge = Judge(form, turns)
    for calls in [FRESH_CALLS] if form.separator != () else zip(FRESH_CALLS):
        output = turns.output(calls)
        if fault := judge.masked(output) or judge.misread(output, calls):
            raise Unlearnable(f"in a fresh turn, {fault}")
    if TEXT in (output := turns.output(content=TEXT)) and (fault := judge.masked(output)):
        raise Unlearnable(f"in a turn of text, {fault}")
    output, follows_text = turns.output(calls, TEXT), form.placement != Placement.INSTEAD_OF_TEXT
    is_allowed = follows_text and VALUE in output and not judge.masked(output)
    if is_allowed and (fault := judge.misread(output, calls)):
        raise Unlearnable(f"in a turn with text and calls, {fault}")
    # A template may fail to escape a string. The masks then steer the model to another spelling.
    output = turns.output([_AWKWARD])
    if not judge.masked(output) and (fault := judge.misread(output, [_AWKWARD])):
        raise Unlearnable(f"it changes the text of a string: {fault}")


class Judge:
    def __init__(self, form: Format, turns: Turns) -> None:
        self._constraint = Constraint.tools(tools_for(FRESH_CALLS), format=form)
        marks = repr(form)
        controls = (name for name, is_one in turns.probes.template.tokens.items() if is_one)
        try:
            self._masks = Bytewise(self._constraint, controls=[c for c in controls if c in marks])
        except StructuredOutputError as error:
            raise Unlearnable(f"its calls cannot be enforced: {error}") from None

    def masked(self, output: str) -> str | None:
        """Where the masks reject it, if they do."""
        offset = self._masks.first_fault(output)
        if offset is None:
            return None
        return f"{output[offset : offset + 30]!r} cannot follow {output[:offset][-40:]!r}"

    def misread(self, output: str, calls: Sequence[ToolCall]) -> str | None:
        try:
            found = ToolCallParser(self._constraint, thinking=False).parse(output).calls
        except (StructuredOutputError, ValueError) as error:
            return str(error)
        return None if found == list(calls) else f"{output!r:.200} is read as {found!r:.200}"
