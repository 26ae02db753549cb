"""Time loading the Llama 3 tokenizer from a GGUF file, with transformers already imported."""

import argparse
import gc
import sys
from pathlib import Path

from common import check_target, llama3_gguf, print_table, race
from transformers import AutoTokenizer, TokenizersBackend

from structured_output import load_tokenizer

TARGETS = {"TokenizersBackend": 1.5, "AutoTokenizer": 20}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file", type=Path, help="a GGUF file to use in place of Llama 3's")
    path, loaded = parser.parse_args().file or llama3_gguf(), []

    def theirs(kind):
        return lambda: loaded.append(kind.from_pretrained(path.parent, gguf_file=path.name))

    def free():
        loaded.clear()
        gc.collect()

    quick = {
        "ours": lambda: loaded.append(load_tokenizer(path)),
        "TokenizersBackend": theirs(TokenizersBackend),
    }
    times = race(quick, 7, free) | race({"AutoTokenizer": theirs(AutoTokenizer)}, 1, free)
    print_table(["Loader", "seconds"], [[name, f"{value:.2f}"] for name, value in times.items()])
    ratios = {name: times[name] / times["ours"] for name in TARGETS}
    met = [
        check_target(f"{n}× {k}", f"{ratios[k]:.1f}×", ratios[k] >= n) for k, n in TARGETS.items()
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
