"""GBNF, Lark and structural tags."""

import itertools
import json

import lark
import pytest
import xgrammar.testing
from support import PERSON

from structured_output import Constraint, ConstraintError


def texts(alphabet, longest):
    return ["".join(t) for n in range(longest + 1) for t in itertools.product(alphabet, repeat=n)]


def language(on, constraint, candidates):
    grammar = on.grammar(constraint)
    spelled = {text: [*on.encode(text), on.stop] for text in candidates}
    return {text for text, ids in spelled.items() if grammar.validate(ids) == len(ids)}


@pytest.mark.parametrize(
    "source",
    [
        'root ::= root "+" n | n\nn ::= [ab]+',
        'root ::= word "b" | "(" root ")"\nword ::= [a-b]+',
        '# a comment\nroot ::= list-item{1,2}\nlist-item ::= (\n "a" | # why\n "b"\n) "+"\r\n',
        'root ::= ("(" root ")" root)?',
        'root ::= a b\na ::= "a" a | ""\nb ::= [^a(] b{0,2}\n  | "\\x28"',
        'root ::= "a" | stuck\nstuck ::= "b" stuck',
    ],
)
def test_gbnf_means_what_xgrammars_own_parser_says(drivers, sentencepiece, backend, source):
    candidates = texts("ab+()", 4)
    judge = xgrammar.Grammar.from_ebnf(source)
    wanted = {t for t in candidates if xgrammar.testing._is_grammar_accept_string(judge, t)}
    on = drivers(sentencepiece, backend)
    assert language(on, Constraint.grammar(source), candidates) == wanted != set()


@pytest.mark.parametrize(
    "source",
    [
        '?start: e\n?e: t ("+" t)*\n?t: INT | "(" e ")"\n%import common.INT',
        'start: "A"i NAME -> alias\nNAME: /[a-z]+/\n%ignore " "',
        'start: list{"a", "+"} ["1"]\nlist{x, sep}: x (sep x)*',
        'start: "a" "1"\nC: /\\+[^\\n]*/\n%ignore C\n%ignore " "',
        'start: X "a" | "(" start~1..2 ")"\nX.2: "a"+',
        'start: NUMBER | "+" INT\n%import common (NUMBER, INT)\n%override INT: "a"',
        'start: x INT\nx: "a"\n%extend x: "+"\n%import common . INT\n%extend INT: "("',
        'start: e{"a"}\ne{x}: x | "(" e{"1"} ")"',
        'start: a{b, "1"}\na{f, x}: f{x}\nb{x}: x x',
    ],
)
def test_lark_means_what_lark_says(drivers, sentencepiece, backend, source):
    judge = lark.Lark(source, lexer="dynamic_complete")

    def parses(text):
        try:
            return judge.parse(text) is not None
        except lark.LarkError:
            return False

    candidates = texts("a1+() ", 4)
    on = drivers(sentencepiece, backend)
    wanted = set(filter(parses, candidates))
    assert language(on, Constraint.grammar(source), candidates) == wanted != set()


def test_a_lark_string_ends_at_its_first_unescaped_quote(driver):
    constraint = Constraint.grammar("start: ESCAPED_STRING\n%import common.ESCAPED_STRING")
    candidates = [r'"a\"b"', r'"a\\"', '""', '"a"b"', r'"a\"']
    assert language(driver, constraint, candidates) == set(candidates[:3])


@pytest.mark.parametrize(
    ("source", "good", "bad"),
    [
        (
            'start: "a" "b"\n%import common (SH_COMMENT, WS)\n%ignore SH_COMMENT\n%ignore WS',
            "a#x\nb#",
            "a#b",
        ),
        ('start: "a" "\\n" "b"\n%import common.SH_COMMENT\n%ignore SH_COMMENT', "a#x\nb", "a\n#b"),
        ('start: "a" "b"\n%ignore /#[^\\r\\n]*/\n%ignore /\\s+/', "a#x\r\nb", "a#xb"),
        ('start: /".*?"[a-z]*/', '"a"bc', '"a"b"'),
        ("start: /a.*?b|xy+/", "xyy", "abb"),
        ("start: C_COMMENT\n%import common.C_COMMENT", "/* a\n*/", "/**/ */"),
    ],
)
def test_comments_and_lazy_terminals_end_where_lark_ends_them(driver, source, good, bad):
    assert language(driver, Constraint.grammar(source), [good, bad]) == {good}


