"""The logits processor on the real llama-cpp-python, whose interpreter LLAMA_CPP_PYTHON names."""

import json
import os
import subprocess
from pathlib import Path

import jsonschema

EXAMPLES = Path(__file__).parents[3] / "examples"


def run(*arguments):
    done = subprocess.run(
        [os.environ["LLAMA_CPP_PYTHON"], *arguments], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_example_prints_a_valid_document(model_gguf):
    schema = json.loads((EXAMPLES / "person.json").read_text())
    jsonschema.validate(json.loads(run(EXAMPLES / "in_llama_cpp.py", model_gguf)), schema)


def test_sampling_reuse_streaming_chat_and_budgets_work_without_torch(model_gguf):
    run(Path(__file__).with_name("calls.py"), model_gguf)
