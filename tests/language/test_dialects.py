"""A grammar means here what it means to the engine that it was written for."""

import itertools
import random

import llguidance.hf
import pytest
import xgrammar.testing
from support import allowed_in, byte_tokenizer, random_output

from structured_output import Constraint, ConstraintError

TOTAL = '{"type": "object", "properties": {"a": {"type": "null"}}, "additionalProperties": false}'
#: Each with the pieces that texts for it are made of.
LLGUIDANCE = [
    ('start: "a"{2,3} ("b" | "c"){,2} "d"{1,}', "abcd"),
    ('start: word "!"\nword[lazy]: /[a-c]*c/', "abc!"),
    ('start: word "b"\nword[suffix=";", capture]: /[a;]*/', "ab;"),
    ('start: word ";b" word ";"\nword[stop=";"]: /a*/', "ab;"),
    ('start: word END\nword[stop=END, temperature=0.5]: /[a;]*/\nEND: ";;"', "a;"),
    ('start: call* TEXT\nTEXT: /[ab<1]*/\nhead[lazy]: TEXT "<"\ncall: head "1"', "a<1"),
    ('start: "a" n word | "b" n "a;a"\nword[suffix=";"]: /[a;]*/\nn: "1"', "ab1;"),
    ("start: WORD\nWORD: /[ab]+/ & ~/.*aa.*/ | /c/ & /.+/", "abc"),
    ('start: %regex {"substring_chunks": ["ab", "c", "ab", "d"]} "!"', "abcd!"),
    ('start: %regex {"substring_words": "a bb, a"} "!"', "ab ,!"),
    ('%llguidance {}\nstart: item+ "!"\nitem: "a"? "b" | "(" start ")"\n%ignore " "', "ab! "),
    ('%llguidance {"allow_initial_skip": true}\nstart: "a" "b"\n%ignore " "', "ab "),
    ('%llguidance {"ignore_once": true}\nstart: "a" "b"\n%ignore / {1,2}/', "ab "),
    ('start: "a" %lark {\nstart: "b" "c"\n%ignore "_"\n} "a"\n%ignore " "', ["a", "b", "c", "_"]),
    (f'start: "(" start ")" | body\nbody: %json {TOTAL}', ["(", ")", "{", "}", '"a":null']),
    ('# why\nstart: my-rule // and why\nmy-rule: /^a\\x62$/ | "\\u0063"', "abc"),
    (
        'start: left::0\nleft::_: "" %if bit_count_ge(_, 2)\n'
        '  | "a" left::set_bit(0) %if bit_clear(0)\n'
        '  | "b" left::incr([1:3]) %if and(lt([1:3], 2), not(bit_set(0)))',
        "ab",
    ),
]
XGRAMMAR = [
    ('root ::= TagDispatch(("<a", x), ("b>", x))\nx ::= "1" | "(" x ")"', ["<", "a", "b>", "1"]),
    ('root ::= TagDispatch(("<", x), loop_after_dispatch=false)\nx ::= "1"', "<1a"),
    ('root ::= body "ab"\nbody ::= TagDispatch(("<", x), excludes=("ab",))\nx ::= "1"', "<1ab"),
    ('root ::= Substring("ab", "c", "ab") "!"', "abc!"),
    ('root ::= Regex("a.", flags="i") Regex(".")?', "aA\n"),
    ('root ::= x [ab]\nx[lazy, capture="x"] ::= [ab]* "b"', "ab"),
    ('root ::= x "!"\nx[max_chars=2] ::= [ab]*', "ab!"),
    ('root ::= x "b" | x "c"\nx ::= "a" x? (="b")', "abc"),
    ('%grammar_options {}\nstart: "a" %json {"const": 1}\n%ignore "_"', "a1_"),
]


@pytest.fixture(scope="module")
def on(drivers):
    return drivers(byte_tokenizer(["ab", "aa", "aaaa", "b;", ";;", "<1", "))"]), "auto")


def check_agreement(on, source, pieces, judge):
    constraint = Constraint.grammar(source)
    grammar = on.grammar(constraint)
    texts = ["".join(t) for n in range(7) for t in itertools.product(pieces, repeat=n)][:5000]
    wanted = set(filter(judge, texts))
    assert {text for text in texts if on.takes(grammar, text)} == wanted != set()
    for seed in range(10):
        text = random_output(on, on.grammar(constraint, max_tokens=16), random.Random(seed))
        assert "\0" in text or judge(text), text


@pytest.mark.parametrize(("source", "pieces"), LLGUIDANCE)
def test_lark_means_what_llguidance_says(on, source, pieces):
    vocabulary = llguidance.hf.from_tokenizer(on.tokenizer)
    start = llguidance.LLMatcher(vocabulary, source, log_level=0)

    def judge(text):
        matcher = start.deep_copy()
        return all(map(matcher.consume_token, on.encode(text))) and matcher.is_accepting()

    check_agreement(on, source, pieces, judge)


