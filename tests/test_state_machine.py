"""Any mix of calls leaves a grammar where a fresh, token-by-token replay would be."""

import random

import pytest
from support import PERSON, Driver, allowed_in

from structured_output import Constraint, ManagerConfig, Reasoning, StructuredOutputManager

CONSTRAINTS = [
    Constraint.json_schema(PERSON),
    Constraint.json_object(),
    Constraint.json_schema(
        {"items": {"enum": ["a", "ab", 1]}, "uniqueItems": True, "type": "array"}
    ),
    Constraint.regex(r"(ab|1,)+é"),
    Constraint.grammar('root ::= "[" root* "]" | "1"'),
    Constraint.tools([{"name": "f", "parameters": PERSON}], format="llama3_json", otherwise={}),
    None,
]


@pytest.fixture(scope="module")
def uncached(awkward, backend):
    config = ManagerConfig(awkward, backend, synchronous=True, mask_cache_bytes=0)
    return Driver(StructuredOutputManager(config))


def replay(on, request, tokens):
    """A fresh grammar after the legal prefix of `tokens`, and the length of that prefix."""
    grammar, count = on.grammar(request[0], **request[1]), 0
    for token in tokens:
        if grammar.is_finished or token not in on.allowed(grammar.fork()):
            break
        if not grammar.accept([token]):  # A failed grammar's row allows a token that it refuses.
            break
        count += 1
    return grammar, count


def propose(on, grammar, rng):
    """A few tokens, mostly legal, leaning to syntax, the marker and the stop token."""
    scout, tokens = grammar.fork(), []
    pieces = on.pieces
    for _ in range(rng.randint(1, 4)):
        allowed = allowed_in(on.row(scout)).tolist()
        wanted = rng.choice([b'"]},', b"a1", b"a1", b""])
        pool = [t for t in allowed if t == on.stop or any(byte in wanted for byte in pieces[t])]
        odd = rng.choice([-1, on.stop, rng.randrange(len(pieces)), 10**6])
        tokens.append(odd if rng.random() < 0.08 else rng.choice(pool or allowed))
        scout.accept(tokens[-1:])
    return tokens


@pytest.mark.parametrize("seed", range(21))
def test_a_mix_of_calls_agrees_with_a_replay(small, uncached, seed):
    rng = random.Random(seed)
    options = {
        "max_tokens": rng.choice([None, 24, 32]),
        "reasoning": rng.choice([None, Reasoning("a"), Reasoning('1"', max_tokens=5)]),
        "bad_words": rng.choice([[], [small.encode("11"), small.encode("zq")]]),
    }
    request = CONSTRAINTS[seed % len(CONSTRAINTS)], options
    live = [(small.grammar(request[0], **options), [])]
    for _ in range(30):
        grammar, taken = rng.choice(live)
        tokens = propose(small, grammar, rng)
        legal = replay(uncached, request, taken + tokens)[1] - len(taken)
        action = rng.choice(["accept"] * 4 + ["validate", "rollback", "fork", "draft", "jump"])
        if action == "accept":
            assert grammar.accept(tokens) == (legal == len(tokens))
            taken += tokens * (legal == len(tokens))
        elif action == "validate":
            assert grammar.validate(tokens) == legal
        elif action == "rollback":
            grammar.rollback(count := rng.randint(0, min(len(taken), 5)))
            del taken[len(taken) - count :]
        elif action == "fork":
            live.append((grammar.fork(), taken[:]))
        elif action == "jump":
            forced = (
                grammar.forced_tokens() if rng.random() < 0.3 else grammar.draft(rng.randint(0, 9))
            )
            assert grammar.accept(forced)
            taken += forced
        else:
            rows = small.manager.grammar_bitmask([None, grammar], [[], tokens])[
                len(tokens) + 1 :
            ].copy()
            for depth, row in enumerate(rows[: legal + 1]):
                assert (
                    row == uncached.row(replay(uncached, request, taken + tokens[:depth])[0])
                ).all()
            assert (rows[legal + 1 :] == -1).all()
        fresh, count = replay(uncached, request, taken)
        assert count == len(taken) and (small.row(grammar) == uncached.row(fresh)).all()
        for name in ("is_finished", "is_thinking", "budget_forced", "error"):
            assert getattr(grammar, name) == getattr(fresh, name)
