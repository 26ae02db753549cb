"""Sample at random under every real schema, with a tight budget and with none.

The budget is the tokens of the schema's shortest valid instance, and 24 more. Without one, a run
that has not ended after 80 tokens is left open. Half of the time the sampler picks among the tokens
that hold JSON's punctuation, or it would hardly ever leave a string.
"""

import json
import random
import sys
import time
from collections import Counter

import jsonschema
import numpy as np
from common import (
    check_target,
    make_parser,
    print_table,
    random_token,
    read_records,
    tokenizer_source,
)
from serving import freeze_heap
from stalls import LONGEST_MS
from tqdm import tqdm

from structured_output import Constraint, ConstraintError, ManagerConfig, StructuredOutputManager
from structured_output.tokenizer.vocabulary import read_vocabulary

SLACK, OPEN_TOKENS, COMPILE_SECONDS = 24, 80, 3
#: For a schema with no valid instance.
DEFAULT_LENGTH = 200
VERDICTS = ("valid", "left open", "invalid", "dead end", "budget refused", "not judged")


def is_valid(schema, text):
    """By `jsonschema`. `None` where it cannot read the schema, as with some patterns."""
    judge = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    value, registry = json.loads(text), jsonschema.validators.SPECIFICATIONS
    try:
        # Under `oneOf`, a string can be valid only because it lacks a format.
        checkers = None, jsonschema.Draft202012Validator.FORMAT_CHECKER
        return any(
            judge(schema, registry=registry, format_checker=c).is_valid(value) for c in checkers
        )
    except Exception:
        return None


class Sampler:
    def __init__(self, manager):
        self.manager, self.pieces = manager, read_vocabulary(manager.tokenizer).tokens
        is_syntax = [len(p) < 4 and (not p or any(b in b'",:[]{}' for b in p)) for p in self.pieces]
        bits = np.packbits(is_syntax, bitorder="little")
        self.syntax = np.pad(bits, (0, -len(bits) % 4)).view(np.int32)

    def run(self, schema, budget, rng):
        """The verdict, the text, and the milliseconds of the longest step."""
        future = self.manager.grammar_init(Constraint.json_schema(schema), max_tokens=budget)
        if error := future.exception():
            return "budget refused", error, 0
        grammar, ids, longest = future.result(), [], 0
        while not grammar.is_finished and len(ids) < (budget or OPEN_TOKENS):
            start = time.thread_time()
            row = self.manager.grammar_bitmask([grammar])[0]
            longest = max(longest, (time.thread_time() - start) * 1e3)
            if not grammar.error:
                syntax = row & self.syntax
                ids.append(
                    random_token(syntax if rng.random() < 0.5 and syntax.any() else row, rng)
                )
                assert grammar.accept(ids[-1:])
        text = b"".join(self.pieces[token] for token in ids).decode(errors="replace")
        if grammar.error or not grammar.is_finished:
            return "dead end" if grammar.error or budget else "left open", text, longest
        return (
            {True: "valid", False: "invalid", None: "not judged"}[is_valid(schema, text)],
            text,
            longest,
        )


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth schema")
    arguments = parser.parse_args()
    records = read_records(arguments.data, "schemas.jsonl.gz")[:: arguments.every]
    counts, times = {"budget": Counter(), "none": Counter()}, {"budget": [], "none": []}
    slowest = 0.0, ""
    with StructuredOutputManager(ManagerConfig(tokenizer_source(arguments))) as manager:
        sampler = Sampler(manager)
        freeze_heap()
        for record in tqdm(records, mininterval=60):
            began = time.process_time()
            try:
                manager.grammar_init(Constraint.json_schema(record["schema"])).result()
            except ConstraintError:
                continue
            slowest = max(slowest, (time.process_time() - began, record["id"]))
            texts = [
                json.dumps(t["data"], ensure_ascii=False) for t in record["tests"] if t["valid"]
            ]
            sizes = (len(manager.tokenizer.encode(t, add_special_tokens=False)) for t in texts)
            for name, budget in {
                "budget": min(sizes, default=DEFAULT_LENGTH) + SLACK,
                "none": None,
            }.items():
                verdict, text, longest = sampler.run(
                    record["schema"], budget, random.Random(record["id"])
                )
                counts[name][verdict] += 1
                times[name].append(longest)
                if verdict in ("invalid", "dead end", "budget refused") or longest > LONGEST_MS:
                    print(
                        record["id"],
                        name,
                        verdict,
                        f"{longest:.0f} ms",
                        f"{text!r:.100}",
                        flush=True,
                    )
    print_table(
        ["", *VERDICTS, "longest step, ms: p99", "most", f"runs over {LONGEST_MS}"],
        [
            [
                name,
                *(found[verdict] for verdict in VERDICTS),
                *(f"{value:.0f}" for value in np.quantile(times[name], [0.99, 1])),
                sum(value > LONGEST_MS for value in times[name]),
            ]
            for name, found in counts.items()
        ],
    )
    total, longest = sum(counts.values(), Counter()), max(map(max, times.values()))
    met = [check_target(f"no {v}", total[v], not total[v]) for v in ("invalid", "dead end")]
    met.append(
        check_target(f"no step over {LONGEST_MS} ms", f"{longest:.0f}", longest <= LONGEST_MS)
    )
    shown = f"{slowest[0]:.1f} s, {slowest[1]}"
    met.append(
        check_target(f"no compile over {COMPILE_SECONDS} s", shown, slowest[0] <= COMPILE_SECONDS)
    )
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
