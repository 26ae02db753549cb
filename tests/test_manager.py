import gc
import os
import pickle
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import MODEL, PERSON, Driver, run_python

from structured_output import (
    Constraint,
    ConstraintError,
    ManagerConfig,
    StructuredOutputError,
    StructuredOutputManager,
    TokenizerError,
)
from structured_output._util.cpus import usable_cpus
from structured_output.compile import builder
from structured_output.language.limits import checkpoint

YES = Constraint.choice(["yes"])
SLOW = Constraint.choice(["slow"])


@pytest.fixture
def compiles(monkeypatch):
    """Records each compile. That of `SLOW` goes on until `release` is set."""
    real = builder.translate

    class Log(list):
        release = threading.Event()

    def translate(constraint, *rest):
        log.append(constraint)
        while constraint == SLOW and not log.release.wait(0.005):
            checkpoint()
        return real(constraint, *rest)

    log = Log()
    monkeypatch.setattr(builder, "translate", translate)
    return log


def test_importing_and_constructing_cost_nothing():
    run_python("""
        import sys, threading
        from structured_output import *
        with StructuredOutputManager(ManagerConfig("no/such-model", vocab_size=64)) as manager:
            Constraint.json_schema({"type": "string"})
            assert manager.grammar_bitmask([None]).tolist() == [[-1, -1]]
            assert threading.active_count() == 1
        heavy = {"torch", "transformers", "tokenizers", "xgrammar", "llguidance", "triton", "lark"}
        assert not heavy & set(sys.modules), heavy & set(sys.modules)
    """)


def test_racing_threads_load_the_tokenizer_once_and_share_one_compile(tokenizer, compiles):
    loads, barrier = [], threading.Barrier(32)

    def load():
        loads.append(1)
        time.sleep(0.05)
        return tokenizer

    def request(_):
        barrier.wait()
        return manager.grammar_init(YES).result(60)

    with StructuredOutputManager(ManagerConfig(load)) as manager, ThreadPoolExecutor(32) as pool:
        assert not loads
        grammars = list(pool.map(request, range(32)))
    assert (len(loads), compiles, len(set(grammars))) == (1, [YES], 32)


def test_skip_tokenizer_init_allows_only_unconstrained_work():
    config = ManagerConfig("no/such-model", vocab_size=100, skip_tokenizer_init=True)
    with StructuredOutputManager(config) as manager:
        assert manager.grammar_bitmask([None, None]).shape == (2, 4)
        with pytest.raises(TokenizerError, match="skip_tokenizer_init"):
            manager.grammar_init(YES)


@pytest.mark.parametrize("stage", ["tokenizer", "backend"])
def test_failed_initialisations_leave_no_thread_and_are_retried(sentencepiece, monkeypatch, stage):
    failures = iter(range(20))

    def failing(name, real):
        def call(*arguments):
            if name == stage and next(failures, None) is not None:
                raise TokenizerError("not yet")
            return real(*arguments)

        return call

    monkeypatch.setattr(builder, "create_backend", failing("backend", builder.create_backend))
    before = set(threading.enumerate())
    manager = StructuredOutputManager(
        ManagerConfig(failing("tokenizer", lambda: sentencepiece), "llguidance")
    )
    for _ in range(20):
        with pytest.raises(TokenizerError, match="not yet"):
            manager.grammar_init(YES)
        assert set(threading.enumerate()) <= before
    grammars = [manager.grammar_init(YES).result(60) for _ in range(200)]
    manager.grammar_bitmask(grammars)
    manager.close()
    manager.close()
    assert set(threading.enumerate()) <= before
    with pytest.raises(StructuredOutputError, match="closed"):
        manager.grammar_init(YES)


@pytest.mark.parametrize(
    ("source", "message"),
    [("/no/such/folder", "cannot load"), (42, "not int"), (lambda: 1 / 0, "division by zero")],
)
def test_a_bad_tokenizer_is_a_tokenizer_error(source, message):
    with pytest.raises(TokenizerError, match=message):
        StructuredOutputManager(ManagerConfig(source)).grammar_init(YES)


def test_wordpiece_is_refused_by_name():
    manager = StructuredOutputManager(ManagerConfig("google-bert/bert-base-uncased"))
    with pytest.raises(TokenizerError, match="WordPiece"):
        manager.grammar_init(YES)


def test_a_vocab_size_that_cuts_the_vocabulary_is_refused(sentencepiece):
    with pytest.raises(TokenizerError, match="vocab_size=500"):
        StructuredOutputManager(ManagerConfig(sentencepiece, vocab_size=500)).warm_up()


