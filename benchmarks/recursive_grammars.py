"""Time recursive grammars beside llguidance, with many requests that write distinct sentences.

Each run has a process of its own, so every cache starts empty. Each side's median run counts.
"""

import random
import sys
import time
from itertools import islice

import numpy as np
from common import ROOT, check_target, in_fresh_process, make_parser, print_table, tokenizer_source
from peers import PEERS, LLGuidance
from sentences import sentences
from serving import freeze_heap

FEWEST_TOKENS, MOST_TOKENS = 30, 400
GBNF_TARGET, LARK_TARGET, LARK_FIRST_MASK_TARGET = 10, 6, 0.5


def requests_for(path, peer, count):
    """Distinct sentences that llguidance takes, as tokens."""
    start, tokenizer, seen = peer.admit_grammar(path.read_text()), peer.tokenizer, set()
    for text in islice(sentences(path, random.Random(0)), 100 * count):
        ids = tokenizer.encode(text, add_special_tokens=False)
        if text in seen or not FEWEST_TOKENS <= len(ids) <= MOST_TOKENS:
            continue
        seen.add(text)
        if start.deep_copy().validate_tokens(ids) == len(ids):
            yield [*ids, tokenizer.eos_token_id]


def serve(name, source, grammar, requests):
    """Milliseconds of CPU time to the first mask, a request and a mask; and the longest step."""
    engine, remaining = PEERS[name][1](source), [ids[::-1] for ids in requests]
    freeze_heap()
    began = time.process_time()
    engine.fill([engine.admit_grammar(grammar)])
    first_mask = time.process_time() - began
    running = [engine.admit_grammar(grammar) for _ in requests]
    admitted, worst = time.process_time(), 0.0
    while running:
        tokens = [ids.pop() for ids in remaining]
        start = time.perf_counter()
        engine.fill(running)
        accepted = engine.accept(running, tokens)
        worst = max(worst, time.perf_counter() - start)
        assert name != "ours" or all(accepted)
        running = [request for request, ids in zip(running, remaining, strict=True) if ids]
        remaining = [ids for ids in remaining if ids]
    ended = time.process_time()
    each_mask = (ended - admitted) / sum(map(len, requests))
    return np.array([first_mask, (ended - began) / len(requests), each_mask, worst]) * 1e3


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", default="*", help="the files of grammars, such as '*.lark'")
    parser.add_argument("--requests", type=int, default=256)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peer", choices=["llguidance", "xgrammar"], default="llguidance")
    arguments = parser.parse_args()
    source, rows, met = tokenizer_source(arguments), [], []
    judge = LLGuidance(source)
    for path in sorted((ROOT / "benchmarks/grammars").glob(arguments.only), key=lambda p: p.suffix):
        requests = list(islice(requests_for(path, judge, arguments.requests), arguments.requests))
        work = source, path.read_text(), requests
        runs = [
            [in_fresh_process(serve, name, *work) for name in ("ours", arguments.peer)]
            for _ in range(arguments.runs)
        ]
        ours, theirs = np.median(runs, axis=0)
        cells = [f"{a:.3g} / {b:.3g}" for a, b in zip(ours, theirs, strict=True)]
        first, gain = theirs[:2] / ours[:2]
        rows.append([path.name, len(requests), sum(map(len, requests)), *cells, f"{gain:.1f}×"])
        if arguments.peer != "llguidance":
            continue
        if path.suffix == ".gbnf":
            checks = [(f"{GBNF_TARGET}× as fast", f"{gain:.1f}×", gain >= GBNF_TARGET)]
        else:
            checks = [
                (f"{LARK_TARGET}× as fast", f"{gain:.1f}×", gain >= LARK_TARGET),
                (
                    f"first mask {LARK_FIRST_MASK_TARGET}×",
                    f"{first:.2f}×",
                    first >= LARK_FIRST_MASK_TARGET,
                ),
            ]
        met += [check_target(f"{path.name}: {what}", *result) for what, *result in checks]
    times = ["To the first mask", "A request", "A mask", "The worst step"]
    print_table([f"Ours / {arguments.peer}, ms", "Requests", "Tokens", *times, "Ratio"], rows)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
