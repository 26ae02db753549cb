"""Recursive grammars on the matcher: exact masks, budgets, sharing and limits."""

import random
import re
from pathlib import Path

import lark
import numpy as np
import pytest
import xgrammar
import xgrammar.testing
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Driver, allowed_in, byte_tokenizer, needed, random_output

from structured_output import Constraint, ConstraintError, ManagerConfig, StructuredOutputManager

GRAMMARS = sorted((Path(__file__).parents[2] / "benchmarks/grammars").iterdir())
TOKENS = ["ab", "aa", "ba(", "((", "))", ")))", ")a", "a)", "()", "(a)", "é)", "b))b", "éé"]
SHAPES = ["({})*", "({})?", "({})+", "({}){{2,3}}", '"(" {} ")"']
BODIES = st.recursive(
    st.sampled_from(['"a"', '"b"', '""', '"é"', "[a-b]", "[^()]", "root", "x", "y", "x", "y"]),
    lambda inner: st.one_of(
        st.builds("{} {}".format, inner, inner),
        st.builds("({} | {})".format, inner, inner),
        st.builds(str.format, st.sampled_from(SHAPES), inner),
    ),
    max_leaves=5,
)
SOURCES = st.builds(
    'root ::= {} | {}\nx ::= {} | {} | "a"\ny ::= {} | "(" {} ")" | "b"'.format, *[BODIES] * 6
)


@pytest.fixture(scope="module")
def on(drivers):
    return drivers(byte_tokenizer(TOKENS), "auto")


def xgrammar_judge(source):
    start = xgrammar.testing._get_matcher_from_grammar(xgrammar.Grammar.from_ebnf(source))

    def judge(text):
        matcher = start.fork()
        return all(map(matcher.accept_string, text)) and matcher.is_terminated()

    return judge


def tokens_that_step(on, grammar):
    """By the transition function alone, which no cache stands in front of."""
    return {token for token in range(len(on.pieces)) if grammar.validate([token])}


@settings(max_examples=150)
@given(SOURCES, st.integers(0, 99))
def test_a_random_grammar_has_xgrammars_masks_and_ends_within_its_budget(on, source, seed):
    rng, constraint = random.Random(seed), Constraint.grammar(source)
    try:
        grammar = on.grammar(constraint)
    except ConstraintError as error:
        assert "never finish" in str(error)
        return
    start = xgrammar.testing._get_matcher_from_grammar(xgrammar.Grammar.from_ebnf(source))
    usual = [on.pieces.index(text.encode()) for text in [*"ab()", *TOKENS]]
    for _ in range(10):
        allowed = on.allowed(grammar)
        assert allowed == tokens_that_step(on, grammar)
        theirs = [token for token in usual if start.fork().accept_string(on.pieces[token].decode())]
        assert allowed & {*usual} == {*theirs}
        if not theirs:
            break
        token = rng.choice(theirs)
        assert grammar.accept([token]) and start.accept_string(on.pieces[token].decode())
    budget = needed(on, constraint) + rng.randrange(8)
    text = random_output(on, on.grammar(constraint, max_tokens=budget), rng, b"(")
    assert "\0" in text or xgrammar_judge(source)(text)


@pytest.mark.parametrize("path", GRAMMARS, ids=lambda path: path.name)
def test_every_random_output_ends_within_a_tight_budget_and_parses(auto, path):
    constraint, source = Constraint.grammar(path), path.read_text()
    if path.suffix == ".lark":
        judge = lark.Lark(source, lexer="dynamic_complete", ambiguity="forest").parse
    else:
        judge = xgrammar_judge(source)
    least = needed(auto, constraint)
    for seed, spare in enumerate([0, 1, 2, 4, 8, 12, 20]):
        grammar = auto.grammar(constraint, max_tokens=least + spare)
        text = random_output(auto, grammar, random.Random(seed), b"({[")
        assert judge(text), text


@pytest.mark.parametrize("path", GRAMMARS, ids=lambda path: path.name)
def test_a_cached_mask_is_exactly_the_tokens_that_can_come(auto, path):
    rng = random.Random(0)
    grammar = auto.grammar(Constraint.grammar(path))
    for step in range(40):
        allowed = allowed_in(auto.row(grammar))
        if step % 8 == 7:
            assert {*allowed.tolist()} == tokens_that_step(auto, grammar)
        some = [int(token) for token in rng.choices(allowed, k=40) if token != auto.stop]
        # Short tokens leave strings and names sooner.
        if some:
            assert grammar.accept([min(some, key=lambda token: len(auto.pieces[token]))])


def test_outputs_with_the_same_top_of_the_stack_share_a_mask(on):
    constraint = Constraint.grammar('root ::= "(" root ")" | "[" root "]" | "a"')
    masks = []
    for opening in ["[((((((((((((", "[[[[((((((((((((", "([([((((((((((((("]:
        grammar = on.grammar(constraint)
        assert grammar.accept(on.encode(opening + "a"))
        masks.append((on.row(grammar), on.manager.stats().masks_computed))
    assert all(np.array_equal(row, masks[0][0]) and count == masks[0][1] for row, count in masks)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("root ::= root root | [a-z ]", "a b" * 1000),
        ('root ::= sum | "a" | "(" root ")"\nsum ::= root "+" root', "(a+a)+" * 1000 + "a"),
        ('root ::= item ("," root)?\nitem ::= "a" | "(" root ")"', "a," * 3000 + "a"),
        ('root ::= "(" root ")" | ""', "(" * 3000 + ")" * 3000),
    ],
    ids=["pairs", "sums", "list", "nesting"],
)
def test_a_long_output_stays_within_the_limits(on, source, text):
    assert on.passes(Constraint.grammar(source), text)


def test_endless_ambiguity_fails_only_its_own_request():
    source = 'root ::= "a" root "a" | "a" root | "a" root "b" root | ""'
    with StructuredOutputManager(ManagerConfig(byte_tokenizer(TOKENS))) as manager:
        on = Driver(manager)
        endless, other = on.grammar(Constraint.grammar(source)), on.grammar(Constraint.regex("a*"))
        for _ in range(5000):
            manager.grammar_bitmask([endless, other])
            assert other.accept(on.encode("a"))
            if not endless.accept(on.encode("a")):
                break
        assert "parsed in too many ways" in endless.error
        assert on.passes(Constraint.grammar(source), "aab")


def test_a_schema_in_a_recursive_rule_keeps_all_its_guarantees(small):
    schema = '{"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": true, "minItems": 1}'
    constraint = Constraint.grammar(f'start: "<" start+ ">" | %json {schema}')
    assert small.passes(constraint, "<[1,2]<[2]>>")
    assert not small.passes(constraint, "<[1,2]<[1,1]>>")
    for seed in range(10):
        grammar = small.grammar(constraint, max_tokens=12)
        text = random_output(small, grammar, random.Random(seed), b"<")
        assert text.count("<") == text.count(">")
        assert re.fullmatch(r"[<>]*(\[(1|2|1,2|2,1)\][<>]*)+", "".join(text.split()))
