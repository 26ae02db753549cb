"""What a grammar does on every backend and every kind of vocabulary."""

import json
import random
import re

import numpy as np
import pytest
from support import BACKENDS, PERSON, Driver, allowed_in

from structured_output import (
    Constraint,
    ConstraintError,
    ManagerConfig,
    StructuredOutputError,
    StructuredOutputManager,
)
from structured_output.backend import create_backend
from structured_output.language.expr import alt, lexeme, repeat, seq, text

DIGITS = Constraint.regex(r"\d{2,4}")
TAG = {
    "structures": [{"begin": "<call=person>", "schema": PERSON, "end": "</call>"}],
    "triggers": ["<call="],
}
KINDS = {
    "schema": (Constraint.json_schema(PERSON), '{"name": "Zoë 好", "age": 36}', '{"name": 1}'),
    "object": (Constraint.json_object(), '{"a": [1, {"b": null}]}', "[1]"),
    "regex": (Constraint.regex(r"[a-zé]+-\d+"), "café-42", "café-"),
    "choice": (Constraint.choice(["C++", "a|b", 'say "x"\n']), 'say "x"\n', "a"),
    "gbnf": (Constraint.grammar('root ::= "(" root ")" | [a-z]+ "s"'), "((cats))", "((cats)"),
    "lark": (Constraint.grammar('start: "[" start* "]" | /[a-z]/'), "[a[bc]]", "[a]]"),
    "tag": (
        Constraint.structural_tag(TAG),
        'So: <call=person>{"name": "A", "age": 1}</call> done',
        'So: <call=person>{"name": "A"}</call>',
    ),
}


