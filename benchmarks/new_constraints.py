"""Time traffic in which no constraint comes twice, beside llguidance.

The figures are the CPU time of the whole process for each request, and the longest step, with 256
requests in flight. Each run has a process of its own, and each side's median run counts.
"""

import json
import random
import re
import sys
import time
from itertools import islice

import numpy as np
from common import (
    check_target,
    in_fresh_process,
    make_parser,
    print_table,
    read_records,
    tokenizer_source,
)
from peers import PEERS, LLGuidance, Ours
from serving import freeze_heap

from structured_output import load_tokenizer

BATCH, TOOLS, TOOLS_EACH, REQUESTS, FIRST_MASKS = 256, 400, 12, 1500, 500
TARGETS = {"schemas": 4, "tools": 6, "larger tools": 6, "regexes": 4.7}
#: Other real schemas serve as larger tools, up to so many characters with their instance.
LARGEST = 5000
FIRST_MASK_TARGET = 1.25
#: The parts of the data whose schemas are the parameters of functions.
FUNCTION_SETS = "Glaiveai2K", "BFCL"
ADMIT = {"schemas": "admit", "tools": "admit_tools", "regexes": "admit_regex"}
ADMIT["larger tools"] = ADMIT["tools"]


def first_valid(records):
    for record in records:
        for test in [test for test in record["tests"] if test["valid"]][:1]:
            yield record["schema"], test["data"]


def schema_requests(records):
    return [(schema, json.dumps(data, ensure_ascii=False)) for schema, data in first_valid(records)]


def tool_requests(functions, rng):
    """Each request offers its own few tools, says a sentence, and calls one."""
    tools = [
        ({"name": f"tool_{number}", "parameters": schema}, text)
        for number, (schema, text) in enumerate(rng.sample(functions, TOOLS))
    ]
    for _ in range(REQUESTS):
        offered = rng.sample(tools, TOOLS_EACH)
        tool, arguments = rng.choice(offered)
        call = f'{{"name": "{tool["name"]}", "arguments": {arguments}}}'
        yield [t for t, _ in offered], f"Let me look that up.\n<tool_call>\n{call}\n</tool_call>"


def matched_patterns(schema, data):
    """The anchored patterns of an object's own properties, each with the text that it matched."""
    for name, part in schema.get("properties", {}).items() if isinstance(data, dict) else ():
        pattern = part.get("pattern") if isinstance(part, dict) else None
        if isinstance(pattern, str) and isinstance(data.get(name), str):
            inner = re.fullmatch(r"\^([^$^]+)\$", pattern)
            if inner:
                yield inner[1], data[name]


def regex_requests(records, rng):
    """Three patterns from real schemas, each after a label."""
    parts = list(dict(p for pair in first_valid(records) for p in matched_patterns(*pair)).items())
    for number in range(REQUESTS):
        labelled = list(zip([f"id {number}", "from", "to"], rng.sample(parts, 3), strict=True))
        yield (
            "; ".join(f"{label}: (?:{pattern})" for label, (pattern, _) in labelled),
            "; ".join(f"{label}: {text}" for label, (_, text) in labelled),
        )


def taken_by_both(engines, kind, requests):
    ours, theirs = engines
    for constraint, text in requests:
        ids = ours.manager.tokenizer.encode(text, add_special_tokens=False)
        try:
            matcher, grammar = (getattr(e, ADMIT[kind])(constraint) for e in (theirs, ours))
        except ValueError:
            continue
        if matcher.validate_tokens(ids) == grammar.validate(ids) == len(ids):
            yield constraint, text


