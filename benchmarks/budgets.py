"""Count the runs that end valid under a tight budget, with a sampler that picks at random.

Each real schema that compiles gets the tokens of its shortest valid instance, and 24 more.
"""

import json
import random
import sys
import time
from collections import Counter

import jsonschema
import numpy as np
from common import check_target, make_parser, print_table, read_records, tokenizer_source
from tqdm import tqdm

from structured_output import Constraint, ConstraintError, ManagerConfig, StructuredOutputManager

SLACK, TARGET = 24, 0.99
VERDICTS = ("valid", "invalid", "budget refused", "failed with an error")


def is_valid(schema, text):
    """By `jsonschema`. `None` where it cannot read the schema, as with some patterns."""
    judge = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    value = json.loads(text)
    try:
        return judge(schema, registry=jsonschema.validators.SPECIFICATIONS).is_valid(value)
    except Exception:
        return None


def run(manager, schema, budget, rng):
    future = manager.grammar_init(Constraint.json_schema(schema), max_tokens=budget)
    if error := future.exception():
        return "budget refused", error
    grammar, ids = future.result(), []
    while not grammar.is_finished:
        row = manager.grammar_bitmask([grammar])[0]
        if grammar.error:
            return "failed with an error", f"{grammar.error}: {manager.tokenizer.decode(ids)!r}"
        allowed = np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little").view(bool))
        ids.append(int(allowed[rng.randrange(len(allowed))]))
        assert grammar.accept(ids[-1:])
    text = manager.tokenizer.decode(ids[:-1], clean_up_tokenization_spaces=False)
    verdict = is_valid(schema, text) if len(ids) <= budget else False
    return {True: "valid", False: "invalid", None: "not judged"}[verdict], text


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth schema")
    parser.add_argument("--verbose", action="store_true", help="print each slow or failed run")
    arguments = parser.parse_args()
    records = read_records(arguments.data, "schemas.jsonl.gz")[:: arguments.every]
    counts, began = Counter(), time.perf_counter()
    with StructuredOutputManager(ManagerConfig(tokenizer_source(arguments))) as manager:
        for record in tqdm(records, mininterval=20):
            valid = [
                json.dumps(t["data"], ensure_ascii=False) for t in record["tests"] if t["valid"]
            ]
            try:
                manager.warm_up([Constraint.json_schema(record["schema"])])
            except ConstraintError:
                continue
            if valid:
                sizes = (len(manager.tokenizer.encode(t, add_special_tokens=False)) for t in valid)
                rng = random.Random(record["id"])
                start = time.perf_counter()
                verdict, detail = run(manager, record["schema"], min(sizes) + SLACK, rng)
                counts[verdict] += 1
                spent = time.perf_counter() - start
                if arguments.verbose and (verdict != "valid" or spent > 3):
                    print(record["id"], verdict, f"{spent:.1f} s", f"{detail!s:.600}", flush=True)
        seconds = (time.perf_counter() - began) / manager.stats().masks_served
    columns = (*VERDICTS, "not judged")
    print_table(["runs", *columns], [[counts.total(), *(counts[name] for name in columns)]])
    print(f"{seconds * 1e3:.1f} ms a token, with compiling and sampling")
    rate = counts["valid"] / counts.total()
    met = check_target(f"{TARGET:.0%} end valid", f"{rate:.2%}", rate >= TARGET)
    sys.exit(not (check_target("none invalid", counts["invalid"], not counts["invalid"]) and met))


if __name__ == "__main__":
    main()
