"""Choosing a runtime, and what is particular to each."""

import sys
import textwrap

import numpy as np
import pytest
import torch
from gguf_files import write_sliding_model
from support import run_python

from structured_output import Engine, StructuredOutputError
from structured_output.loop.model import Feed
from structured_output.runtimes.limits import Limits
from structured_output.runtimes.transformers import load_model
from structured_output.runtimes.transformers.packed import PackedModel


@pytest.fixture
def llama_cpp():
    return pytest.importorskip("llama_cpp", reason="scripts/setup-llama-cpp installs llama.cpp")


def test_packed_sequences_get_the_logits_of_each_alone(model):
    packed = load_model(model, None, None, Limits(4, None, None))
    assert isinstance(packed, PackedModel) and model.config._attn_implementation == "sdpa"
    long = list(range(100, 400))
    packed.forward([Feed([0], [5, 60, 700], 0), Feed([1], long, 0)])
    packed.fork(0, 2, 2)
    packed.fork(0, 3, 2)
    packed.truncate(0, 1)
    found = packed.forward(
        [Feed([0], [11], 1), Feed([1], [12, 13], 2), Feed([2, 3], [14], 0), Feed([3], [15], 1)]
    )
    rows = [[5, 11], [*long, 12], [*long, 12, 13], [5, 60, 14, 15]]
    with torch.inference_mode():
        alone = torch.stack([model(torch.tensor([row])).logits[0, -1] for row in rows])
    torch.testing.assert_close(torch.tensor(found), alone, atol=1e-3, rtol=1e-3)


def test_dtype_sets_the_type_of_the_weights(tiny_gguf):
    with Engine(tiny_gguf, dtype="bfloat16") as engine:
        assert len(engine.generate("Hi", max_tokens=2).token_ids) == 2
        model = engine._calls._runtime._model
    assert isinstance(model, PackedModel) and model._module.dtype == torch.bfloat16


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runtime": "onnx"}, "choose from transformers, llama.cpp"),
        ({"runtime": "llama.cpp", "dtype": "float16"}, "leave dtype out"),
        ({"dtype": "int3"}, "choose from float32"),
        ({"threads": 0}, "threads"),
    ],
)
def test_a_bad_setting_is_named(tiny_gguf, options, message):
    with pytest.raises(StructuredOutputError, match=message):
        Engine(tiny_gguf, **options)


def test_without_llama_cpp_a_gguf_file_runs_on_transformers(tiny_gguf, monkeypatch):
    monkeypatch.setitem(sys.modules, "llama_cpp", None)
    with pytest.raises(StructuredOutputError, match="pip install 'llama-cpp-python"):
        Engine(tiny_gguf, runtime="llama.cpp")
    with Engine(tiny_gguf) as engine:
        assert isinstance(engine._calls._runtime._model, PackedModel)


def test_a_gguf_file_runs_on_llama_cpp_without_torch(llama_cpp, model_gguf):
    code = """
        import sys
        from structured_output import Constraint, generate

        cities = Constraint.choice(["Oslo", "Rome"])
        print(generate("What is the capital of Italy?", cities, model=sys.argv[1]).text)
        assert "torch" not in sys.modules
    """
    done = run_python(code, model_gguf)
    assert (done.stdout, done.stderr) == ("Rome\n", "")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-5000], "truncated|not within the file bounds"),
        (lambda data: data.replace(b"llama", b"alpac", 1), "unknown model architecture: 'alpac'"),
    ],
)
def test_a_damaged_gguf_file_gives_its_cause(llama_cpp, tiny_gguf, tmp_path, damage, message):
    (tmp_path / "bad.gguf").write_bytes(damage(tiny_gguf.read_bytes()))
    with pytest.raises(StructuredOutputError, match=message):
        Engine(tmp_path / "bad.gguf")


def test_a_sliding_window_never_forks_tokens_that_it_has_dropped(
    llama_cpp, sentencepiece, tmp_path
):
    path = write_sliding_model(tmp_path / "m.gguf", sentencepiece, window=128)
    random, prompts = np.random.default_rng(0), []
    for _ in range(12):
        start, rest, other = (random.integers(9, 250, n).tolist() for n in (100, 400, 300))
        prompts += [start + rest, other, start + other[:5]]
    reused, fresh = [], []
    for results in (reused, fresh):
        with Engine(path, threads=1, reuse_prefixes=results is reused) as engine:
            results += [engine.generate(each, max_tokens=1, logprobs=True) for each in prompts]
    assert any(result.usage.cached_tokens >= 100 for result in reused)
    firsts = [[result.logprobs[0] for result in results] for results in (reused, fresh)]
    assert firsts[0] == pytest.approx(firsts[1], abs=0.05)


@pytest.mark.parametrize(
    "code",
    [
        "Engine(sys.argv[1], cache_tokens=8).generate([5], max_tokens=2)",
        """
        engine = Engine(sys.argv[1], threads=1)
        signal.signal(signal.SIGALRM, lambda *_: engine.close())
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        assert engine.generate_many([[5] * 4000])[0].finish_reason == "abort"
        """,
        """
        async def main():
            await engine.generate([5], max_tokens=1)
            await asyncio.wait([asyncio.create_task(engine.generate([5] * 4000))], timeout=0.1)
        engine = AsyncEngine(sys.argv[1], threads=1)
        asyncio.run(main())
        """,
    ],
    ids=["a tiny cache", "closed by a signal", "left running at exit"],
)
def test_llama_cpp_does_not_crash_the_process(llama_cpp, model_gguf, code):
    imports = "import asyncio, signal, sys\nfrom structured_output import AsyncEngine, Engine\n"
    done = run_python(imports + textwrap.dedent(code), model_gguf)
    assert (done.returncode, done.stderr) == (0, "")
