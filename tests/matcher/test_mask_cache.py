"""The cache changes no result and stays within its bound."""

import gzip
import json
import random
import re
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import torch
from schema_strategies import SCHEMAS, drawn
from support import AWKWARD, ONLY_PROPERTIES, PERSON, Driver, allowed_in, byte_tokenizer

from structured_output import (
    Constraint,
    ManagerConfig,
    StructuredOutputManager,
    apply_bitmask,
)

OFF, EVICTING, ON = 0, 30_000, 1 << 28
TAG = {
    "structures": [{"begin": "<f>", "schema": {"type": "object"}, "end": "</f>"}],
    "triggers": ["<f"],
}


def cached(tokenizer, size=ON, backend="auto", **options):
    config = ManagerConfig(tokenizer, backend, mask_cache_bytes=size, **options)
    return StructuredOutputManager(config)


@pytest.fixture(scope="module")
def variants():
    with ExitStack() as stack:
        made = {}

        def get(tokenizer, backend="auto"):
            if (id(tokenizer), backend) not in made:
                managers = (cached(tokenizer, size, backend) for size in (OFF, EVICTING, ON))
                made[id(tokenizer), backend] = [Driver(stack.enter_context(m)) for m in managers]
            return made[id(tokenizer), backend]

        yield get


def walk_together(drivers, constraint, rng, steps, guide=()):
    """Follow `guide`, or random tokens, with rollbacks, forks and drafts; the masks must agree."""
    grammars, taken = [driver.grammar(constraint) for driver in drivers], []
    pieces = drivers[0].pieces
    for _ in range(steps):
        on_track = len(taken) < len(guide) and taken == guide[: len(taken)]
        draft = guide[len(taken) : len(taken) + 2] if on_track else [rng.randrange(-1, 300)]
        draft = draft if rng.random() < 0.2 else []
        first, *others = (
            d.manager.grammar_bitmask([g], [draft]).copy()
            for d, g in zip(drivers, grammars, strict=True)
        )
        assert all((first == other).all() for other in others), (constraint, taken)
        if taken and (grammars[0].is_finished or rng.random() < (0.03 if on_track else 0.1)):
            count = rng.randint(1, min(len(taken), 6))
            grammars, taken = [grammar.fork() for grammar in grammars], taken[:-count]
            for grammar in grammars:
                grammar.rollback(count)
        elif not grammars[0].is_finished:
            allowed = allowed_in(first[0])
            some = [int(rng.choice(allowed)) for _ in range(30)]
            syntax = [t for t in some if any(byte in b'",]}' for byte in pieces[t])]
            follow = on_track and guide[len(taken)] in allowed
            taken.append(guide[len(taken)] if follow else (syntax or some)[0])
            assert all(grammar.accept(taken[-1:]) for grammar in grammars)


def compiling(on, count):
    constraints = map(Constraint.json_schema, drawn(SCHEMAS, count))
    return [each for each in constraints if not on.manager.grammar_init(each).exception()]


def test_random_walks_get_the_same_masks_with_any_cache(variants, awkward, backend):
    drivers = variants(awkward, backend)
    constraints = compiling(drivers[0], 100)
    assert len(constraints) > 70
    for constraint in constraints:
        walk_together(drivers, constraint, random.Random(0), 60)


@pytest.fixture(scope="module")
def far_sighted():
    """Its tokens reach far into brackets but never from a comma into a key, as in real ones."""
    tokens = [token for token in AWKWARD if not re.search('[,{] ?".', token)]
    nested = ['":{"', '":["', '":{}', '":[]}', '":[[', '[{"', '"}]},', "[1,1,1]", '":1}', '":""},']
    return byte_tokenizer([*tokens, *nested, '"ab', 'ab"', 'a":[', 'b":{},', "]]", "}},"])


def test_masks_shared_across_schemas_are_right_for_each(variants, far_sighted):
    drivers = variants(far_sighted)
    constraints = compiling(drivers[0], 250)
    assert len(constraints) > 175
    for constraint in constraints:
        for seed in range(2):
            walk_together(drivers[::2], constraint, random.Random(seed), 40)


def test_a_mask_follows_the_branch_that_an_inner_object_chose(far_sighted):
    def branch(key, **others):
        inner = {"properties": {key: {"const": 1}}, "required": [key], "type": "object"}
        return {"properties": {"p": inner, **others}, "required": ["p", *others], "type": "object"}

    constraint = Constraint.json_schema({"anyOf": [branch("x"), branch("y", q={})]}, closed=True)
    with cached(far_sighted) as manager:
        on, comma = Driver(manager), far_sighted.convert_tokens_to_ids("},")
        for key in "xy":
            grammar = on.grammar(constraint)
            assert grammar.accept(on.encode(f'{{"p":{{"{key}":1 '))
            assert (comma in on.allowed(grammar)) == (key == "y")


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"pattern": "^a*bc{0,5}$", "minLength": 12}, '"aaaaaabccccc"'),
        ({"format": "email", "maxLength": 12}, '"aaaaaaa@b.cd"'),
    ],
)
def test_a_length_bears_on_a_patterns_mask_from_any_distance(variants, schema, text):
    drivers = variants(byte_tokenizer())
    constraint = Constraint.json_schema({"type": "string", **schema})
    grammars = [driver.grammar(constraint) for driver in drivers]
    for token in drivers[0].encode(text):
        first, *others = map(Driver.allowed, drivers, grammars)
        assert [first] * 2 == others and all(grammar.accept([token]) for grammar in grammars)


