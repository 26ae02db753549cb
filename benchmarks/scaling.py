"""Check that a row's cost does not grow with the batch or the document, and that memory levels."""

import random
import sys

import numpy as np
from common import (
    check_target,
    make_parser,
    print_table,
    read_records,
    resident_bytes,
    tokenizer_source,
)
from peers import Ours
from serving import freeze_heap, serve, workload

from structured_output import load_tokenizer

NOISE, ROUNDS = 1.15, 5


def lists_of(records, tokenizer, length, count):
    """Arrays of about `length` tokens, each a fresh draw of one schema's documents."""
    rng, requests = random.Random(length), []
    short = [r for r in records if len(tokenizer.encode(max(r["documents"], key=len))) < 100]
    for record in rng.choices(short, k=count):
        schema = {"type": "array", "items": {**record["schema"], "$id": "item"}}
        items = []
        while sum(map(len, items)) < 3.3 * length * rng.uniform(0.7, 1.3):
            items.append(rng.choice(record["documents"]))
        requests.append({"schema": schema, "documents": [f"[{', '.join(items)}]"]})
    return workload(requests, tokenizer)


def row_cost(tokenizer, requests, batch):
    engine = Ours(tokenizer)
    freeze_heap()
    with engine.manager:
        return serve(engine, requests, batch).row


def memory_growth(records, tokenizer, count):
    """Resident megabytes after each quarter of `count` different schemas, each with a document."""
    engine, readings = Ours(tokenizer), []
    for number, (schema, ids) in zip(
        range(1, count + 1), workload(records, tokenizer) * 20, strict=False
    ):
        request = engine.admit({**schema, "$comment": str(number)})
        for token in ids[:20]:
            engine.fill([request])
            request.accept([token])
        if number % (count // 4) == 0:
            readings.append(resident_bytes() / 1e6)
    return readings


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--schemas", type=int, default=20_000, help="for the memory reading")
    arguments = parser.parse_args()
    tokenizer = load_tokenizer(tokenizer_source(arguments))
    records = read_records(arguments.data, "serving.jsonl.gz")
    # The data has too few documents for a batch of 2,560, so both sizes go through them 4 times.
    repeated = [request for seed in range(4) for request in workload(records, tokenizer, seed)]
    cases = {f"batch {size:,}": (repeated, size) for size in (256, 2560)}
    for length in (100, 1000):
        cases[f"{length:,} tokens"] = lists_of(records, tokenizer, length, 1200), 256
    rounds = np.array([[row_cost(tokenizer, *c) for c in cases.values()] for _ in range(ROUNDS)])
    costs = zip(cases, np.median(rounds, axis=0), strict=True)
    print_table(["", "µs a row"], [[name, f"{cost:.1f}"] for name, cost in costs])
    readings = memory_growth(records, tokenizer, arguments.schemas)
    print("Resident MB after each quarter of the schemas:", *(f"{size:.0f}" for size in readings))
    # A shared machine changes speed, so each run is compared with its neighbour in time.
    batch, document = np.median(rounds[:, 1::2] / rounds[:, ::2], axis=0)
    ratios = {"batch": batch, "document": document, "memory": readings[3] / readings[1]}
    met = [check_target(f"no growth with {k}", f"{r:.2f}×", r <= NOISE) for k, r in ratios.items()]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