@pytest.mark.parametrize(("source", "pieces"), XGRAMMAR)
def test_a_grammar_means_what_xgrammar_says(on, source, pieces):
    read = xgrammar.Grammar.from_ebnf if "::=" in source else xgrammar.Grammar.from_lark
    start = xgrammar.testing._get_matcher_from_grammar(read(source))

    def judge(text):
        matcher = start.fork()
        return matcher.accept_string(text) and matcher.is_terminated()

    check_agreement(on, source, pieces, judge)


@pytest.mark.parametrize(
    "source",
    [
        'root ::= (!<[3]>)* <[3]> "a"',
        'root ::= ExcludeToken(3)* Token(3) "a"',
        'root ::= TokenTagDispatch((3, x), loop_after_dispatch=false)\nx ::= "a"',
        'start: <[^3]>* <[3]> "a"',
        'start: <[1-2, 4-49151]>* <[3]> "a"',
    ],
)
def test_any_token_but_one_comes_before_that_one(auto, source):
    grammar = auto.grammar(Constraint.grammar(source))
    assert auto.allowed(grammar) >= set(range(3, 49152))
    assert grammar.accept([1000, 5, 20000, 3])
    assert [auto.pieces[token] for token in auto.allowed(grammar)] == [b"a"]


@pytest.mark.parametrize("rest", ['"a"', 'rest\nrest: "(" rest? ")"'])
def test_a_stop_token_in_the_middle_never_passes_for_an_ending(on, rest):
    grammar = on.grammar(Constraint.grammar(f'start: "x" <end> {rest}'))
    assert grammar.accept(on.encode("x")) and on.allowed(grammar) == {on.stop}
    assert "no token can continue" in grammar.error


def test_a_named_token_stands_in_a_recursive_rule(driver):
    constraint = Constraint.grammar('start: <filename> start <repo_name> | "a"')
    assert driver.passes(constraint, "<filename><filename>a<repo_name><repo_name>")
    assert not driver.passes(constraint, "<filename><filename>a<repo_name>")


@pytest.mark.parametrize(
    "source",
    ['start: text "!"\ntext[max_tokens=3]: /[ab]*/', 'root ::= t "!"\nt[max_tokens=3] ::= [ab]*'],
)
def test_max_tokens_counts_tokens_and_not_characters(on, source):
    grammar = on.grammar(Constraint.grammar(source))
    assert grammar.accept([on.pieces.index(b"aaaa")] * 2)
    assert on.pieces.index(b"ab") in on.allowed(grammar)
    assert grammar.accept([on.pieces.index(b"ab")])
    assert [on.pieces[token] for token in allowed_in(on.row(grammar))] == [b"!"]
    grammar.rollback(1)
    assert on.pieces.index(b"ab") in on.allowed(grammar)


def test_a_rule_that_cannot_end_at_its_last_token_takes_the_shortest_way_there(on):
    grammar = on.grammar(Constraint.grammar('start: text\ntext[max_tokens=2, suffix=";;"]: /a*/'))
    assert grammar.accept([on.pieces.index(b"aa")] * 2)
    assert {on.pieces[token] for token in on.allowed(grammar)} == {b";", b";;"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('start: "a"\n  | @other', "line 2, column 5: @other is not supported"),
        ("start: %int_ranges {}", "line 1, column 8: %int_ranges is not supported"),
        ('start: a\na[greedy]: "a"', "line 2, column 1: the rule option 'greedy'"),
        ('start: a\na[lazy]: "(" a ")"', "line 2, column 14: 'a' has options"),
        (
            'start: A\nA: "a" A?',
            "line 2, column 8: 'A' is in a terminal, so it cannot be recursive",
        ),
        ("start: A\nA: <filename>", "line 2, column 4: a token cannot be in a terminal"),
        ('start: "a"\n  | /(b)\\1/', "line 2, column 5: a back-reference"),
        ('start: %json {"type": }', "line 1, column 23: invalid JSON"),
        ('start: %json {"type": "texts"}', "line 1, column 8: #/type"),
        ('%llguidance {"allow_invalid_utf8": true}', "column 1: the setting 'allow_invalid_utf8'"),
        ('start: ("a"\nother: "b"', r"line 1, column 8: expected a '\)'"),
        ("start: <[9-1]>", "line 1, column 8: expected the ids of tokens"),
        ("start: a::0\na::_: /a/ a::incr(_) | /b/", "over 20,000 instances"),
        ("start: A\n%import python.STRING -> A", "line 1, column 8: an anchor or look-around"),
        ('root ::= "a"\n  TagDispatch(("<", "b"))', "line 2, column 3: expected pairs"),
        ("root ::= Token()", "line 1, column 10: Token: missing"),
        ('root ::= Regex("a", dots=true)', "line 1, column 10: Regex: .*'dots'"),
        ('root[lazy] ::= "(" root ")" | "a"', "line 1, column 5: 'lazy' cannot be enforced"),
    ],
)
def test_what_is_not_supported_is_refused_by_name_and_place(auto, source, message):
    with pytest.raises(ConstraintError, match=message):
        auto.grammar(Constraint.grammar(source))
