"""Learn the format of each real chat template: how long that takes, and how many turns pass."""

import copy
import gc
import statistics
import sys
import time
from collections import Counter

from common import ROOT, check_target, make_parser, print_table, read_records, tokenizer_source
from transformers import AutoTokenizer

from structured_output import ChatFormat

sys.path.append(str(ROOT / "tests"))
from chat_turns import tokenizer_of, verdicts

MOST_MILLISECONDS, LEAST_PASSING, MOST_MISREAD = 200, 0.98, 0.005


def timed(tokenizer, row):
    """The comment makes it a template that Jinja has yet to compile."""
    tokenizer = copy.copy(tokenizer)
    tokenizer.chat_template = f"{{# {row['id']} -#}}{row['template']}"
    began = time.process_time()
    ChatFormat.of(tokenizer, **row["options"])
    return 1000 * (time.process_time() - began)


def main():
    arguments = make_parser(__doc__).parse_args()
    rows = read_records(arguments.data, "chat_templates.jsonl.gz")
    real = AutoTokenizer.from_pretrained(tokenizer_source(arguments))
    # A full collection of the imported libraries would be counted for whichever template it met.
    gc.freeze()
    times, count = sorted(timed(real, row) for row in rows), Counter()
    for row in rows:
        own = ChatFormat.of(tokenizer := tokenizer_of(row), **row["options"])
        count.update(verdicts(row, tokenizer, own, own.reasoning))
    passing, misread = count["pass"] / count.total(), count["misread"] / count.total()
    figures = [len(rows), count.total(), count["pass"], count["misread"]]
    print_table(
        ["Templates", "Turns", "Pass", "Misread", "Median ms", "Worst ms"],
        [[*figures, f"{statistics.median(times):.0f}", f"{times[-1]:.0f}"]],
    )
    met = [
        check_target(f"{LEAST_PASSING:.0%} pass", f"{passing:.2%}", passing >= LEAST_PASSING),
        check_target(
            f"{MOST_MISREAD:.1%} misread at most", f"{misread:.2%}", misread <= MOST_MISREAD
        ),
        check_target(
            f"under {MOST_MILLISECONDS} ms", f"{times[-1]:.0f}", times[-1] < MOST_MILLISECONDS
        ),
    ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
