"""Ask llama.cpp's `llama-tokenize` what it makes of a GGUF file."""

import json
import re
import shutil
import subprocess

import pytest

needs_llama_cpp = pytest.mark.skipif(
    not shutil.which("llama-tokenize"), reason="llama.cpp's llama-tokenize is not on PATH"
)


class UnknownPreTokenizer(Exception):
    """This build of llama.cpp is older than the name in the file."""


def _run(path, text):
    command = ["llama-tokenize", "-m", path, "--stdin", "--ids", "--no-escape"]
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    log = done.stderr.decode(errors="replace")
    if "unknown pre-tokenizer type" in log:
        raise UnknownPreTokenizer
    assert done.returncode == 0, log[-2000:]
    return json.loads(done.stdout), log


def llama_cpp_ids(path, text):
    return _run(path, text)[0]


def llama_cpp_stop_ids(path):
    return set(map(int, re.findall(r"EOG token +=\s(\d+)", _run(path, "a")[1])))
