"""Tokens a second from the engine core on SmolLM2, with a constraint and without."""

import argparse
import json
import sys
import time

from common import ROOT, check_target, print_table
from transformers import AutoModelForCausalLM

from structured_output import Constraint, Engine
from structured_output.engine.model import DEFAULT_MODEL

PEOPLE = [
    "Ada, 36, of London",
    "Grace, 85, of New York",
    "Alan, 41, of Wilmslow",
    "Emmy, 53, of Erlangen",
]
PROMPTS = [
    f"Describe {person} as {style} JSON." for style in ("short", "plain") for person in PEOPLE
]


def run(model, batch, constraint, lengths, jump):
    """The tokens a second, and each output's length. Prompts are read within that time."""
    with Engine(model, max_batch_size=batch, jump_forward=jump, synchronous=True) as engine:
        engine.add_request("Warm up.", constraint, max_tokens=4)
        while not engine.step():
            pass
        start, results = time.perf_counter(), []
        for prompt, length in zip(PROMPTS, lengths, strict=True):
            engine.add_request(prompt, constraint, max_tokens=length)
        while engine.has_unfinished_requests:
            results += engine.step()
        seconds = time.perf_counter() - start
    counts = [len(result.token_ids) for result in sorted(results, key=lambda r: r.request_id)]
    return sum(counts) / seconds, counts


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    model = AutoModelForCausalLM.from_pretrained(DEFAULT_MODEL, dtype="float32")
    constraint = Constraint.json_schema(
        json.loads((ROOT / "examples/person.json").read_text()), compact=True
    )
    rows, worst, roomy = [], float("inf"), [100] * len(PROMPTS)
    for batch in (1, 8):
        jumping, lengths = run(model, batch, constraint, roomy, jump=True)
        stepping = run(model, batch, constraint, roomy, jump=False)[0]
        # Free outputs are cut to the same lengths, so that prompts weigh the same in both.
        free = run(model, batch, None, lengths, jump=False)[0]
        rows.append([batch, *(f"{rate:.1f}" for rate in (free, stepping, jumping))])
        worst = min(worst, jumping / free)
    print_table(["Tokens a second, at batch", "free", "constrained", "with jump-forward"], rows)
    sys.exit(not check_target("at least as fast as free output", f"{worst:.2f}×", worst >= 1))


if __name__ == "__main__":
    main()