def workloads(records, source):
    engines, rng = (Ours(source), LLGuidance(source)), random.Random(0)
    tokenizer = load_tokenizer(source)
    schemas = list(taken_by_both(engines, "schemas", schema_requests(records)))
    rng.shuffle(schemas)
    calling = [record for record in records if record["id"].startswith(FUNCTION_SETS)]
    pairs = taken_by_both(engines, "schemas", schema_requests(calling))
    functions = [pair for pair in pairs if pair[0].get("type") == "object"]
    objects = [pair for pair in schemas if pair[0].get("type") == "object"]
    others = [pair for pair in objects if pair not in functions and len(json.dumps(pair)) < LARGEST]
    found = {
        "schemas": schemas,
        "tools": list(taken_by_both(engines, "tools", tool_requests(functions, rng))),
        "larger tools": list(
            taken_by_both(engines, "tools", islice(tool_requests(others, rng), 500))
        ),
        "regexes": list(taken_by_both(engines, "regexes", regex_requests(records, rng))),
    }
    engines[0].manager.close()
    stop = tokenizer.eos_token_id
    return {
        kind: [(c, [*tokenizer.encode(t, add_special_tokens=False), stop]) for c, t in requests]
        for kind, requests in found.items()
    }


def serve_all(name, source, kind, requests):
    """Milliseconds: of CPU time for each request, and of the longest step."""
    engine = PEERS[name][1](source)
    admit, queue = getattr(engine, ADMIT[kind]), requests[::-1]
    running, remaining, worst = [], [], 0.0
    freeze_heap()
    began = time.process_time()
    while queue or running:
        while queue and len(running) < BATCH:
            constraint, ids = queue.pop()
            running.append(admit(constraint))
            remaining.append(ids[::-1])
        tokens = [ids.pop() for ids in remaining]
        start = time.perf_counter()
        engine.fill(running)
        accepted = engine.accept(running, tokens)
        worst = max(worst, time.perf_counter() - start)
        assert name != "ours" or all(accepted)
        running = [request for request, ids in zip(running, remaining, strict=True) if ids]
        remaining = [ids for ids in remaining if ids]
    return (time.process_time() - began) / len(requests) * 1e3, worst * 1e3


def first_masks(name, source, schemas):
    """Milliseconds from a schema to its first mask, at the median and the 90th percentile."""
    engine, times = PEERS[name][1](source), []
    freeze_heap()
    for schema in schemas:
        start = time.perf_counter()
        engine.fill([engine.admit(schema)])
        times.append(time.perf_counter() - start)
    return tuple(np.quantile(times, [0.5, 0.9]) * 1e3)


def median_of(runs, function, *arguments):
    """For us and for llguidance. They take turns, so that drift affects both alike."""
    names = ("ours", "llguidance")
    results = [[in_fresh_process(function, n, *arguments) for n in names] for _ in range(runs)]
    return np.median(results, axis=0)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    source = tokenizer_source(arguments)
    traffic = workloads(read_records(arguments.data, "schemas.jsonl.gz"), source)
    rows, targets = [], []
    for kind, requests in traffic.items():
        ours, theirs = median_of(arguments.runs, serve_all, source, kind, requests)
        rows.append([kind, len(requests), *(f"{n:.2f}" for n in np.stack([ours, theirs], 1).flat)])
        targets.append(
            (f"{kind}: llguidance's CPU time / ours", theirs[0] / ours[0], TARGETS[kind])
        )
        if kind != "regexes":
            targets.append((f"{kind}: its worst step / ours", theirs[1] / ours[1], 1))
    header = ["", "requests", "ms a request", "llguidance", "worst step, ms", "llguidance"]
    print_table(header, rows)
    schemas = [schema for schema, _ in traffic["schemas"][:FIRST_MASKS]]
    firsts = median_of(arguments.runs, first_masks, source, schemas)
    print_table(
        ["first mask, ms", "p50", "p90"],
        [
            [n, *(f"{t:.2f}" for t in row)]
            for n, row in zip(["ours", "llguidance"], firsts, strict=True)
        ],
    )
    for label, ratio in zip(["p50", "p90"], firsts[1] / firsts[0], strict=True):
        targets.append((f"first mask {label}: llguidance's / ours", ratio, 1 / FIRST_MASK_TARGET))
    met = [check_target(f"{what} at least {n}", f"{r:.2f}", r >= n) for what, r, n in targets]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
