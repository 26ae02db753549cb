"""From a constraint to the language that a backend compiles."""

import json
from functools import partial
from typing import Any

from .constraint import Constraint
from .errors import ConstraintError
from .language.expr import NOTHING, Expr, Island, literals, optional, seq, text, token
from .language.gbnf import gbnf_language, is_gbnf
from .language.lark import lark_language
from .language.regex import regex_language
from .language.tags import TagReader
from .schema.lowering import lower
from .schema.rules import Rules
from .schema.sources import unwrap
from .tokenizer.vocabulary import Vocabulary
from .tools.language import ToolLanguage


def translate(constraint: Constraint, vocabulary: Vocabulary, max_unordered: int) -> Expr:
    kind, source = constraint._kind, constraint._source
    if kind == "json_schema":
        document = _island(max_unordered, **json.loads(source))
        # A SentencePiece model starts its answer with a space, which JSON allows.
        return seq(optional(text(" ")), document) if vocabulary.adds_leading_space else document
    if kind == "tools":
        return ToolLanguage(
            json.loads(source), vocabulary, partial(_island, max_unordered)
        ).language()
    language = _language(
        vocabulary,
        max_unordered,
        kind,
        source if kind in ("regex", "grammar") else json.loads(source),
    )
    if language is NOTHING:
        raise ConstraintError("no text can satisfy the constraint; loosen it")
    return language


def _language(
    vocabulary: Vocabulary, max_unordered: int, kind: str, value: Any, **options: Any
) -> Expr:
    embed = partial(_language, vocabulary, max_unordered)
    match kind:
        case "json_schema":
            return _island(max_unordered, unwrap(value), **options)
        case "regex":
            return regex_language(value)
        case "choice":
            return literals(value)
        case "grammar" if is_gbnf(value):
            return gbnf_language(value, partial(embed, "token"))
        case "grammar":
            return lark_language(value)
        case "token":
            return _token(vocabulary, value)
        case "structural_tag":
            return TagReader(embed, partial(_marker, vocabulary)).language(value)
    raise ConstraintError(f"unknown kind {kind!r}; make constraints with the class methods")


def _island(max_unordered: int, schema: Any, ordered: bool = False, **options: Any) -> Expr:
    plan = lower(schema, floating=0 if ordered else max_unordered, **options)
    rules = Rules(plan)
    return Island(rules.root, plan, rules.origins)


def _token(vocabulary: Vocabulary, name: str | int) -> Expr:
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


def _marker(vocabulary: Vocabulary, marker: str) -> list[Expr]:
    return [text(p) if isinstance(p, str) else token(p) for p in vocabulary.split_controls(marker)]
