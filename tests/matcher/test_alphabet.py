"""Vocabularies that cannot spell every character. SmolLM2's lacks the bytes 04 and F1."""

import random

import pytest
from support import random_output
from tokenizers import Tokenizer, decoders, models
from transformers import TokenizersBackend

from structured_output import Constraint, ConstraintError

FAR = "\U00040000"


@pytest.mark.parametrize(
    "constraint",
    [
        Constraint.regex(r"a\x04b"),
        Constraint.regex(r"a(?=[\x04a])[\x04b]"),
        Constraint.regex(r"a(?![^\x04])(?s:.)"),
        Constraint.choice(["a\x04"]),
        Constraint.grammar('root ::= "(" root ")" | "\\x04"'),
        Constraint.structural_tag({"type": "const_string", "value": "a\x04"}),
        Constraint.json_schema({"const": FAR}),
        Constraint.json_schema({"type": "object", "required": [FAR]}),
        Constraint.json_schema({"type": "string", "pattern": FAR}),
    ],
)
def test_a_constraint_that_needs_such_a_character_is_refused(auto, constraint):
    with pytest.raises(ConstraintError, match=r"U\+(0004|40000)\), which no token"):
        auto.grammar(constraint)


@pytest.mark.parametrize(
    ("constraint", "only"),
    [
        (Constraint.regex(r"a\x04|b[\x04c]"), "bc"),
        (Constraint.choice(["yes\x04", "no"]), "no"),
        (Constraint.grammar('root ::= "(" root "\\x04" | "x"'), "x"),
        (Constraint.json_schema({"enum": [f"a{FAR}", "\x04"]}), '"\\u0004"'),
        (
            Constraint.json_schema(
                {"properties": {FAR: {}}, "type": "object"}, closed=True, compact=True
            ),
            "{}",
        ),
        (Constraint.json_schema({"x-verbatim": True, "type": "string"}, source=f"b {FAR}"), '"b"'),
    ],
)
def test_no_output_starts_what_it_cannot_finish(auto, constraint, only):
    rng = random.Random(0)
    assert {random_output(auto, auto.grammar(constraint), rng) for _ in range(20)} == {only}


def test_a_vocabulary_of_whole_characters_spells_only_those(drivers):
    backend = Tokenizer(models.BPE({c: i for i, c in enumerate('"abé0123456789')}, []))
    backend.decoder = decoders.Fuse()
    on = drivers(TokenizersBackend(tokenizer_object=backend, eos_token="<end>"), "auto")
    grammar = on.grammar(Constraint.json_schema({"enum": ["aé", "bè"]}))
    assert random_output(on, grammar, random.Random(0)) == '"aé"'
    with pytest.raises(ConstraintError, match=r"'\{'"):
        on.grammar(Constraint.json_object())
