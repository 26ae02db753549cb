"""Time the masks of a decode step, and of a new schema, beside vLLM, llguidance and GLRMask."""

import json
import random
import sys
import time
from pathlib import Path

import numpy as np
from common import check_target, make_parser, print_table, read_records, tokenizer_source
from peers import LLGuidance, Ours, installed
from serving import freeze_heap, serve, workload

from structured_output import load_tokenizer

FIRST_MASKS = 100
GENEROUS = 1024


def one_document_each(records, tokenizer, source):
    """A valid document of every schema that both we and llguidance take, shuffled."""
    ours, theirs, requests = Ours(source), LLGuidance(source), []
    for record in records:
        for test in [test for test in record["tests"] if test["valid"]][:1]:
            text = json.dumps(test["data"], ensure_ascii=False)
            schema, ids = record["schema"], tokenizer.encode(text, add_special_tokens=False)
            try:
                if (
                    len(ids)
                    == theirs.admit(schema).validate_tokens(ids)
                    == ours.admit(schema).validate(ids)
                ):
                    requests.append((schema, [*ids, tokenizer.eos_token_id]))
            except ValueError:
                continue
    ours.manager.close()
    random.Random(0).shuffle(requests)
    return requests


def first_masks(engine, schemas):
    """Milliseconds from a schema to its first mask, at the median and the 90th percentile."""
    times = []
    for schema in schemas:
        start = time.perf_counter()
        try:
            engine.fill([engine.admit(schema)])
        except Exception:
            continue  # Only a peer refuses any of these.
        times.append(time.perf_counter() - start)
    return np.quantile(times, [0.5, 0.9]) * 1e3


def cost_of_a_budget(source, requests):
    """The step with a generous budget over that without. They take turns, and the best counts."""
    rows = {None: [], GENEROUS: []}
    for budget in [*rows] * 3:
        engine = Ours(source, budget)
        freeze_heap()
        with engine.manager:
            timing = serve(engine, requests)
        assert not timing.rejected
        rows[budget].append(timing.row)
    return min(rows[GENEROUS]) / min(rows[None])


def plot(steps, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 2.2), layout="constrained")
    for axes, (label, field) in zip(
        figure.subplots(1, 2, sharey=True),
        {"µs a row": "row", "step p99, ms": "step_p99"}.items(),
        strict=True,
    ):
        colours = ["#1f6feb" if name == "ours" else "#9aa4af" for name in steps]
        bars = axes.barh(list(steps), [getattr(t, field) for t in steps.values()], color=colours)
        axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.set_xlabel(f"{label} (less is better)")
        axes.margins(x=0.15)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--plot", type=Path, help="draw the step's figures into this file")
    arguments = parser.parse_args()
    source = tokenizer_source(arguments)
    tokenizer = load_tokenizer(source)
    serving = workload(read_records(arguments.data, "serving.jsonl.gz"), tokenizer)
    new = one_document_each(
        read_records(arguments.data, "schemas.jsonl.gz")[::3], tokenizer, source
    )
    steps, firsts, once = {}, {}, {}
    for name, make in installed("ours", "GLRMask", "llguidance", "vLLM"):
        engine = make(source)
        freeze_heap()
        steps[name] = serve(engine, serving)
        print(f"{name} rejected {steps[name].rejected} of the documents", flush=True)
        if name == "ours":
            assert not steps[name].rejected
            stats = engine.manager.stats()
            print(f"hit rate {stats.hit_rate:.1%}, in {stats.cache_bytes / 1e6:.0f} MB")
        firsts[name] = first_masks(engine, [schema for schema, _ in new[:FIRST_MASKS]])
        if name in ("ours", "llguidance"):
            once[name] = serve(engine, new[FIRST_MASKS:]).row
    print_table(
        [
            "",
            "µs a row",
            "step p99, ms",
            "admission, µs",
            "first mask p50 / p90, ms",
            "µs a row, each schema once",
        ],
        [
            [
                n,
                f"{t.row:.1f}",
                f"{t.step_p99:.1f}",
                f"{t.admission:.0f}",
                "{:.1f} / {:.1f}".format(*firsts[n]),
                f"{once[n]:.0f}" if n in once else "",
            ]
            for n, t in steps.items()
        ],
    )
    if arguments.plot:
        plot(steps, arguments.plot)
    ours = steps["ours"]
    targets = [
        ("each schema once: llguidance's time / ours", once["llguidance"] / once["ours"], 0.8)
    ]
    slowdown = cost_of_a_budget(source, serving)
    targets.append((f"step: time with no budget / with one of {GENEROUS:,}", 1 / slowdown, 0.84))
    if "GLRMask" in steps:
        targets.append(("step: GLRMask's time / ours", steps["GLRMask"].row / ours.row, 1))
    if vllm := steps.get("vLLM"):
        p50, p90 = firsts["vLLM"] / firsts["ours"]
        targets += [
            ("step: vLLM's time / ours", vllm.row / ours.row, 6),
            ("step p99: vLLM's / ours", vllm.step_p99 / ours.step_p99, 1),
            ("admission: vLLM's / ours", vllm.admission / ours.admission, 10),
            ("first mask p50: vLLM's / ours", p50, 1),
            ("first mask p90: vLLM's / ours", p90, 4),
        ]
    met = [
        check_target(f"{what} at least {n}", f"{ratio:.2f}", ratio >= n)
        for what, ratio, n in targets
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