@pytest.mark.parametrize(
    "settings",
    [{"backend": "outlines"}, {"vocab_size": 0}, {"stop_token_ids": []}, {"max_workers": 1.5}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(StructuredOutputError, match=next(iter(settings))):
        ManagerConfig("any", **settings)


def test_the_cache_keeps_the_latest_constraints(sentencepiece, compiles):
    a, b, c = (Constraint.choice([name]) for name in "abc")
    with StructuredOutputManager(ManagerConfig(sentencepiece, max_cached_constraints=2)) as manager:
        for constraint in (a, b, a, c, a, b):
            manager.warm_up([constraint])
    assert compiles == [a, b, c, b]


def test_synchronous_mode_gives_done_futures_and_starts_no_thread(sentencepiece):
    before = set(threading.enumerate())
    with StructuredOutputManager(ManagerConfig(sentencepiece, synchronous=True)) as manager:
        good, bad = manager.grammar_init(YES), manager.grammar_init(Constraint.regex("("))
        assert good.done() and isinstance(bad.exception(0), ConstraintError)
        manager.grammar_bitmask([good.result().fork() for _ in range(200)])
        assert set(threading.enumerate()) <= before


def test_a_slow_compile_holds_up_no_other_and_survives_a_cancel(sentencepiece, compiles):
    with StructuredOutputManager(ManagerConfig(sentencepiece)) as manager:
        cancelled, kept = manager.grammar_init(SLOW), manager.grammar_init(SLOW)
        assert manager.grammar_init(YES).result(60)
        assert cancelled.cancel() and not kept.done()
        compiles.release.set()
        assert not kept.result(60).is_finished


def test_close_fails_the_compiles_under_way(sentencepiece, compiles):
    with StructuredOutputManager(ManagerConfig(sentencepiece, max_workers=1)) as manager:
        futures = [manager.grammar_init(SLOW), manager.grammar_init(YES)]
    assert all("closed" in str(future.exception(0)) for future in futures)


def test_a_compile_past_its_time_limit_is_refused(sentencepiece, compiles):
    with StructuredOutputManager(ManagerConfig(sentencepiece, compile_timeout=0.05)) as manager:
        assert "compile_timeout" in str(manager.grammar_init(SLOW).exception(60))


def test_each_thread_fills_a_buffer_of_its_own(tokenizer, backend):
    def fill(letter):
        grammars = [on.grammar(Constraint.regex(f"{letter}[a-z]{{{n % 5}}}")) for n in range(70)]
        expected = [on.row(grammar) for grammar in grammars]
        for _ in range(10):
            bitmask = manager.grammar_bitmask(grammars)
            barrier.wait(60)
            assert (bitmask == expected).all()

    barrier = threading.Barrier(4)
    with StructuredOutputManager(ManagerConfig(tokenizer, backend, max_workers=3)) as manager:
        on = Driver(manager)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fill, "abcd"))


def test_the_manager_keeps_no_grammar(auto):
    grammar = auto.grammar(YES)
    auto.row(grammar)
    reference = weakref.ref(grammar)
    del grammar
    gc.collect()
    assert reference() is None


def test_an_unresolved_future_in_a_batch_is_named(auto):
    with pytest.raises(StructuredOutputError, match=r"grammars\[1\]"):
        auto.manager.grammar_bitmask([None, auto.manager.grammar_init(YES)])


def test_constraints_are_values():
    schema = dict(PERSON)
    constraint = Constraint.json_schema(schema)
    schema["type"] = "array"
    assert {constraint, pickle.loads(pickle.dumps(constraint))} == {Constraint.json_schema(PERSON)}
    with pytest.raises(AttributeError):
        constraint._source = ""


@pytest.mark.parametrize(
    ("make", "argument", "message"),
    [
        (Constraint.json_schema, '{\n"type": }', "line 2, column 9"),
        (Constraint.json_schema, [1], "not list"),
        (Constraint.json_schema, {"const": float("nan")}, "not JSON"),
        (Constraint.choice, "abc", "list of strings"),
        (Constraint.choice, [], "empty"),
        (Constraint.choice, ["a", 1], "choice 1"),
        (Constraint.regex, None, "not NoneType"),
    ],
)
def test_input_of_the_wrong_shape_is_refused_at_once(make, argument, message):
    with pytest.raises(ConstraintError, match=message):
        make(argument)


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "max 100000", "a/cpu.max": "50000 100000"},
        {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"},
    ],
)
def test_a_containers_quota_limits_the_pool(tmp_path, files):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": "0::/a/b\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cpus(tmp_path) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_go_on_using_a_warm_manager():
    run_python(f"""
        import os, signal
        from structured_output import *
        manager = StructuredOutputManager(ManagerConfig({MODEL!r}, mask_cache_bytes=0))
        def work(regex):
            grammars = [manager.grammar_init(Constraint.regex(regex)).result(30) for _ in range(50)]
            assert manager.grammar_bitmask(grammars).any()
        work("a+")
        if not os.fork():
            signal.alarm(60)
            work("b+")
            os._exit(0)
        assert os.wait()[1] == 0
    """)


def test_a_futures_callback_may_close_the_manager(sentencepiece, compiles):
    manager, closed = StructuredOutputManager(ManagerConfig(sentencepiece)), threading.Event()
    manager.grammar_init(SLOW).add_done_callback(lambda _: (manager.close(), closed.set()))
    compiles.release.set()
    assert closed.wait(60)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs Linux's /proc")
def test_close_also_ends_the_threads_of_a_parallel_fill(sentencepiece):
    with StructuredOutputManager(
        ManagerConfig(sentencepiece, "llguidance", max_workers=2, mask_cache_bytes=0)
    ) as manager:
        grammars = [
            manager.grammar_init(Constraint.regex(f"a{{1,{n + 1}}}")).result(60) for n in range(20)
        ]
        before = set(os.listdir("/proc/self/task"))
        bitmask = manager.grammar_bitmask([*grammars, grammars[0]])
        started = set(os.listdir("/proc/self/task")) - before
        assert len(started) == 2 and (bitmask[-1] == bitmask[0]).all()
    assert not started & set(os.listdir("/proc/self/task"))
