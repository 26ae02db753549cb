"""From a constraint to its language."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from ..constraint import Constraint, kind_of, source_of
from ..constraint.definitions.slips import schema_in
from ..errors import UNSATISFIABLE, ConstraintError
from ..language.expr import NOTHING, Expr, literals, optional, seq, text
from ..language.grammars.dialects import grammar_language
from ..language.grammars.surroundings import Surroundings
from ..language.markers import Markers
from ..language.regex.lowering import regex_language
from ..language.tags.reader import TagReader
from ..language.walking import walk
from ..schema.lowering import is_raw_string, raw_string
from ..tokenizer.vocabulary import Vocabulary
from ..tools.language import ToolLanguage


def translate(
    constraint: Constraint,
    vocabulary: Vocabulary,
    document: Callable[..., Expr],
    shared_document: Callable[..., Expr],
) -> Expr:
    """The language of a constraint of any kind. Raises `ConstraintError`.

    `document` and `shared_document` take the arguments of `lower`, and give the language of a
    schema. The second may cache its result. It is used for schemas inside tools, tags and grammars,
    which often recur in other constraints.
    """
    kind, source = kind_of(constraint), source_of(constraint)
    if kind == "json_schema":
        language = document(**json.loads(source))
        # A SentencePiece model starts its answer with a space, which JSON allows.
        return seq(optional(text(" ")), language) if vocabulary.adds_leading_space else language
    markers = Markers(vocabulary)

    def schema_in_a_tag(schema: Any, ends: Sequence[str] = (), **options: Any) -> Expr:
        if is_raw_string(schema := schema_in(schema), options.get("style", "json")):
            return raw_string(schema, options["style"], [*options["excludes"], *ends])
        return shared_document(schema, **options)

    match kind:
        case "tools":
            language = ToolLanguage(json.loads(source), markers, shared_document).language()
        case "regex":
            language = regex_language(source)
        case "choice":
            language = literals(json.loads(source))
        case "grammar":
            language = grammar_language(source, Surroundings(markers, schema_in_a_tag))
        case "structural_tag":
            tag = json.loads(source)
            language = TagReader(schema_in_a_tag, markers, tag["closed"]).language(tag["tag"])
        case _:
            raise ConstraintError(f"unknown kind {kind!r}; make constraints with the class methods")
    if not vocabulary.is_a_models and any(getattr(p, "max_tokens", None) for p in walk(language)):
        markers.need_real_tokens()
    if language is NOTHING:
        raise ConstraintError(UNSATISFIABLE)
    return language