@pytest.fixture(scope="module", params=["tokenizer", "sentencepiece"])
def vocabulary(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def on(drivers, vocabulary, backend):
    return drivers(vocabulary, backend)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_allows_its_texts_and_no_other(on, kind):
    constraint, good, bad = KINDS[kind]
    assert on.passes(constraint, good)
    assert not on.passes(constraint, bad)


def test_accept_is_all_or_nothing(on):
    grammar = on.grammar(DIGITS)
    before = on.allowed(grammar)
    assert not grammar.accept(on.encode("12x"))
    assert not grammar.accept([*on.encode("1"), on.stop])
    assert not grammar.accept([*on.encode("12"), on.stop, on.stop])
    assert on.allowed(grammar) == before
    assert grammar.error is None
    assert grammar.accept([*on.encode("1234"), on.stop])
    assert grammar.is_finished
    assert on.allowed(grammar) == {on.stop}
    assert not grammar.accept([on.stop])


def test_validate_counts_the_legal_prefix_and_changes_nothing(on):
    grammar, twelve = on.grammar(DIGITS), on.encode("12")
    assert grammar.validate([*twelve, *on.encode("x")]) == len(twelve)
    assert grammar.validate([*twelve, on.stop, *twelve]) == len(twelve) + 1
    for illegal in (-1, 10**12, on.stop):
        assert grammar.validate([illegal, *twelve]) == 0
    assert grammar.validate([]) == 0
    assert grammar.accept(np.array(on.encode("1234")))


def test_rollback_counts_a_stop_token_as_one(on):
    grammar, ids = on.grammar(DIGITS), on.encode("1234")
    assert grammar.accept([*ids, on.stop])
    grammar.rollback(1)
    assert not grammar.is_finished
    assert on.allowed(grammar) == {on.stop}
    with pytest.raises(StructuredOutputError, match="cannot roll back"):
        grammar.rollback(len(ids) + 1)
    grammar.rollback(len(ids))
    assert on.allowed(grammar) == on.allowed(on.grammar(DIGITS))


@pytest.mark.parametrize("name", ["llguidance", "xgrammar"])
def test_a_backends_mask_after_a_rollback_belongs_to_the_new_branch(drivers, vocabulary, name):
    on = drivers(vocabulary, "auto")
    letters = lexeme(repeat(text("x"), 1))
    language = alt(seq(text("a"), letters, text("1")), seq(text("b"), letters, text("2")))
    backend = create_backend(name, on.vocabulary, 1)
    matcher, (a, b, x, one, two) = backend.compile(language), (on.encode(c)[0] for c in "abx12")
    matcher.consume([a, x])
    assert one in allowed_in(backend.fill([matcher])[0])
    matcher.rollback(2)
    matcher.consume([b, x])
    assert {one, two} & set(allowed_in(backend.fill([matcher])[0])) == {two}


def test_a_fork_is_independent_and_can_undo_its_parents_tokens(on):
    grammar, one = on.grammar(DIGITS), on.encode("1")
    grammar.accept(one)
    twin = grammar.fork()
    assert twin.accept([*one, on.stop])
    assert on.stop not in on.allowed(grammar)
    twin.rollback(2 * len(one) + 1)
    assert twin.accept(on.encode("1234"))
    assert not grammar.accept(on.encode("1234"))


def test_every_stop_token_ends_the_output_and_only_at_its_end(on):
    letter = on.encode("a")[0]
    stops = [on.stop, 1, letter]
    for stop in stops:
        grammar = on.grammar(Constraint.regex("[a-z]{2}"), stop_token_ids=stops)
        assert not on.allowed(grammar) & set(stops)
        assert not grammar.accept([stop])
        assert grammar.accept(on.encode("x") + on.encode("y"))
        assert on.allowed(grammar) == set(stops)
        assert grammar.accept([stop]) and grammar.is_finished


def test_no_control_token_is_allowed_inside_a_string(on):
    grammar = on.grammar(Constraint.json_schema({"type": "string"}))
    assert grammar.accept(on.encode('"a'))
    control = {i for i, token in on.tokenizer.added_tokens_decoder.items() if token.special}
    assert len(control) >= 3
    assert not on.allowed(grammar) & control
    assert not any(grammar.accept([token]) for token in control)


def test_a_control_tokens_name_in_a_choice_stays_text(on):
    name = on.tokenizer.convert_ids_to_tokens(1)
    grammar = on.grammar(Constraint.choice([name]))
    assert not grammar.accept([1])
    assert grammar.accept([*(t for character in name for t in on.encode(character)), on.stop])


@pytest.mark.parametrize("padding", [1, 32, 1000])
def test_padding_is_never_allowed(vocabulary, backend, padding):
    size = len(vocabulary) + padding
    with StructuredOutputManager(ManagerConfig(vocabulary, backend, size)) as manager:
        grammar = Driver(manager).grammar(Constraint.regex("(?s).*"))
        bitmask = manager.grammar_bitmask([grammar, None])
        assert bitmask.shape == (2, -(-size // 32))
        assert bitmask.dtype == np.int32 and bitmask.flags.c_contiguous
        assert len(vocabulary) - 50 < allowed_in(bitmask[0]).max() < len(vocabulary)
        assert (bitmask[1] == -1).all()
        assert not grammar.accept([len(vocabulary)])


def test_the_mask_is_exactly_the_tokens_that_a_regex_can_start_with(on):
    grammar = on.grammar(Constraint.regex("x[a-f ]*"))
    grammar.accept(on.encode("x"))
    start = on.encode("x")
    texts = on.tokenizer.batch_decode([[*start, t] for t in range(len(on.tokenizer))])
    expected = {t for t, found in enumerate(texts) if re.fullmatch("x[a-f ]+", found)}
    assert on.allowed(grammar) == expected | {on.stop}


def test_draft_rows_are_the_masks_of_each_position(on):
    grammar, draft = on.grammar(DIGITS), on.encode("1") + on.encode("2")
    rows = on.manager.grammar_bitmask([grammar, None, grammar], [draft, [], [-1]]).copy()
    assert len(rows) == 9 and (rows[3:6] == -1).all()
    assert (rows[6] == rows[0]).all()
    for row, token in zip(rows, [*draft, on.stop], strict=False):
        assert (row == on.row(grammar)).all()
        assert grammar.accept([token])


def test_a_dead_end_fails_only_its_own_row(on):
    tilde = on.grammar(Constraint.choice(["~"]))
    needed = sorted(on.allowed(tilde))
    stuck = on.grammar(Constraint.choice(["1~"]), stop_token_ids=needed)
    healthy = on.grammar(DIGITS)
    assert stuck.accept(on.encode("1"))
    rows = on.manager.grammar_bitmask([stuck, healthy]).copy()
    assert stuck.is_finished and "no token" in stuck.error
    assert allowed_in(rows[0]).tolist() == needed
    assert healthy.error is None and len(allowed_in(rows[1])) >= 10


@pytest.mark.parametrize("source", ["root ::= root", "start: start"])
def test_a_grammar_with_no_sentence_is_refused(on, source):
    with pytest.raises(ConstraintError, match="never finish"):
        on.grammar(Constraint.grammar(source))


@pytest.mark.parametrize("kind", ["regex", "choice", "gbnf", "lark"])
def test_the_backends_agree_on_random_walks(drivers, vocabulary, kind):
    each = [drivers(vocabulary, name) for name in BACKENDS]
    rng = random.Random(0)
    grammars, depth = [d.grammar(KINDS[kind][0]) for d in each], 0
    for _ in range(150):
        first, *others = (d.row(g) for d, g in zip(each, grammars, strict=True))
        assert all((first == other).all() for other in others)
        if grammars[0].is_finished or (depth and rng.random() < 0.2):
            count = rng.randint(1, depth)
            grammars, depth = [grammar.fork() for grammar in grammars], depth - count
            for grammar in grammars:
                grammar.rollback(count)
        else:
            token, depth = rng.choice(allowed_in(first)), depth + 1
            assert all(grammar.accept([token]) for grammar in grammars)


def test_stop_tokens_come_from_the_generation_config_too(tokenizer, tmp_path, backend):
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, 5]}))
    with StructuredOutputManager(ManagerConfig(tmp_path, backend)) as manager:
        on = Driver(manager)
        assert on.allowed(on.grammar(Constraint.choice([""]))) == {0, 5, tokenizer.eos_token_id}
