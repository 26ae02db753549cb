"""From a constraint to its language."""

import json
from collections.abc import Callable
from typing import Any

from ..constraint import Constraint, kind_of, source_of
from ..errors import ConstraintError
from ..language.expr import NOTHING, Expr, literals, optional, seq, text, token
from ..language.gbnf import gbnf_language, is_gbnf
from ..language.lark import lark_language
from ..language.regex import regex_language
from ..language.tags import TagReader
from ..schema.sources import unwrap
from ..tokenizer.vocabulary import Vocabulary
from ..tools.language import ToolLanguage


def translate(
    constraint: Constraint,
    vocabulary: Vocabulary,
    document: Callable[..., Expr],
    shared_document: Callable[..., Expr],
) -> Expr:
    """Both functions take the arguments of `lower`, and give the language of that schema.

    The second is for schemas that are parts of a constraint, and so may come again in another.
    """
    kind, source = kind_of(constraint), source_of(constraint)
    if kind == "json_schema":
        language = document(**json.loads(source))
        # A SentencePiece model starts its answer with a space, which JSON allows.
        return seq(optional(text(" ")), language) if vocabulary.adds_leading_space else language
    if kind == "tools":
        return ToolLanguage(json.loads(source), vocabulary, shared_document).language()
    value = source if kind in ("regex", "grammar") else json.loads(source)
    language = _Reader(vocabulary, shared_document).read(kind, value)
    if language is NOTHING:
        raise ConstraintError("no text can satisfy the constraint; loosen it")
    return language


class _Reader:
    def __init__(self, vocabulary: Vocabulary, document: Callable[..., Expr]) -> None:
        self._vocabulary, self._document = vocabulary, document

    def read(self, kind: str, value: Any, **options: Any) -> Expr:
        match kind:
            case "json_schema":
                return self._document(unwrap(value), **options)
            case "regex":
                return regex_language(value)
            case "choice":
                return literals(value)
            case "grammar" if is_gbnf(value):
                return gbnf_language(value, self._token)
            case "grammar":
                return lark_language(value)
            case "token":
                return self._token(value)
            case "structural_tag":
                return TagReader(self.read, self._marker).language(value)
        raise ConstraintError(f"unknown kind {kind!r}; make constraints with the class methods")

    def _token(self, name: str | int) -> Expr:
        vocabulary = self._vocabulary
        if isinstance(name, int):
            if not 0 <= name < len(vocabulary.tokens):
                raise ConstraintError(f"token {name} is not in the vocabulary")
            if not vocabulary.tokens[name]:
                return token(name)
            # An ordinary token stands for its text, however that is split.
            return text(vocabulary.tokens[name].decode(errors="surrogateescape"))
        if name in vocabulary.control_ids:
            return token(vocabulary.control_ids[name])
        if name.encode(errors="replace") not in vocabulary.tokens:
            raise ConstraintError(f"the token {name} is not in the vocabulary; quote it as text")
        return text(name)

    def _marker(self, marker: str) -> list[Expr]:
        pieces = self._vocabulary.split_controls(marker)
        return [text(piece) if isinstance(piece, str) else token(piece) for piece in pieces]
