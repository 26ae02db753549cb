"""The engine in a child process, and what loading leaves behind there."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import pytest

from structured_output import (
    Constraint,
    ConstraintError,
    Engine,
    EngineProcess,
    StructuredOutputError,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and /dev/shm")

CYCLES = """
import contextlib, gc, json, multiprocessing, os, sys, threading, time
from structured_output import Constraint, Engine, load_tokenizer
from structured_output.runtimes.transformers import weights as model
from structured_output.tokenizer import loading

def held():
    gc.collect()
    time.sleep(0.1)
    maps = open("/proc/self/maps").read()
    return {
        "semaphores": maps.count("/dev/shm/sem."),
        "threads": threading.active_count(),
        "files": len(os.listdir("/proc/self/fd")) + maps.count(".gguf"),
    }

def child(connection, path, protected):
    if not protected:
        model.no_lasting_progress_bars = loading.no_lasting_progress_bars = contextlib.nullcontext
    import torch, transformers
    readings = [held()]
    for _ in range(3):
        load_tokenizer(path)
        with Engine(path, runtime="transformers") as engine:
            engine.add_request("Hi", Constraint.choice(["ok"]))
            while not engine.step():
                pass
        readings.append(held())
    connection.send(readings)
    time.sleep(600)

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    ours, theirs = context.Pipe()
    process = context.Process(target=child, args=(theirs, sys.argv[2], sys.argv[3] == "True"))
    process.start()
    theirs.close()
    print(json.dumps(ours.recv()))
    process.terminate()
    process.join()
"""


@pytest.mark.parametrize("protected", [True, False])
@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_only_the_protection_keeps_loads_from_leaking(tiny_gguf, tmp_path, method, protected):
    (tmp_path / "cycles.py").write_text(CYCLES)
    command = [sys.executable, tmp_path / "cycles.py", method, tiny_gguf, str(protected)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    before, *after = json.loads(done.stdout)
    assert ("leaked semaphore" not in done.stderr) == protected
    assert (after == [before] * 3) == protected, (before, after)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_child_serves_requests_and_its_death_is_noticed(tiny_gguf, method):
    with EngineProcess(tiny_gguf, start_method=method) as engine:
        good = engine.add_request("Hi", Constraint.choice(["ok"]))
        bad = engine.add_request("Hi", Constraint.regex("("))
        assert engine.abort(engine.add_request("Hi"))
        with pytest.raises(StructuredOutputError, match="top_p"):
            engine.add_request("Hi", top_p=3)
        results = {}
        while engine.has_unfinished_requests:
            results |= {result.request_id: result for result in engine.step()}
        assert results[good].value == "ok" and isinstance(results[bad].error, ConstraintError)

        os.kill(engine.pid, signal.SIGSTOP)
        threading.Timer(0.2, os.kill, [engine.pid, signal.SIGKILL]).start()
        for _ in range(2):
            with pytest.raises(StructuredOutputError, match="died with exit code -9"):
                engine.step()
    assert not multiprocessing.active_children()


def test_a_child_that_cannot_start_reports_why_and_ends(tmp_path):
    with pytest.raises(StructuredOutputError, match=r"absent\.gguf"):
        EngineProcess(tmp_path / "absent.gguf")
    assert not multiprocessing.active_children()


def test_free_requests_never_load_the_managers_tokenizer(tiny_gguf):
    with Engine(tiny_gguf) as engine:
        engine.add_request("Hi", max_tokens=1)
        assert engine.step()[0].token_ids
        assert engine._calls._runtime._manager._tokenizer is None
