"""Keywords, dialects, checks, refusals and sizes."""

import json
import random
import string

import pytest
from support import PERSON, sample_document

from structured_output import Constraint, ConstraintError

DRAFT4, DRAFT7 = (f"http://json-schema.org/draft-0{n}/schema#" for n in (4, 7))
INTEGER, STRING = {"type": "integer"}, {"type": "string"}
ABC = {"type": "object", "properties": dict.fromkeys("abc", INTEGER), "required": ["a", "c"]}


def verdicts(on, schema, texts, **options):
    constraint = Constraint.json_schema(schema, **options)
    return [text for text in texts if on.passes(constraint, text)]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "object"}, ['{"a":{"a":1},"b":2}'], ['{"a":1,"a":2}', '{"a":1,"\\u0061":2}']),
        ({"type": "object"}, ['{"é\\n":1,"é":2}'], ['{"é\\n":{"x":1},"é\\n":2}', '{"":1,"":2}']),
        ({"uniqueItems": True}, ['[1,true,"1",[1],10]'], ["[1,1.0]", '["a","\\u0061"]', "[[],[]]"]),
        ({"uniqueItems": True}, ['[{"a":1},{"a":2}]'], ['[{"a":1,"b":2},{"b":2,"a":1}]']),
        ({"anyOf": [{"uniqueItems": True}, {"maxItems": 2}]}, ["[1,1]", "[1,2,3]"], ["[1,1,2]"]),
        ({"not": {"uniqueItems": True}}, ["[1,2,1]"], ["[1,2]", "3"]),
        ({"type": "integer", "multipleOf": 7}, ["0", "-49", "7000007"], ["8", "70.5"]),
        ({"type": "integer", "multipleOf": 86400}, ["172800"], ["86401"]),
        ({"items": {"multipleOf": 86400}}, ["[86400, 0]"], ["[86400,1]", "[5 ]"]),
        ({"multipleOf": 0.01, "minimum": 0}, ["19.99", "3"], ["0.001", "-1"]),
        ({"type": "integer", "minimum": -(2**63)}, [str(-(2**63))], [str(-(2**63) - 1)]),
        ({"$schema": DRAFT4, "minimum": 1, "exclusiveMinimum": True}, ["1.5"], ["1", "1.0"]),
        ({"$schema": DRAFT7, "$ref": "#/x", "maximum": 1, "x": INTEGER}, ["2"], ['"a"']),
        ({"$schema": DRAFT7, "type": "string", "nullable": True}, ['""'], ["null"]),
        ({"format": "date"}, ['"2000-02-29"'], ['"1900-02-29"', '"2023-06-31"', '"0000-01-01"']),
        ({"$schema": DRAFT7, "prefixItems": [STRING], "items": INTEGER}, ["[1]"], ['["a"]']),
        ({"$schema": DRAFT7, "contains": {"const": 1}, "minContains": 0}, ["[1]"], ["[]"]),
        (STRING | {"not": {"format": "email"}}, ['"a"'], ['"a@localhost"']),
        ({"oneOf": [{"format": "date"}, {"format": "date-time"}]}, ['"2020-01-01"'], ['"a"', "1"]),
        ({"oneOf": [{"enum": [1, "a"]}, {"enum": [1.0, 2]}, STRING]}, ["2", '"b"'], ["1", '"a"']),
        ({"anyOf": [{"maxLength": 0}, {"minLength": 200}]}, ['""'], ['"a"']),
        (
            {"items": {"enum": [2**63, 2**63 - 1]}, "uniqueItems": True},
            [str([2**63, 2**63 - 1])],
            [],
        ),
        ({"format": "colour"}, ['"any"'], ["any"]),
        ({"pattern": r"^\p{Lu}[\w-.]\s[^]\u{1F600}$"}, ['"É-\xa0\\n😀"'], ['"é- a😀"']),
        ({"pattern": r"\bcat\b"}, ['"a cat."'], ['"cats"']),
        ({"maxLength": 1}, ['"\\ud83d\\ude00"', '"\\/"'], ['"\\ud83d"', '"ab"']),
        (ABC, ['{"b":1,"a":1,"c":1}', '{"a":1,"c":1,"x":1,"b":1}'], ['{"c":1,"a":1}', '{"x":1}']),
        (ABC, [json.dumps({"a": 1, "c": 2}, indent=4)], ['{"b":1,"a":1,"b":1,"c":1}']),
    ],
)
def test_a_schema_allows_these_and_not_those(small, schema, good, bad):
    assert verdicts(small, schema, good + bad) == good


def test_options(small):
    texts = ['{"a":1,"c":1}', '{"a":1,"c":1,"x":1}', '{"b":1,"a":1,"c":1}', '{"a": 1,"c":1}']
    for index, option in enumerate(["closed", "ordered", "compact"], 1):
        assert verdicts(small, ABC, texts, **{option: True}) == texts[:index] + texts[index + 1 :]


