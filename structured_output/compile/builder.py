"""Compile one constraint, on the calling thread."""

import json
from collections.abc import Callable
from typing import Any

from .._util.sized_cache import SizedCache
from ..backend import Backend, MatcherError, create_backend
from ..constraint import Constraint, key_of, lacks_a_format
from ..errors import UNSATISFIABLE, ConstraintError
from ..language.automaton import TooManyStatesError
from ..language.expr import NOTHING, EmbeddedDocument, Expr
from ..language.limits import before_long_call
from ..language.walking import documents_in, needs_the_matcher, walk
from ..matcher import native
from ..matcher.alphabet import alphabet_of
from ..matcher.automata import Marks
from ..matcher.documents import compile_document
from ..matcher.programs import compile_program
from ..schema.lowering import lower
from ..schema.rules import Rules
from ..tokenizer.vocabulary import Vocabulary
from .compiled import BackendProgram, Compiled
from .translation import translate

_MAX_PARTS, _MAX_PART_BYTES = 16_384, 64 << 20
# A backend does not tell how long a compile will take or how large it is, so these are guesses.
_QUICK_BACKEND_PARTS = 2_000
_BACKEND_BYTES_A_PART = 2_000


class Builder:
    """For one vocabulary and one choice of backend. Any thread may call it."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        backend: str,
        threads: int,
        check_the_fallback: Callable[[], None] = lambda: None,
    ) -> None:
        """`check_the_fallback` raises `ConstraintError` if tools with no format must be refused."""
        self._check_the_fallback = check_the_fallback
        self.native_vocabulary = native.Vocabulary(vocabulary.tokens, vocabulary.size)
        self._vocabulary = vocabulary
        self._alphabet = alphabet_of(vocabulary.tokens)
        self._marks = Marks(vocabulary, self._alphabet)
        self._named = None if backend == "auto" else create_backend(backend, vocabulary, threads)
        #: Tools and the schemas in tags, by their content, each with the length of its key.
        self._parts: SizedCache[str, tuple[EmbeddedDocument, int]] = SizedCache(
            _MAX_PARTS, _MAX_PART_BYTES, lambda part: part[0].compiled.size + part[1]
        )

    def build(self, constraint: Constraint) -> Compiled:
        """Raises `ConstraintError`."""
        if lacks_a_format(constraint):
            self._check_the_fallback()
        backend, size = self._named, len(key_of(constraint))
        # Cached parts are used only without a backend: they do not include a backend's grammar,
        # which belongs to one constraint.
        part = self._document if backend else self._part
        language = translate(constraint, self._vocabulary, self._document, part)
        own = compile_program(language, self._alphabet)
        if backend is None or needs_the_matcher(language):
            return Compiled(own, None, size)
        return Compiled(own, self._on_backend(backend, language), size)

    def close(self) -> None:
        self._parts.clear()
        if self._named:
            self._named.close()

    def _document(self, schema: Any, **options: Any) -> EmbeddedDocument:
        plan = lower(schema, **options)
        compiled = compile_document(plan, self.native_vocabulary, self._marks, self._alphabet)
        if self._named is None or plan.is_styled:
            return EmbeddedDocument(compiled, NOTHING, {})
        rules = Rules(plan, self._named.max_unordered)
        return EmbeddedDocument(compiled, rules.root, rules.origins)

    def _part(self, schema: Any, **options: Any) -> EmbeddedDocument:
        key = json.dumps([schema, options])
        part = self._parts.get(key)
        if part is None:
            part = self._document(schema, **options), len(key)
            self._parts.put(key, part)
        return part[0]

    def _on_backend(self, backend: Backend, language: Expr) -> BackendProgram:
        parts = sum(1 for _ in walk(language))
        if parts > _QUICK_BACKEND_PARTS:
            before_long_call()
        try:
            matcher = backend.compile(language)
        except TooManyStatesError as error:
            raise _located(error, language) from None
        # This also warms the matcher's tables, for every request that forks it.
        (row,) = backend.fill([matcher])
        if isinstance(row, MatcherError):
            raise row
        if not row.any() and not matcher.is_complete():
            raise ConstraintError(UNSATISFIABLE)
        return BackendProgram(backend, matcher, parts * _BACKEND_BYTES_A_PART)


def _located(error: TooManyStatesError, language: Expr) -> ConstraintError:
    origins = (entry for document in documents_in(language) for entry in document.origins.items())
    place = next((f"{at}: " for string, at in origins if error.start in set(walk(string))), "")
    return ConstraintError(
        f"{place}this backend cannot enforce so intricate a pattern, or so long a maxLength with "
        "it; simplify it, or use the backend 'auto'"
    )
