"""Compiles share their parts, keep within their bounds, and hold up nothing quicker."""

import os
import threading

import pytest
from support import MODEL, PERSON, Driver, run_python

from structured_output import Constraint, ManagerConfig, StructuredOutputManager
from structured_output._util.sized_cache import SizedCache
from structured_output.compile import builder, compiler
from structured_output.language.limits import checkpoint


@pytest.fixture
def lowered(monkeypatch):
    """Records each schema that is lowered. One with the title `slow` works until `release`."""
    real = builder.lower

    class Log(list):
        release = threading.Event()

    def lower(schema, **options):
        log.append(schema)
        while schema.get("title") == "slow" and not log.release.is_set():
            checkpoint()
        return real(schema, **options)

    log = Log()
    monkeypatch.setattr(builder, "lower", lower)
    yield log
    log.release.set()


def test_cached_and_small_constraints_do_not_queue_behind_slow_ones(sentencepiece, lowered):
    known, small = Constraint.json_schema(PERSON), Constraint.json_schema({"type": "integer"})
    with StructuredOutputManager(ManagerConfig(sentencepiece, max_workers=1)) as manager:
        manager.warm_up([known])
        slow = [
            manager.grammar_init(Constraint.json_schema({"title": "slow", "const": number}))
            for number in range(3)
        ]
        assert manager.grammar_init(known, max_tokens=30).done()
        assert manager.grammar_init(small).result(15)
        assert not any(future.done() for future in slow)
        lowered.release.set()
        assert all(future.result(60) for future in slow)
        assert manager.stats().compiles == 5


def test_a_tool_is_compiled_once_whatever_lists_it_is_in(sentencepiece, lowered):
    tools = [{"name": f"f{n}", "parameters": {"properties": {f"x{n}": {}}}} for n in range(4)]
    with StructuredOutputManager(ManagerConfig(sentencepiece)) as manager:
        manager.warm_up([Constraint.tools(tools[:3])])
        manager.warm_up([Constraint.tools(tools[:0:-1], format="llama3_json")])
    assert len(lowered) == 4


def test_compiled_constraints_are_bounded_in_bytes(sentencepiece, lowered, monkeypatch):
    monkeypatch.setattr(compiler, "MAX_CACHED_BYTES", 1 << 20)
    large = [
        Constraint.json_schema({"enum": [f"word {n} of list {m}" for n in range(3000)]})
        for m in range(4)
    ]
    with StructuredOutputManager(ManagerConfig(sentencepiece)) as manager:
        for constraint in [*large, large[-1], large[0]]:
            assert Driver(manager).grammar(constraint)
    assert len(lowered) == 5


def test_a_cached_value_that_grows_is_measured_again():
    cache, first = SizedCache(10, 100, len), [0] * 40
    cache.put("first", first)
    cache.put("second", [0] * 40)
    first += [0] * 40
    assert cache.get("first") is first
    assert cache.get("second") is None and cache.size == 80


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_during_compiles_and_masks_goes_on():
    run_python(f"""
        import os, signal, threading
        from structured_output import *
        manager = StructuredOutputManager(ManagerConfig({MODEL!r}, mask_cache_bytes=1 << 20))
        manager.warm_up()
        def decode(text):
            grammar = manager.grammar_init(Constraint.regex(text + ".*[a-f]{{9}}")).result(30)
            assert grammar.accept(manager.tokenizer.encode(text))
            assert manager.grammar_bitmask([grammar]).any()
        def keep_busy():
            for number in range(10**6):
                decode(str(number))
        threading.Thread(target=keep_busy, daemon=True).start()
        for turn in range(5):
            slow = Constraint.json_schema({{"enum": [*range(turn, 15_000)]}})
            pending = manager.grammar_init(slow)
            if not os.fork():
                signal.alarm(60)
                assert pending.exception(0) is None or "forked" in str(pending.exception(0))
                decode("child")
                assert manager.grammar_init(slow).result(30)
                os._exit(0)
            assert os.wait()[1] == 0 and pending.result(60)
        os._exit(0)
    """)


def test_a_refusal_is_remembered_for_a_while(sentencepiece, lowered, monkeypatch):
    with StructuredOutputManager(ManagerConfig(sentencepiece, synchronous=True)) as manager:
        for seconds, pattern, compiles in ((60, r"(a)\1", 1), (0, r"(b)\1", 4)):
            monkeypatch.setattr(compiler, "_REFUSAL_SECONDS", seconds)
            for _ in range(3):
                future = manager.grammar_init(Constraint.json_schema({"pattern": pattern}))
                assert "#/pattern: a back-reference" in str(future.exception())
            assert len(lowered) == manager.stats().compiles == compiles
