"""Regexes mean what Python's `re` says they mean."""

import itertools
import re

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from structured_output import Constraint, ConstraintError
from structured_output.language.automaton import Automaton
from structured_output.language.regex import regex_language

TEXTS = ["".join(text) for n in range(1, 5) for text in itertools.product("abé \n", repeat=n)]
ATOMS = ["a", "b", "A", " ", ".", "[^a]", r"\w", r"\W", r"\s", "[a-é]", "\n", ""]
ASSERTIONS = ["^", "$", r"\b", r"\B", r"\A", r"\Z", "(?<=a)", r"(?<!\w)"]
SHAPES = ["(?:{})*", "(?:{})+?", "({})?", "(?:{}){{2}}", "(?:{}){{1,3}}", "(?={})", "(?!{})"]
PATTERNS = st.recursive(
    st.sampled_from(ATOMS) | st.sampled_from(ATOMS + ASSERTIONS),
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("{}{}{}".format, inner, inner, inner),
        st.builds("(?:{}|{})".format, inner, inner),
        st.builds(str.format, st.sampled_from([*SHAPES, "(?is:{})", "(?m:{})"]), inner),
    ),
    max_leaves=9,
)


@settings(max_examples=600)
@given(PATTERNS, st.booleans())
def test_the_language_of_a_pattern_is_what_re_matches(pattern, search):
    language, automaton = regex_language(pattern, search=search), Automaton()
    judge = re.compile(pattern).search if search else re.compile(pattern).fullmatch
    assert [t for t in TEXTS if automaton.matches(language, t) != bool(judge(t))] == []


@settings(max_examples=80)
@given(PATTERNS)
def test_a_backend_allows_what_re_matches(drivers, sentencepiece, backend, pattern):
    on = drivers(sentencepiece, backend)
    matching = {text for text in TEXTS[:155] if re.fullmatch(pattern, text)}
    assume(matching)
    grammar = on.grammar(Constraint.regex(pattern))
    for text in TEXTS[:155]:
        ids = [*on.encode(text), on.stop]
        assert (grammar.validate(ids) == len(ids)) == (text in matching), text


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"\d{2}", "42", "٤٢"),
        (r"[^\W\d]\D[\d\D]", "é-٤", "a٤1"),
        (r"(?=.*\d)(?=.*[A-Z])\w{6,12}", "abcD3f", "abcdef1"),
        (r"(?:(?!--).)+", "a-b-c", "a--b"),
        (r".*\bcat\b.*", "a cat!", "concat"),
        (r"^.+(?<!\.exe)$", "a.txt", "a.exe"),
        (r"(?x) a \  b  # comment", "a b", "ab"),
        (re.compile("straße", re.IGNORECASE), "STRAßE", "strasse"),
        ("[😀-🙏]/\\\\", "😊/\\", "a/\\"),
    ],
)
def test_everyday_patterns(driver, pattern, good, bad):
    assert driver.passes(Constraint.regex(pattern), good)
    assert not driver.passes(Constraint.regex(pattern), bad)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (r"(a)\1", r"back-reference \(\\1\)"),
        ("a++", "possessive"),
        ("(a|(?<=bc))*", "look-behind"),
        ("a{2000000}", "limit of 1,000,000"),
        ("[a", "position 0"),
        ("(?=a)b", "no text can satisfy"),
        ("(" * 2000 + ")" * 2000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_enforced_is_refused(driver, pattern, message):
    with pytest.raises(ConstraintError, match=message):
        driver.grammar(Constraint.regex(pattern))