def test_closing_keeps_inherited_properties_and_explicit_extras(small):
    schema = {"allOf": [{"properties": {"a": {"type": "object"}}}, {"properties": {"b": INTEGER}}]}
    texts = ['{"a":{"any":1},"b":1}', '{"x":1}']
    assert verdicts(small, schema, texts, closed=True) == texts[:1]
    assert verdicts(small, schema | {"additionalProperties": True}, texts, closed=True) == texts


def test_a_remote_reference_needs_its_document(small):
    schema = {"$id": "https://example.com/a/root.json", "items": {"$ref": "../b.json#/$defs/n"}}
    with pytest.raises(ConstraintError, match=r"#/items/\$ref: .*nothing is fetched.*documents"):
        small.grammar(Constraint.json_schema(schema))
    documents = {
        "https://example.com/b.json": {"$defs": {"n": {"$ref": "#/$defs/m"}, "m": INTEGER}}
    }
    assert verdicts(small, schema, ["[1]", '["a"]'], documents=documents) == ["[1]"]


@pytest.mark.parametrize(
    "schema",
    [
        {"items": {"enum": ["a", "ab", "é", 1, 10, True]}, "uniqueItems": True, "minItems": 6},
        {
            "items": {"type": "integer", "minimum": 0, "maximum": 11},
            "uniqueItems": True,
            "minItems": 12,
        },
        {"propertyNames": {"enum": ["a", "ab", "b"]}, "minProperties": 3},
        {"propertyNames": {"pattern": "^[ab]{2}$"}, "minProperties": 4},
    ],
)
def test_there_is_no_dead_end_when_few_values_are_left(small, schema):
    kind = (
        {"type": "array"}
        if "items" in schema
        else {"type": "object", "additionalProperties": {"const": 1}}
    )
    grammar, rng = (
        small.grammar(Constraint.json_schema(schema | kind, compact=True)),
        random.Random(0),
    )
    assert all(sample_document(small, grammar.fork(), rng) for _ in range(30))


@pytest.mark.parametrize(
    "bounds",
    [{}, {"minimum": 10**6, "maximum": 10**9}, {"exclusiveMaximum": -5, "minimum": -(10**8)}],
)
@pytest.mark.parametrize("step", [1024, 86400])
def test_digits_are_steered_towards_a_large_multiple(small, step, bounds):
    grammar = small.grammar(Constraint.json_schema(INTEGER | bounds | {"multipleOf": step}))
    rng = random.Random(0)
    assert all(int(sample_document(small, grammar.fork(), rng)) % step == 0 for _ in range(10))


def test_a_check_holds_in_a_deep_document(auto):
    node = {"anyOf": [INTEGER, {"type": "object", "additionalProperties": {"$ref": "#/$defs/n"}}]}
    schema = {"$defs": {"n": node}, "oneOf": [{"type": "object", "required": ["a"]}, node]}
    grammar = auto.grammar(Constraint.json_schema(schema))
    assert auto.takes(grammar, '{"a":' * 100 + '"x"' + "}" * 100)
    assert not auto.takes(grammar, '{"a":' * 100 + "1" + "}" * 100)


def test_keys_do_not_repeat_inside_a_structural_tag(small):
    tags = [{"begin": "<f>", "schema": {"type": "object"}, "end": "</f>"}]
    constraint = Constraint.structural_tag({"structures": tags, "triggers": ["<f"]})
    assert small.passes(constraint, '{"a":1,"a":1} <f>{"a":1}</f><f>{"a":1}</f>')
    assert not small.passes(constraint, '<f>{"a":1,"a":1}</f>')


def test_json_may_start_anywhere_in_free_text(small):
    def after_text(schema):
        elements = [{"type": "any_text"}, {"type": "json_schema", "json_schema": schema}]
        return Constraint.structural_tag({"type": "sequence", "elements": elements})

    assert small.passes(after_text(PERSON), 'So: {"name":"A","age":1}')
    assert small.passes(after_text({"type": "object"}), '{So: {"a":1,"b":1}')
    assert not small.passes(after_text({"type": "object"}), '{So: {"a":1,"a":1}')


def test_beside_a_recursive_grammar_a_schema_keeps_its_guarantees(small):
    def after_brackets(schema):
        brackets = {"type": "grammar", "grammar": 'root ::= "(" root? ")"'}
        elements = [brackets, {"type": "json_schema", "json_schema": schema}]
        return Constraint.structural_tag({"type": "sequence", "elements": elements})

    assert small.passes(after_brackets(PERSON), '(()){"name":"A","age":1}')
    assert not small.passes(after_brackets(PERSON), '(()){"name":"A"}')
    assert small.passes(after_brackets({"type": "object"}), '(){"a":1,"b":1}')
    assert not small.passes(after_brackets({"type": "object"}), '(){"a":1,"a":1}')


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"properties": {"a/b": {"pattern": r"(a)\1"}}}, r"#/properties/a~1b/pattern: a back-ref"),
        ({"items": {"type": "str"}}, "#/items/type: 'str' is not valid; give one of"),
        ({"properties": {"a": {"required": True}}}, "#/properties/a/required"),
        ({"properties": {"a": "string"}}, "#/properties/a: expected a schema"),
        ({"$ref": "#/missing"}, r"#/\$ref: cannot find"),
        ({"anyOf": [{"$ref": "#"}]}, "leads back to itself"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "draft 3"),
        ({"type": "object", "not": {"additionalProperties": {"$ref": "#/x"}}}, "cannot find"),
        (False, "no value satisfies"),
        (
            ABC | {"properties": {"c": INTEGER | {"minimum": 0.2, "maximum": 0.8}}},
            "#/properties/c: no value satisfies type, minimum, maximum",
        ),
        (STRING | {"pattern": "^a{3}$", "maxLength": 2}, "no value satisfies"),
        (ABC | {"properties": {"a": {"$ref": "#"}}}, "without end"),
        ({"type": "array", "items": {"const": 1}, "minItems": 2, "uniqueItems": True}, "no value"),
        ({"minLength": 10**7}, "#/minLength: the limit"),
    ],
)
def test_a_refusal_names_the_place_and_the_cause(small, schema, message):
    with pytest.raises(ConstraintError, match=message):
        small.grammar(Constraint.json_schema(schema))


