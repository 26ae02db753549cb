import json
from typing import Literal

import jsonschema
import pydantic
import pytest
from families import FAMILIES, FULL, TOOLS

from structured_output import Constraint, ConstraintError, ToolCall

TAGS = {"items": {"enum": ["a", "bc", "é"]}, "uniqueItems": True, "minItems": 1, "maxItems": 2}
RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 5},
        "age": {"$ref": "#/$defs/age"},
        "tags": TAGS,
        "a/b": {"type": ["string", "null"], "format": "email"},
    },
    "required": ["name", "age"],
    "additionalProperties": False,
    "$defs": {"age": {"type": "integer", "minimum": 10, "maximum": 150}},
}
START = '{"name": "Ada", "age": 36'


def explained(constraint, marked):
    """`^` marks the first character that cannot stand where it does."""
    explanation = constraint.explain(marked.replace("^", ""))
    assert explanation.offset == marked.index("^")
    return explanation


@pytest.mark.parametrize(
    ("marked", "pointer", "keyword"),
    [
        ('{"name": "Ada", "age": 36^0}', "/age", "maximum"),
        ('{"name": "Ada", "age": 3^, "tags": []}', "/age", "minimum"),
        ('{"name": "Ada", "age": ^"36"}', "/age", "type"),
        ('{"name": "Ada"^}', "", "required"),
        ('{"a^ge": 36}', "", "required"),
        ('{"name": "😀déal^bert", "age": 36}', "/name", "maxLength"),
        (START + ', "^x": 1}', "/x", "additionalProperties"),
        (START + ', "tags": ["a", "^a"]}', "/tags", "uniqueItems"),
        (START + ', "tags": ["a", "bc"^, "é"]}', "/tags", "maxItems"),
        (START + ', "tags": [^]}', "/tags", "minItems"),
        (START + ', "tags": ["^è"]}', "/tags/0", "enum"),
        (START + ', "a/b": "nope^"}', "/a~1b", "format"),
        ("^[1]", "", "type"),
    ],
)
def test_it_names_a_keyword_that_a_validator_names_too(marked, pointer, keyword):
    explanation = explained(Constraint.json_schema(RECORD), marked)
    assert (explanation.pointer, explanation.keyword) == (pointer, keyword)
    validator = jsonschema.Draft202012Validator(RECORD, format_checker=jsonschema.FormatChecker())
    errors = validator.iter_errors(json.loads(marked.replace("^", "")))
    assert keyword in [error.validator for error in errors]


@pytest.mark.parametrize(
    ("marked", "said"),
    [
        (START + "^", "ends too early; expected ',' or '}'"),
        (START + ",^}", "not JSON"),
        ("^```json\n{}", "not JSON; expected '{'"),
        ('{"a^ge": 36, "name": "Ada"}', "any_order=True"),
        (START + ', "^name": "Bo"}', "has come before"),
        (START + "}^\n", "whitespace is not allowed; expected the end"),
        ('{"name": "^\ud800", "age": 36}', "never written in this way; expected more text"),
    ],
    ids=range(7),
)
def test_a_cause_outside_the_schema_has_no_keyword(marked, said):
    explanation = explained(Constraint.json_schema(RECORD), marked)
    assert explanation.keyword is None and said in str(explanation)


def test_an_allowed_text_gives_none_and_a_refused_constraint_raises():
    assert Constraint.json_schema(RECORD).explain(START + "}") is None
    with pytest.raises(ConstraintError, match="back-reference"):
        Constraint.regex(r"(a)\1").explain("aa")


def test_a_tagged_union_is_explained_by_the_branch_that_was_meant():
    cat = pydantic.create_model("Cat", kind=Literal["cat"], lives=pydantic.PositiveInt)
    dog = pydantic.create_model("Dog", kind=Literal["dog"], name=str)
    pets = Constraint.json_schema(list[cat | dog])
    explanation = explained(pets, '[{"kind": "cat", "lives": ^-1}]')
    assert explanation.schema_pointer == "#/$defs/Cat/properties/lives/exclusiveMinimum"
    assert explained(pets, '[{"kind": "c^ow"}]').keyword == "anyOf"
    assert explained(pets, '[{"kind": "dog", "name": ""^, "x": 1}]').pointer == "/0/x"


@pytest.mark.parametrize(
    ("constraint", "marked", "expected"),
    [
        (Constraint.regex(r"\d-(ab|é)?"), "1-^x", {"ab", "é", ""}),
        (Constraint.choice(["yes", "yellow", "no"]), "ye^t", {"s", "llow"}),
        (Constraint.grammar('root ::= "(" root ")" | "x"'), "((x)^", {")"}),
    ],
)
def test_other_kinds_give_the_offset_and_what_could_have_come(constraint, marked, expected):
    explanation = explained(constraint, marked)
    assert set(explanation.expected) == expected and explanation.pointer is None


@pytest.mark.parametrize("name", FAMILIES)
def test_an_argument_is_explained_in_every_format(name):
    family = FAMILIES[name]
    tools = Constraint.tools(TOOLS, format=family.format)
    assert tools.explain(family.write([FULL])) is None
    explanation = tools.explain(family.write([ToolCall("book", {"guest": "Ada", "seats": 9})]))
    assert (explanation.pointer, explanation.keyword) == ("/0/seats", "maximum")
    assert "'cook' is not one of" in tools.explain(family.write([ToolCall("cook", {})])).reason