def test_a_futures_callback_may_decode(tokenizer):
    with cached(tokenizer) as manager:
        on, done = Driver(manager), Future()
        future = manager.grammar_init(Constraint.json_schema(PERSON))
        future.add_done_callback(
            lambda f: done.set_result(on.takes(f.result(), '{"name": "", "age": 1}'))
        )
        assert done.result(60)


@pytest.mark.parametrize(
    "constraint",
    [
        Constraint.regex(r"(\w+, ){1,3}é+"),
        Constraint.structural_tag(TAG),
        Constraint.grammar('root ::= "(" root* ")" | [a-c]'),
        Constraint.json_schema({"type": "array", "items": {"minLength": 90, "maxLength": 200}}),
    ],
    ids=repr,
)
def test_other_constraints_get_the_same_masks_too(variants, tokenizer, constraint):
    walk_together(variants(tokenizer), constraint, random.Random(0), 300)


def test_real_documents_get_the_same_masks_on_racing_threads(variants, tokenizer, data):
    with gzip.open(data / "serving.jsonl.gz") as lines:
        jobs = [(r["schema"], text) for r in map(json.loads, lines) for text in r["documents"][:3]]
    with gzip.open(data / "schemas.jsonl.gz") as lines:
        records = [r for r in map(json.loads, list(lines)[::40]) if r["id"] not in ONLY_PROPERTIES]
    jobs += [(r["schema"], json.dumps(t["data"])) for r in records for t in r["tests"][:1]]
    drivers = variants(tokenizer)

    def run(job):
        guide = tokenizer.encode(job[1])
        walk_together(drivers, Constraint.json_schema(job[0]), random.Random(job[1]), 100, guide)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, jobs))
    off, evicting, on = (driver.manager.stats() for driver in drivers)
    assert on.masks_computed < min(evicting.masks_computed, off.masks_computed)
    assert evicting.cache_evictions > 100 and not on.cache_evictions


def test_a_new_document_at_known_states_computes_no_mask(tokenizer):
    constraint = Constraint.json_schema({"items": {"type": "string"}})
    with cached(tokenizer) as manager:
        on = Driver(manager)
        assert on.passes(constraint, '["one two", "three"]')
        before = manager.stats()
        assert on.passes(constraint, '["quite other words", "and", "more of them"]')
        after = manager.stats()
    assert after.masks_computed == before.masks_computed and after.hit_rate > before.hit_rate


def test_a_miss_is_computed_once_for_a_batch_and_equal_masks_are_stored_once(tokenizer):
    with cached(tokenizer) as manager:
        on = Driver(manager)
        grammars = [on.grammar(Constraint.regex(p)) for p in ["[0-9]a", "[0-9]b"] * 20]
        manager.grammar_bitmask(grammars)
        assert (manager.stats().masks_computed, manager.stats().masks_served) == (2, 40)
        assert len(tokenizer) / 8 < manager.stats().cache_bytes < 2 * len(tokenizer) / 8


def test_stop_tokens_and_options_are_kept_apart(auto):
    number = {"type": "array", "items": {"type": "integer"}}
    for stop in (0, 1):
        grammar = auto.grammar(Constraint.json_schema({"type": "integer"}), stop_token_ids=[stop])
        assert grammar.accept(auto.encode("1")) and auto.allowed(grammar) & {0, 1} == {stop}
    for compact in (False, True):
        assert auto.passes(Constraint.json_schema(number, compact=compact), "[1 ]") != compact


def test_the_cache_keeps_to_its_bound(sentencepiece):
    with cached(sentencepiece, 200_000, max_cached_constraints=4) as manager:
        on = Driver(manager)
        for number in range(60):
            schema = {"properties": {f"k{number}": {"type": "string"}}}
            assert on.passes(Constraint.json_schema(schema), f'{{"k{number}": "a b", "x": [1]}}')
            assert manager.stats().cache_bytes <= 200_000
        assert manager.stats().cache_evictions


def test_stats_count_compiles_and_failures(sentencepiece):
    with cached(sentencepiece) as manager:
        assert manager.stats().compiles == 0
        assert manager.grammar_init(Constraint.regex("(")).exception(60)
        for _ in range(2):
            manager.grammar_bitmask(
                [manager.grammar_init(Constraint.regex("a"), bad_words=["a", [100]]).result(60)]
            )
        stats = manager.stats()
    assert (stats.compiles, stats.compile_failures, stats.decode_failures) == (2, 1, 2)
    assert 0 < stats.max_compile_seconds < stats.compile_seconds and stats.cache_bytes > 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_masks_started_early_apply_as_the_bitmask_would(tokenizer, dtype):
    with cached(tokenizer) as manager:
        on = Driver(manager)
        grammars = [on.grammar(Constraint.regex("ab+")), None, on.grammar(Constraint.json_object())]
        drafts = [on.encode("a"), None, []]
        started = manager.masks(grammars, drafts)
        bitmask = manager.grammar_bitmask(grammars, drafts).copy()
        assert grammars[0].accept(drafts[0])
        logits = torch.randn(6, len(tokenizer), dtype=dtype)
        wanted = logits.clone()
        apply_bitmask(wanted, bitmask)
        started.apply(logits)
        assert torch.equal(logits, wanted) and (started.bitmask() == bitmask).all()
