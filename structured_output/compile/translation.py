"""From a constraint to its language."""

from collections.abc import Callable, Sequence
from typing import Any

from ..constraint import Constraint
from ..constraint.definitions.slips import schema_in
from ..constraint.specs import Choice, GrammarText, Regex, Schema, Tag, Tools
from ..errors import UNSATISFIABLE, ConstraintError
from ..formats.styles import style_named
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
    markers = Markers(vocabulary)

    def schema_in_a_tag(schema: Any, ends: Sequence[str] = (), **options: Any) -> Expr:
        style = style_named(options.pop("style", "json"))
        if is_raw_string(schema := schema_in(schema), style):
            return raw_string(schema, style, [*options["excludes"], *ends])
        return shared_document(schema, style=style, **options)

    match spec := constraint.spec:
        case Schema():
            language = document(**vars(spec))
            # A SentencePiece model starts its answer with a space, which JSON allows.
            return seq(optional(text(" ")), language) if vocabulary.adds_leading_space else language
        case Tools():
            language = ToolLanguage(spec, markers, shared_document).language()
        case Regex(pattern):
            language = regex_language(pattern)
        case Choice(options):
            language = literals(options)
        case GrammarText(source):
            language = grammar_language(source, Surroundings(markers, schema_in_a_tag))
        case Tag(tag, closed):
            language = TagReader(schema_in_a_tag, markers, closed).language(tag)
    if not vocabulary.is_a_models and any(getattr(p, "max_tokens", None) for p in walk(language)):
        markers.need_real_tokens()
    if language is NOTHING:
        raise ConstraintError(UNSATISFIABLE)
    return language
