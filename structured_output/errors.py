"""The exceptions that the library raises for bad input."""

from typing import Any

UNSATISFIABLE = "no text can satisfy the constraint; loosen it"


class StructuredOutputError(Exception):
    """The base class of this library's errors."""

    #: Where `generate` raises because the model's answer will not do: that answer's `Result`.
    result: Any = None


class ConstraintError(StructuredOutputError, ValueError):
    """A constraint is malformed, cannot be satisfied, or cannot be enforced."""


class UnsupportedError(ConstraintError):
    """A constraint's syntax is not read here, though it may be another library's own."""


class TokenizerError(StructuredOutputError, RuntimeError):
    """A tokenizer cannot be loaded, or its vocabulary cannot be constrained."""


class UsageError(StructuredOutputError, ValueError):
    """An argument is out of range, or an object was used after it was closed."""


class AnswerError(StructuredOutputError, ValueError):
    """An answer breaks its constraint or a validator, or is not whole. Asking again may help."""


class ServerError(StructuredOutputError, RuntimeError):
    """A server has failed a request for a reason of its own, after the client's retries."""


def summarise(error: BaseException | str) -> str:
    """Another library's exception as one line."""
    return " ".join(str(error).split())[:400] or type(error).__name__


def relocated(error: ConstraintError, pointer: str) -> str:
    """The message of an error in an embedded constraint, whose root stands at `pointer`."""
    message = str(error)
    return pointer + (message[1:] if message.startswith("#") else f": {message}")
