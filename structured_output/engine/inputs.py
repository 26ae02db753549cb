"""What the engine takes in place of a constraint."""

from typing import Any

from ..constraint import Constraint, has_quotes, with_source
from ..constraint.choices import is_choice_of_texts
from ..errors import UsageError
from ..schema.python import is_python_type
from .messages import last_user_text


def as_constraint(given: Any) -> Any:
    """A Python type stands for its schema, and an `Enum` or a `Literal` of texts for a choice."""
    if is_choice_of_texts(given):
        return Constraint.choice(given)
    return Constraint.json_schema(given) if is_python_type(given) else given


def constraint_for(prompt: Any, given: Any, source: str | None) -> Any:
    """Verbatim strings quote `source`, or else their schema's own, or else the user's last text."""
    constraint = as_constraint(given)
    if not isinstance(source, str | None):
        raise UsageError(f"source is a text, not {type(source).__name__}")
    if not isinstance(constraint, Constraint) or not has_quotes(constraint):
        return constraint
    text = last_user_text(prompt) if source is None else source
    return constraint if text is None else with_source(constraint, text, source is not None)
