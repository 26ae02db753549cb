"""Time each interface on a small output and on a large one: an array of 2 and of 2,000 records.

The target is that a token costs no more than three times as much in the large one.
"""

import json
import subprocess
import sys
import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
from common import ROOT, check_target, make_parser, print_table, tokenizer_source
from serving import freeze_heap
from workloads import exactly

from structured_output import Constraint, ManagerConfig, StructuredOutputManager, ToolCallParser
from structured_output.integrations import llama_cpp, transformers

RECORD = exactly({"name": {"type": "string"}, "age": {"type": "integer", "maximum": 120}})
SCHEMA = exactly({"people": {"type": "array", "items": RECORD}})
DOCUMENT = Constraint.json_schema(SCHEMA)
TOOLS = Constraint.tools([{"name": "save", "parameters": SCHEMA}], format="hermes")
PROMPT, SIZES, MOST_GROWTH = [1] * 100, (2, 2000), 3


def output_of(manager, count):
    text = json.dumps({"people": [{"name": f"Ada {n}", "age": n % 99} for n in range(count)]})
    call = f'<tool_call>\n{{"name": "save", "arguments": {text}}}\n</tool_call>'
    ids = manager.tokenizer.encode(text, add_special_tokens=False)
    return SimpleNamespace(text=text, call=call, ids=ids, width=len(manager.tokenizer))


# Each of these gives the calls that are timed.


def through_the_manager(manager, output, **options):
    grammar = manager.grammar_init(DOCUMENT, **options).result()

    def step(token):
        manager.grammar_bitmask([grammar])
        assert grammar.accept([token])

    return [partial(step, token) for token in output.ids]


def with_a_budget(manager, output):
    return through_the_manager(manager, output, max_tokens=len(output.ids) + 4)


def through_transformers(manager, output):
    processor = transformers.ConstraintLogitsProcessor(manager, DOCUMENT)
    ids, logits = torch.tensor([PROMPT + output.ids]), torch.zeros(1, output.width)
    return [partial(processor, ids[:, :end], logits) for end in range(len(PROMPT), ids.shape[1])]


def through_llama_cpp(manager, output):
    processor = llama_cpp.ConstraintLogitsProcessor(manager, DOCUMENT)
    ids, logits = np.array(PROMPT + output.ids), np.zeros(output.width, np.float32)
    return [partial(processor, ids[:end], logits) for end in range(len(PROMPT), len(ids))]


def streamed(_, output):
    parser = ToolCallParser(TOOLS)
    return [partial(parser.feed, output.call[at : at + 3]) for at in range(0, len(output.call), 3)]


INTERFACES = {
    "The manager": through_the_manager,
    "The same, with 4 tokens to spare": with_a_budget,
    "transformers' processor": through_transformers,
    "llama-cpp-python's processor": through_llama_cpp,
    "`ToolCallParser.feed`": streamed,
    "`ToolCallParser.parse`": lambda _, output: [partial(ToolCallParser(TOOLS).parse, output.call)],
    "`Constraint.parse`": lambda _, output: [partial(DOCUMENT.parse, output.text)],
    "`explain`, for the last number": lambda _, output: [
        partial(DOCUMENT.explain, output.text[:-3] + "000}]}")
    ],
}


def seconds_of(call):
    began = time.thread_time()
    call()
    return time.thread_time() - began


def start_up(*arguments):
    began = time.perf_counter()
    command = [sys.executable, "-m", "structured_output", *arguments]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def main():
    arguments, rows, met = make_parser(__doc__).parse_args(), [], []
    with StructuredOutputManager(ManagerConfig(tokenizer_source(arguments))) as manager:
        outputs = [output_of(manager, count) for count in SIZES]
        freeze_heap()
        for name, calls_for in INTERFACES.items():
            runs = [[*map(seconds_of, calls_for(manager, o))] for o in (outputs[0], *outputs)]
            small, large = (sum(r) / len(o.ids) for r, o in zip(runs[1:], outputs, strict=True))
            rows.append(
                [name, f"{small * 1e6:.1f}", f"{large * 1e6:.1f}", f"{max(runs[2]) * 1e3:.1f}"]
            )
            growth = large / small
            met.append(check_target(name, f"{growth:.1f}×", growth <= MOST_GROWTH))
    print_table(["", "µs a token, small", "Large", "The longest call, ms"], rows)
    commands = {"--help": ["--help"], "check": ["check", ROOT / "examples/person.json"]}
    times = [
        [name, f"{min(start_up(*own) for _ in range(3)):.2f}"] for name, own in commands.items()
    ]
    print_table(["The command", "Seconds"], times)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
