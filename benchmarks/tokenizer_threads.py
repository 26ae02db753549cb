"""Compare ways to share a tokenizer between threads, on a 500-token encode."""

import copy
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from common import (
    ROOT,
    check_target,
    make_parser,
    print_table,
    race,
    resident_bytes,
    tokenizer_source,
)
from transformers import AutoTokenizer

from structured_output import load_tokenizer

CALLS = 400
THREADS = (1, 2, 8)


def cost_of_a_thread(encoder_for_thread, count=8):
    """The seconds and bytes that a thread's first call adds, while all the threads are alive."""
    spent, used, release = [], threading.Semaphore(0), threading.Event()

    def first_call():
        start = time.perf_counter()
        encode = encoder_for_thread()
        encode("Hello", truncation=True, max_length=8)
        spent.append(time.perf_counter() - start)
        used.release()
        release.wait()

    before, threads = resident_bytes(), [threading.Thread(target=first_call) for _ in range(count)]
    for thread in threads:
        thread.start()
        used.acquire()
    grown = resident_bytes() - before
    release.set()
    return max(spent), grown / count


def main():
    raw = AutoTokenizer.from_pretrained(tokenizer_source(make_parser(__doc__).parse_args()))
    ours, lock, copies = load_tokenizer(raw), threading.Lock(), []
    prose = (ROOT / "docs/engine.md").read_text()
    text = raw.decode(raw.encode(prose, add_special_tokens=False)[:500])
    assert ours.encode(text) == raw.encode(text)

    def locked(*arguments, **options):
        with lock:
            return raw.encode(*arguments, **options)

    def new_copy():
        copies.append(copy.deepcopy(raw))
        return copies[-1].encode

    costs = {
        "ours": cost_of_a_thread(lambda: ours.encode),
        "deep copies": cost_of_a_thread(new_copy),
    }
    encoders = {
        "raw (unsafe)": [raw.encode] * 8,
        "lock": [locked] * 8,
        "deep copies": [twin.encode for twin in copies],
        "ours": [ours.encode] * 8,
    }

    def run(name, threads, options):
        def work(encode):
            for _ in range(CALLS // threads):
                encode(text, **options)

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, encoders[name][:threads]))

    calls = {"plain": {}, "truncating": {"truncation": True, "max_length": 4096}}
    runs = {
        (call, name, threads): partial(run, name, threads, options)
        for call, options in calls.items()
        for threads in THREADS
        for name in encoders
    }
    times = {key: seconds / CALLS * 1e6 for key, seconds in race(runs, 9).items()}
    print_table(
        ["µs an encode", "call", *(f"{n} thread{'s' * (n > 1)}" for n in THREADS)],
        [[n, c, *(f"{times[c, n, t]:.0f}" for t in THREADS)] for c in calls for n in encoders],
    )
    print_table(
        ["A new thread adds", "ms, at most", "MB"],
        [[name, f"{s * 1e3:.1f}", f"{size / 1e6:.2f}"] for name, (s, size) in costs.items()],
    )
    ratio = max(times["plain", "ours", t] / times["plain", "raw (unsafe)", t] for t in THREADS)
    gain = times["plain", "ours", 1] / times["plain", "ours", 2]
    seconds, size = costs["ours"]
    met = [
        check_target("within 2% of raw", f"{ratio:.2f}× its time at worst", ratio <= 1.02),
        check_target("gains from a second core", f"{gain:.2f}×", gain > 1.1),
        check_target("under 10 ms a thread", f"{seconds * 1e3:.1f} ms", seconds < 0.01),
        check_target("under 1 MB a thread", f"{size / 1e6:.2f} MB", size < 1e6),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
