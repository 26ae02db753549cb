"""What a grammar can name besides its own rules: a model's tokens, and JSON Schemas."""

from collections.abc import Callable
from typing import Any

from ...errors import ConstraintError
from ..expr import Expr
from ..markers import Markers


class Surroundings:
    """`document(schema, **options)` gives the language of a schema.

    A grammar for a string in a document has neither that nor `markers`.
    """

    def __init__(
        self, markers: Markers | None = None, document: Callable[..., Expr] | None = None
    ) -> None:
        self._markers, self._document = markers, document

    @property
    def markers(self) -> Markers:
        if self._markers is None:
            raise ConstraintError("a string cannot hold a token; quote its text")
        return self._markers

    def document(self, schema: Any, **options: Any) -> Expr:
        if self._document is None:
            raise ConstraintError("a string cannot hold %json; write rules for it")
        return self._document(schema, **options)
