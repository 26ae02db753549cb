"""Whether a row of the command's batch costs as little in a long job as in a short one."""

import sys

from common import check_target, make_parser, print_table, read_records
from runners import our_command
from workloads import choices

SIZES = (1, 200, 2000)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = parser.parse_args()
    tasks = read_records(arguments.data, "extraction.jsonl.gz")
    # Each row starts with its number, so that none repeats another. 11 steps through every intent.
    rows = [
        t | {"text": f"{n:04} {t['text']}"}
        for n in range(max(SIZES))
        for t in [tasks[n * 11 % len(tasks)]]
    ]
    (requests,) = choices(rows)
    start, short, long = (our_command(arguments.model, [requests[:size]], 16) for size in SIZES)
    each = [
        (c.seconds - start.seconds) / (n - 1) for c, n in zip((short, long), SIZES[1:], strict=True)
    ]
    print_table(
        ["Rows", "ms a row", "Peak MB"],
        [
            (n, f"{s * 1000:.0f}", c.peak_bytes >> 20)
            for n, s, c in zip(SIZES[1:], each, (short, long), strict=True)
        ],
    )
    ratios = {"time a row": each[1] / each[0], "memory": long.peak_bytes / short.peak_bytes}
    met = [check_target(f"flat {name}", f"{r:.2f}×", r <= 1.1) for name, r in ratios.items()]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