def test_a_lark_grammar_cannot_read_files(auto, tmp_path, monkeypatch):
    (tmp_path / "local.lark").write_text('WORD: "hidden"')
    monkeypatch.chdir(tmp_path)
    for name in ("local", ".local"):
        with pytest.raises(ConstraintError, match="cannot %import"):
            auto.grammar(Constraint.grammar(f"start: WORD\n%import {name}.WORD"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('root ::= "a"\n  other', "line 2, column 3: rule 'other' is not defined"),
        ('root ::= "a', "not closed"),
        ('root ::= ("a"', r"expected '\)'"),
        ('top ::= "a"', "no rule named 'root'"),
        ('root ::= "a"{3,2}', "repeat counts"),
        ("root ::= <nothing>", "not in the vocabulary"),
        ("start: missing", "missing"),
        ('start: "\\U000g0000"', "lacks its digits"),
        pytest.param('start: "a"{1' + " " * 50_000 + "x", "end of the line", id="spaces"),
        ("start: /a(?=b)/ /b/", "look-around"),
        ("", "no rule named 'start'"),
    ],
)
def test_a_bad_grammar_is_explained(auto, source, message):
    with pytest.raises(ConstraintError, match=message):
        auto.grammar(Constraint.grammar(source))


def tag(begin, content, end):
    return {"type": "tag", "begin": begin, "content": content, "end": end}


NUMBER = {"type": "regex", "pattern": "[0-9]+"}
CALLS = {
    "type": "triggered_tags",
    "triggers": ["<f"],
    "tags": [tag("<f1>", NUMBER, "0;"), tag("<f2>", {"type": "any_text"}, [";", "!"])],
}


@pytest.mark.parametrize(
    ("form", "good", "bad"),
    [
        (CALLS, ["", "a<b", "a<<f1>100;b<f2>x<f!c"], ["<f", "<f3>", "<f1>x0;", "<f2>x"]),
        ({"type": "optional", "content": CALLS}, ["", "hi", "a<f2>;b"], ["<f"]),
        (
            {"type": "sequence", "elements": [CALLS, {"type": "const_string", "value": "END"}]},
            ["hi END", "<f2>;END"],
            ["hi"],
        ),
        (
            {"type": "or", "elements": [tag("", {"type": "any_text"}, "</t>"), NUMBER]},
            ["42", "4a</t>"],
            ["4a"],
        ),
        (CALLS | {"at_least_one": True}, ["<f1>10; ok"], ["", "a<f1>10;"]),
        (CALLS | {"stop_after_first": True}, ["a", "a<f2>;"], ["<f2>;b", "<f2>;<f2>;"]),
        (CALLS | {"excludes": ["no"]}, ["n o<f2>;"], ["no", "no<f2>;"]),
        (
            {"type": "tags_with_separator", "tags": CALLS["tags"], "separator": ","},
            ["", "<f1>10;,<f2>;"],
            ["<f2>;<f2>;", "<f2>;,"],
        ),
        (
            {"type": "sequence", "elements": [{"type": "any_text"}, NUMBER]},
            ["is 42", "4"],
            ["42 is"],
        ),
        (
            {"type": "repeat", "min": 1, "max": 2, "content": tag("(", NUMBER, ")")},
            ["(1)", "(1)(22)"],
            ["", "(1)(2)(3)"],
        ),
    ],
)
def test_structural_tag_formats(driver, form, good, bad):
    constraint = Constraint.structural_tag({"type": "structural_tag", "format": form})
    assert [text for text in good + bad if driver.passes(constraint, text)] == good


def test_a_tag_may_open_with_a_control_token_and_close_with_the_stop_token(driver):
    structure = {"begin": "<repo_name>go", "schema": PERSON, "end": "<|im_end|>"}
    constraint = Constraint.structural_tag({"structures": [structure], "triggers": ["<repo_name>"]})
    assert driver.passes(constraint, 'Well <repo_name>go{"name": "A", "age": 1}')
    assert driver.passes(constraint, "No call")
    assert not driver.passes(constraint, "Well <repo_name>stop")
    assert driver.passes(constraint, "Well <filename>")


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"type": "other"}, "#/format/type: the format 'other'"),
        (CALLS | {"triggers": ["<g"]}, "#/format/tags/0/begin"),
        (tag("a", {"type": "regex", "pattern": "("}, "b"), "#/format/content/pattern: invalid"),
        ({"type": "any_text", "max_tokens": -3}, "#/format/max_tokens"),
    ],
)
def test_a_bad_tag_is_refused_with_its_place(auto, form, message):
    with pytest.raises(ConstraintError, match=message):
        auto.grammar(Constraint.structural_tag({"format": form}))


def test_a_grammar_as_xgrammar_prints_it_is_read(auto):
    schema = {"type": "array", "items": {"type": "string", "pattern": "^a.$"}, "maxItems": 2}
    printed = str(xgrammar.Grammar.from_json_schema(json.dumps(schema)))
    assert "Regex(" in printed
    source = printed.replace("root ::=", "a.list ::=") + '\nroot ::= a.list end\nend ::= "!" (="?")'
    grammar = auto.grammar(Constraint.grammar(source))
    assert auto.takes(grammar, '["ab", "a!"]!')
    assert not any(auto.takes(grammar, text) for text in ('["a""]!', '["b"]!', '["ab"]'))
