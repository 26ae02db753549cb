"""The serving workload: requests in flight, each document used once and replaced as it ends."""

import gc
import random
import re
import time
from dataclasses import dataclass

import numpy as np

# A few documents have a 60th second at an ordinary time of day, which is no valid date-time.
IMPOSSIBLE_TIME = re.compile(r"T\d\d:\d\d:60")


@dataclass
class Timing:
    """Microseconds, but for the 99th percentile of a step, which is in milliseconds."""

    row: float
    step_p99: float
    admission: float
    rejected: int


def median_run(timings):
    return sorted(timings, key=lambda timing: timing.row)[len(timings) // 2]


def workload(records, tokenizer, seed=0):
    """Each document's schema and tokens, shuffled."""
    requests = [
        (
            record["schema"],
            [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id],
        )
        for record in records
        for text in record["documents"]
        if not IMPOSSIBLE_TIME.search(text)
    ]
    random.Random(seed).shuffle(requests)
    return requests


def freeze_heap():
    """As vLLM does after start-up. What an earlier run froze is let go first."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def serve(engine, requests, batch=256):
    """A step fills the masks and accepts the tokens. The first third of the requests to end warm
    the engine up, and the run stops when there is none left to replace one that ends."""
    queue, clock = iter(requests), time.perf_counter
    steps, admissions, ended, rejected = [], [], 0, 0

    def admit():
        schema, ids = next(queue)
        start = clock()
        request = engine.admit(schema)
        admissions.append(clock() - start)
        return request, ids[::-1]

    running, remaining = map(list, zip(*(admit() for _ in range(batch)), strict=True))
    while True:
        tokens = [ids.pop() for ids in remaining]
        start = clock()
        engine.fill(running)
        accepted = engine.accept(running, tokens)
        if ended >= len(requests) // 3:
            steps.append(clock() - start)
        # A request whose valid token is rejected ends there, as it would in an engine.
        for row in [row for row, ids in enumerate(remaining) if not (ids and accepted[row])]:
            ended, rejected = ended + 1, rejected + (not accepted[row])
            if ended > len(requests) - batch:
                admission = np.median(admissions[len(requests) // 3 :])
                return Timing(
                    np.mean(steps) / batch * 1e6,
                    np.quantile(steps, 0.99) * 1e3,
                    admission * 1e6,
                    rejected,
                )
            running[row], remaining[row] = admit()
