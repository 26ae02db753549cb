"""Regexes mean what Python's `re` says they mean."""

import itertools
import re

import pytest
import regex
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from structured_output import Constraint, ConstraintError
from structured_output.language.automaton import Automaton
from structured_output.language.regex.lowering import regex_language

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


CLASS_PIECES = [*"ab-^]é ", r"\]", r"\\", r"\w", r"\D", r"\x2d", r"\141", r"\b", "a-c"]
PIECES = [*r"ab.|()*+?^$ #{},1", "\n", "(?:", "(?i:", "(?P<n>", "(?#c)", "{2}", "{,1}", "(?-i:"]
PIECES += [r"\.", r"\ ", r"\n", r"\0", r"\u00e9", r"\N{DIGIT ONE}", "\\"]
CLASSES = st.lists(st.sampled_from(CLASS_PIECES), min_size=1, max_size=4).map("".join)
SOUPS = st.lists(st.sampled_from(PIECES) | CLASSES.map("[{}]".format), max_size=5).map("".join)
SHORT_TEXTS = [
    "".join(t) for n in range(3) for t in itertools.product("abAé -]^\\{1,\n\b", repeat=n)
]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@settings(max_examples=1500)
@given(st.sampled_from(["", "", "(?x)", "(?i)", "(?a)"]), SOUPS)
def test_any_spelling_that_re_reads_means_the_same(flags, body):
    try:
        judge = re.compile(flags + body)
    except re.error:
        return
    try:
        language = regex_language(flags + body)
    except ConstraintError as error:
        assert "cannot be enforced" in str(error)
        return
    automaton = Automaton()
    assert [
        t for t in SHORT_TEXTS if automaton.matches(language, t) != bool(judge.fullmatch(t))
    ] == []


@pytest.mark.parametrize(
    "pattern",
    [
        r"(?<first>\p{Lu})\P{Lu}\z",
        r"\pL\p{^Greek}?|\p{Script=Han}+",
        r"[\p{Greek}\p{N}-]+",
        r"[^\p{L}[:space:]]+",
        r"[\p{L}--[a-z]][[:ascii:]&&[^a]]",
        r"[^\w--\p{Lu}]+",
        r"[[:^ascii:]]|[[:xdigit:][:blank:]]{2}",
        r"a(?i)a|-",
        r"[\w-]*+-|a{1,2}+a",
    ],
)
def test_what_other_dialects_add_means_what_the_regex_module_says(pattern):
    language, automaton = regex_language(pattern), Automaton()
    texts = ["".join(t) for n in range(4) for t in itertools.product("aAzΩ世1 -", repeat=n)]
    judge = regex.compile(pattern, regex.V1)
    assert [t for t in texts if automaton.matches(language, t) != bool(judge.fullmatch(t))] == []


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (r"(a)\1", r"back-reference \(\\1\)"),
        ("(ab)++", "possessive"),
        ("(a|(?<=bc))*", "look-behind"),
        ("a{2000000}", "limit of 1,000,000"),
        ("[a", "position 0"),
        ("a\n(?>b)", r"an atomic group .* line 2, column 1"),
        (r"a\p{Klingon}", "unknown Unicode property .* column 2"),
        ("[:alpha:]", r"write \[\[:alpha:\]\]"),
        ("[[:letter:]]", "unknown POSIX class"),
        (r"\q", "unknown escape"),
        ("(?=a)b", "no text can satisfy"),
        ("(" * 2000 + ")" * 2000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_enforced_is_refused(driver, pattern, message):
    with pytest.raises(ConstraintError, match=message):
        driver.grammar(Constraint.regex(pattern))
