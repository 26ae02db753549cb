"""Choosing a runtime, and what is particular to each."""

import sys

import pytest
import torch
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
        (lambda data: data[:-5000], "not within the file bounds"),
        (lambda data: data.replace(b"llama", b"alpac", 1), "unknown model architecture: 'alpac'"),
    ],
)
def test_a_damaged_gguf_file_gives_its_cause(llama_cpp, tiny_gguf, tmp_path, damage, message):
    (tmp_path / "bad.gguf").write_bytes(damage(tiny_gguf.read_bytes()))
    with pytest.raises(StructuredOutputError, match=message):
        Engine(tmp_path / "bad.gguf")