def test_xgrammar_refuses_what_is_too_intricate_for_it(drivers, awkward):
    schema = {"properties": {"a": {"pattern": "^(?=.*x)[a-z]*y[a-z]{20}$"}}}
    with pytest.raises(ConstraintError, match=r"#/properties/a: .*'auto'"):
        drivers(awkward, "xgrammar").grammar(Constraint.json_schema(schema))


WORDS = ["".join(random.Random(n).choices(string.ascii_lowercase, k=9)) for n in range(10_000)]


def nested(depth):
    schema, value = INTEGER, 1
    for level in range(depth):
        if level % 2:
            schema, value = {"type": "array", "items": schema}, [value]
        else:
            schema, value = (
                {"type": "object", "properties": {"k": schema}, "required": ["k"]},
                {"k": value},
            )
    return Constraint.json_schema(schema), json.dumps(value)


def tools(count):
    tags = [{"begin": f"<call={word}>", "schema": ABC, "end": "</call>"} for word in WORDS[:count]]
    constraint = Constraint.structural_tag({"structures": tags, "triggers": ["<call="]})
    return constraint, f'Now <call={WORDS[count - 1]}>{{"a": 1, "c": 2}}</call>'


def required_tools(count):
    functions = [
        {"type": "function", "function": {"name": w, "parameters": ABC}} for w in WORDS[:count]
    ]
    constraint = Constraint.from_request({"tools": functions, "tool_choice": "required"})
    return constraint, json.dumps([{"name": WORDS[count - 1], "parameters": {"a": 1, "c": 2}}])


LARGE = {
    "enum": lambda: (Constraint.json_schema({"enum": WORDS}), json.dumps(WORDS[-1])),
    "integer enum": lambda: (Constraint.json_schema({"enum": [*range(0, 30_000, 3)]}), "29997"),
    "oneOf of constants": lambda: (
        Constraint.json_schema({"oneOf": [{"const": word} for word in WORDS]}),
        json.dumps(WORDS[-1]),
    ),
    "choices": lambda: (Constraint.choice(WORDS), WORDS[-1]),
    "optional properties": lambda: (
        Constraint.json_schema({"properties": dict.fromkeys(WORDS[:2000], INTEGER)}),
        json.dumps(dict.fromkeys([*WORDS[:2000:97], "other"], 1)),
    ),
    "a long chain of rules": lambda: (
        Constraint.json_schema(
            {"properties": dict.fromkeys(WORDS, INTEGER), "required": WORDS[-1:]}
        ),
        json.dumps({WORDS[-1]: 1}),
    ),
    "tagged tools": lambda: tools(300),
    "required tools": lambda: required_tools(300),
    "maxLength": lambda: (
        Constraint.json_schema(STRING | {"maxLength": 100_000}),
        '"' + "a b " * 9 + '"',
    ),
    "nesting": lambda: nested(100),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_constraints_compile_and_decode(auto, name):
    constraint, text = LARGE[name]()
    assert auto.passes(constraint, text)
    assert not auto.passes(constraint, text[:-1] + "\0")


@pytest.mark.parametrize("name", ["enum", "choices", "tagged tools", "maxLength", "nesting"])
def test_large_constraints_work_on_xgrammar_too(drivers, awkward, name):
    assert drivers(awkward, "xgrammar").passes(*LARGE[name]())


def test_max_length_100000_binds_exactly(auto):
    grammar = auto.grammar(Constraint.json_schema(STRING | {"maxLength": 100_000}))
    assert auto.takes(grammar, json.dumps(" something" * 10_000))
    assert not auto.takes(grammar, json.dumps(" something" * 10_000 + "s"))


def test_what_is_past_the_limits_is_refused(auto):
    with pytest.raises(ConstraintError, match="the limit is 4,000,000"):
        Constraint.json_schema({"description": "x" * 5_000_000})
    with pytest.raises(ConstraintError, match="nested too deeply"):
        nested(2000)
    with pytest.raises(ConstraintError, match="unfolds into more than"):
        properties = {f"p{n}": {"type": "null"} for n in range(60_000)}
        auto.grammar(Constraint.json_schema({"properties": properties}))
