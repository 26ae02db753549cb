"""Find the longest step of a single request, on inputs that are hard for a matcher.

`budgets.py` does the same for the real schemas. A step is a mask and an accept, in CPU time.
"""

import json
import random
import sys
import time

import numpy as np
from common import (
    check_target,
    make_parser,
    print_table,
    random_token,
    resident_bytes,
    tokenizer_source,
)
from serving import freeze_heap

from structured_output import Constraint, ManagerConfig, StructuredOutputManager

LONGEST_MS, SAMPLED_TOKENS = 25, 60
PASSWORD = r"^(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[^\w\s])(?!.*\s).{8,128}$"
NESTED = {"type": "array", "items": {"$ref": "#"}, "uniqueItems": True}


def string(pattern):
    return Constraint.json_schema({"type": "string", "pattern": pattern})


def unique(item):
    return Constraint.json_schema({"type": "array", "items": item, "uniqueItems": True})


def inputs(tokenizer):
    """Each has a name, a constraint and a text that it allows."""
    words = [f"item {number * 7919 % 10007}" for number in range(5000)]
    yield "a password", string(PASSWORD), json.dumps("correct-horse-Battery-9")
    lines = json.dumps("The quick brown fox jumps over the lazy dog.\n" * 20)
    yield "nested counts", string(r"^(.{0,100}\n?){1,100}$"), lines
    yield "900 unique strings", unique({"type": "string"}), json.dumps(words[:900])
    yield "900 unique integers", unique({"type": "integer"}), json.dumps([*range(900)])
    record = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
    records = json.dumps([{"id": number} for number in range(900)])
    yield "900 unique objects", unique(record | {"additionalProperties": False}), records
    yield "5,000 keys", Constraint.json_object(), json.dumps(dict.fromkeys(words, 1))
    yield "a key of 32,000 tokens", Constraint.json_object(), json.dumps({" word" * 32_000: 1})
    optionals = "start: " + " ".join(f'"k{number}"?' for number in range(24))
    yield "24 optionals", Constraint.grammar(optionals), "k0k5k23"
    yield "nesting 1,500 deep", Constraint.json_schema(NESTED), "[[]," + "[" * 1500 + "]" * 1501
    tools = [{"name": f"tool_{number}", "parameters": record} for number in range(1000)]
    call = '<tool_call>\n{"name": "tool_999", "arguments": {"id": 1}}\n</tool_call>'
    yield "1,000 tools", Constraint.tools(tools, format="hermes", tool_choice="required"), call
    pieces = (
        piece[1:]
        for piece in tokenizer.batch_decode([[n] for n in range(1000, 40_000)])
        if piece[:1] == " "
    )
    halves = sorted(
        {piece for piece in pieces if len(piece) > 3 and piece.isalpha() and piece.islower()}
    )
    rng = random.Random(0)
    names = sorted({"_".join(rng.sample(halves, 2)) for _ in range(50_000)})
    yield "50,000 choices", Constraint.choice(names), names[777]
    yield "An enum of 50,000", Constraint.json_schema({"enum": names}), json.dumps(names[777])


def steps(manager, grammar, next_token):
    """The milliseconds of each step, until `next_token` gives `None` or the output ends."""
    times = []
    while not grammar.is_finished:
        start = time.thread_time()
        row = manager.grammar_bitmask([grammar])[0]
        spent = time.thread_time() - start
        if (token := next_token(row, len(times))) is None:
            break
        start = time.thread_time()
        assert grammar.accept([token]), grammar.error
        times.append((spent + time.thread_time() - start) * 1e3)
    return np.array(times)


def measure(manager, constraint, text):
    """Its own text with no budget and with a tight one, and then random tokens in both ways."""
    tokenizer, rng = manager.tokenizer, random.Random(0)
    ids = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]

    def run(max_tokens, next_token):
        return steps(
            manager, manager.grammar_init(constraint, max_tokens=max_tokens).result(), next_token
        )

    def at_random(row, length):
        return random_token(row, rng) if length < SAMPLED_TOKENS else None

    def own(row, length):
        """The text's next token, until a budget steers away from it."""
        return ids[length] if row[ids[length] >> 5] >> (ids[length] & 31) & 1 else None

    before = resident_bytes()
    free = run(None, lambda _, length: ids[length])
    grown = (resident_bytes() - before) / 1e6
    budgeted = [run(len(ids), own), run(len(ids) + 3, own), run(SAMPLED_TOKENS, at_random)]
    quarters = [part.mean() * 1e3 for part in np.array_split(free, 4)]
    longest = max(free.max(), run(None, at_random).max())
    return (
        longest,
        max(max(times, default=0) for times in budgeted),
        quarters[1],
        quarters[3],
        grown,
    )


def main():
    arguments = make_parser(__doc__).parse_args()
    with StructuredOutputManager(ManagerConfig(tokenizer_source(arguments))) as manager:
        manager.warm_up()
        freeze_heap()
        found = {
            name: measure(manager, constraint, text)
            for name, constraint, text in inputs(manager.tokenizer)
        }
    print_table(
        ["", "longest step, ms", "with a budget", "µs a step, 2nd quarter", "4th quarter", "MB"],
        [[name, *(f"{value:.1f}" for value in values)] for name, values in found.items()],
    )
    longest = max(max(values[:2]) for values in found.values())
    sys.exit(
        not check_target(f"no step over {LONGEST_MS} ms", f"{longest:.1f}", longest <= LONGEST_MS)
    )


if __name__ == "__main__":
    main()
