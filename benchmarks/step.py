"""Time a decode step on known schemas, beside vLLM's manager, llguidance and GLRMask.

Each run has a process of its own. The sides take turns, and each side's median run counts.
"""

import sys
from pathlib import Path

from common import (
    check_target,
    in_fresh_process,
    make_parser,
    print_table,
    read_records,
    tokenizer_source,
)
from peers import PEERS, installed
from serving import freeze_heap, median_run, serve, workload

from structured_output import load_tokenizer

GENEROUS = 1024
BUDGETED = f"ours, with a budget of {GENEROUS:,}"
#: For each of the others, the least that its time over ours should be.
TARGETS = {"vLLM": 20, "GLRMask": 4, "baseline": 2}


def measure(name, source, requests, options):
    engine = PEERS[name][1](source, **options)
    freeze_heap()
    timing = serve(engine, requests)
    assert name != "ours" or not timing.rejected
    return timing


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
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--vllm", metavar="PYTHON", help="an interpreter that has vLLM")
    parser.add_argument("--baseline", metavar="PYTHON", help="one that has an earlier release")
    arguments = parser.parse_args()
    source = tokenizer_source(arguments)
    requests = workload(read_records(arguments.data, "serving.jsonl.gz"), load_tokenizer(source))
    sides = {"ours": ("ours", {}, None), BUDGETED: ("ours", {"max_tokens": GENEROUS}, None)}
    if arguments.baseline:
        sides["baseline"] = "ours", {}, arguments.baseline
    names = ["GLRMask", "llguidance", *["vLLM"] * (not arguments.vllm)]
    sides |= {name: (name, {}, None) for name, _ in installed(*names)}
    if arguments.vllm:
        sides["vLLM"] = "vLLM", {}, arguments.vllm
    runs = {label: [] for label in sides}
    for _ in range(arguments.runs):
        for label, (name, options, python) in sides.items():
            timing = in_fresh_process(measure, name, source, requests, options, python=python)
            runs[label].append(timing)
    steps = {label: median_run(timings) for label, timings in runs.items()}
    print_table(
        ["", "µs a row", "step p99, ms", "admission, µs", "valid documents rejected"],
        [
            [name, f"{t.row:.2f}", f"{t.step_p99:.1f}", f"{t.admission:.0f}", t.rejected]
            for name, t in steps.items()
        ],
    )
    if arguments.plot:
        plot({n: t for n, t in steps.items() if n not in (BUDGETED, "baseline")}, arguments.plot)
    ours = steps["ours"].row
    targets = [
        (f"{n}'s time / ours", steps[n].row / ours, t) for n, t in TARGETS.items() if n in steps
    ]
    targets.append(("time with no budget / with one", ours / steps[BUDGETED].row, 0.84))
    met = [
        check_target(f"{what} at least {n}", f"{ratio:.2f}", ratio >= n)
        for what, ratio, n in targets
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
