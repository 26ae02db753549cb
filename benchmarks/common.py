"""What the benchmarks share: options, the Llama 3 tokenizer, the public data, and timing."""

import argparse
import gzip
import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent


def make_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("STRUCTURED_OUTPUT_DATA"),
        help="the folder of public data (default: $STRUCTURED_OUTPUT_DATA)",
    )
    parser.add_argument("--tokenizer", help="a tokenizer to use in place of Llama 3's")
    return parser


def read_records(folder, name):
    if folder is None or not (folder / name).exists():
        print(f"skipped: {name} is needed; name its folder with --data")
        sys.exit(0)
    with (gzip.open if name.endswith(".gz") else open)(folder / name, "rt", encoding="utf-8") as f:
        return [json.loads(line) for line in f]


def tokenizer_source(arguments):
    return arguments.tokenizer or str(llama3_folder())


def llama3_folder():
    """Llama 3's 128,256 tokens, from the table in Meta's llama-models wheel."""
    folder = ROOT / "build/llama3"
    if (folder / "config.json").exists():
        return folder
    from transformers import LlamaConfig, PreTrainedTokenizerFast
    from transformers.convert_slow_tokenizer import TikTokenConverter

    control = [f"<|control_{number}|>" for number in range(256)]
    control[0], control[9] = "<|begin_of_text|>", "<|eot_id|>"
    with tempfile.TemporaryDirectory() as scratch:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", scratch]
        subprocess.run([*pip, "llama-models==0.3.0"], check=True)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            ranks = wheel.extract("llama_models/llama3/tokenizer.model", scratch)
        converted = TikTokenConverter(ranks, extra_special_tokens=control).converted()
    PreTrainedTokenizerFast(
        tokenizer_object=converted, bos_token=control[0], eos_token=control[9]
    ).save_pretrained(folder)
    LlamaConfig(
        architectures=["LlamaForCausalLM"], vocab_size=128256, eos_token_id=128009
    ).save_pretrained(folder)
    return folder


def llama3_gguf():
    """The same vocabulary as a GGUF file with no weights."""
    import gguf

    path = llama3_folder() / "vocab.gguf"
    if not path.exists():
        saved = json.loads(path.with_name("tokenizer.json").read_bytes())
        ordinary, control = saved["model"]["vocab"], [t["content"] for t in saved["added_tokens"]]
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("llama-bpe")
        writer.add_token_list(sorted(ordinary, key=ordinary.get) + control)
        writer.add_token_types([1] * len(ordinary) + [3] * len(control))
        writer.add_token_merges(list(map(" ".join, saved["model"]["merges"])))
        writer.add_bos_token_id(128000)
        writer.add_eos_token_id(128009)
        writer.add_name("Llama 3")
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
    return path


def in_fresh_process(function, *arguments, python=None):
    """The result of a function of these scripts, with no cache warmed by an earlier run.

    `python` may be the interpreter of another environment.
    """
    module = Path(sys.modules[function.__module__].__file__).stem
    call = f"{module}.{function.__name__}(*pickle.load(sys.stdin.buffer))"
    code = f"import pickle, sys, {module}; pickle.dump({call}, open(sys.argv[1], 'wb'))"
    with tempfile.NamedTemporaryFile() as result:
        command = [python or sys.executable, "-c", code, result.name]
        subprocess.run(command, input=pickle.dumps(arguments), cwd=ROOT / "benchmarks", check=True)
        return pickle.load(result)


def random_token(row, rng):
    """One of the tokens that a row of a bitmask allows."""
    allowed = np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little").view(bool))
    return int(allowed[rng.randrange(len(allowed))])


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def race(contenders, rounds, before=lambda: None, after=lambda: None):
    """The median seconds of each function. They take turns, so that drift affects all alike."""
    times = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            before()
            start = time.perf_counter()
            run()
            after()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def print_table(header, rows):
    print()
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def check_target(description, measured, met):
    print(f"{'met' if met else 'MISSED'}: {description} ({measured})")
    return met
