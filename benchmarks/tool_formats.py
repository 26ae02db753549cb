"""Time tool calls in each style of arguments beside xgrammar, on its own tag for each family."""

import gc
import random
import statistics
import sys
import time

import xgrammar
from common import (
    ROOT,
    check_target,
    in_fresh_process,
    make_parser,
    print_table,
    read_records,
    tokenizer_source,
)
from peers import Ours, XGrammar

from structured_output import Constraint, ToolCall
from structured_output.constraint.definitions.tool_definitions import define
from structured_output.constraint.definitions.tool_lists import list_tools

sys.path.append(str(ROOT / "tests"))
from families import FAMILIES, labelled

TARGET = 2
NAMES = ["qwen3", "qwen3-coder", "glm-4.7", "deepseek-v4", "kimi-k3", "minimax-m3", "gemma-4"]
TOOLS_A_LIST = 8


def make_requests(tasks, name):
    """Each has a new list of tools, and calls one after a sentence."""
    family, rng, pool, requests = FAMILIES[name], random.Random(0), {}, []
    for task in tasks:
        # xgrammar does not read BFCL's type names, so both sides get the standard ones.
        own = [define(entry, []) for entry in list_tools(task["tools"])]
        others = rng.sample(sorted(pool), min(TOOLS_A_LIST - 1, len(pool)))
        pool |= {tool["name"]: tool["schema"] for tool in own}
        ((called, options),) = task["answer"].items()
        names = dict.fromkeys([*others, called])
        tools = [
            {"type": "function", "function": {"name": n, "parameters": pool[n]}} for n in names
        ]
        tag = xgrammar.get_model_structural_tag(
            family.theirs, tools, reasoning="disabled", any_order=True
        )
        text = "I will look that up." + family.write([ToolCall(called, labelled(options))])
        requests.append((tag.model_dump_json(), text))
    return requests


def measure(source, requests, is_ours):
    """For each request that is taken: the seconds to its first mask, and those of each step."""
    peer = Ours(source, synchronous=True) if is_ours else XGrammar(source)
    tokenizer = peer.manager.tokenizer if is_ours else peer.tokenizer
    gc.collect()
    gc.freeze()
    found = {}
    for index, (tag, text) in enumerate(requests):
        ids, steps = tokenizer.encode(text, add_special_tokens=False), []
        start = time.perf_counter()
        try:
            if is_ours:
                request = peer.manager.grammar_init(Constraint.structural_tag(tag)).result()
            else:
                request = xgrammar.GrammarMatcher(peer.compiler.compile_structural_tag(tag))
        except RuntimeError:
            continue
        for token in ids:
            peer.fill([request])
            if not peer.accept([request], [token])[0]:
                break
            steps.append(time.perf_counter() - start)
            start = time.perf_counter()
        else:
            found[index] = steps
    return found


def main():
    arguments = make_parser(__doc__).parse_args()
    tasks, source = read_records(arguments.data, "tool_calls.jsonl.gz"), tokenizer_source(arguments)
    rows, met = [], True
    for name in NAMES:
        requests = make_requests(tasks, name)
        sides = [in_fresh_process(measure, source, requests, is_ours) for is_ours in (True, False)]
        shared = sides[0].keys() & sides[1].keys()
        totals = [statistics.mean(sum(side[i]) for i in shared) * 1e3 for side in sides]
        steps = [[step for i in shared for step in side[i][1:]] for side in sides]
        ratio = totals[1] / totals[0]
        rows.append(
            [
                *(name, len(shared), f"{totals[0]:.1f}", f"{totals[1]:.1f}", f"{ratio:.1f}×"),
                *(f"{statistics.median(each) * 1e6:.0f}" for each in steps),
                *(f"{max(each) * 1e3:.0f}" for each in steps),
            ]
        )
        met &= check_target(f"{name}: {TARGET}× xgrammar", f"{ratio:.1f}×", ratio >= TARGET)
    header = ["Family", "Requests", "Ours, ms a request", "xgrammar", "Ratio"]
    print_table([*header, "Our median step, µs", "Its", "Our worst step, ms", "Its"], rows)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
