"""Many threads on the same programs and cache. `scripts/sanitize thread` runs this under TSan."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PERSON, Driver, allowed_in

from structured_output import Constraint, ManagerConfig, StructuredOutputManager

CONSTRAINTS = [
    Constraint.json_schema(PERSON, any_order=True),
    Constraint.json_object(),
    Constraint.json_schema({"type": "array", "uniqueItems": True, "not": {"maxItems": 1}}),
    Constraint.json_schema({"type": "string", "pattern": "^(?=.*a)(?=.*b).{3,30}$"}),
    Constraint.regex("[ab]*a[ab]{6}"),
    Constraint.tools([{"name": "f", "parameters": PERSON}], tool_choice="required"),
]


def walk(on, grammar, seed):
    rng, rows = random.Random(seed), []
    while not grammar.is_finished and len(rows) < 40:
        row = on.manager.grammar_bitmask([grammar, grammar.fork()])[1]
        rows.append(row.tobytes())
        assert grammar.accept([rng.choice(allowed_in(row).tolist())])
    return rows


def run(awkward, threads, **settings):
    with StructuredOutputManager(ManagerConfig(awkward, **settings)) as manager:
        on = Driver(manager)

        def request(seed):
            budget = 120 if seed % 4 == 0 else None
            return walk(on, on.grammar(CONSTRAINTS[seed // 8 % 6], max_tokens=budget), seed)

        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(request, range(96)))


@pytest.mark.parametrize("cache_bytes", [1 << 13, 1 << 26])
def test_threads_get_the_masks_that_one_thread_gets(awkward, cache_bytes):
    assert run(awkward, 8, mask_cache_bytes=cache_bytes) == run(awkward, 1)


def test_forks_of_one_grammar_run_on_many_threads(drivers, awkward):
    on = drivers(awkward, "auto")
    grammar = on.grammar(CONSTRAINTS[2])
    assert grammar.accept(on.encode('[{"a":1},{"a":[2,{"b":"'))
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(walk, [on] * 32, [grammar.fork() for _ in range(32)], range(32)))
    assert together == [walk(on, grammar.fork(), seed) for seed in range(32)]
