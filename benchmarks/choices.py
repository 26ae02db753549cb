"""What it costs to find the likeliest of many options, beside scoring them all."""

import sys
import time

from common import check_target, make_parser, print_table

from structured_output import Constraint, Engine

FEW, MANY = 1_000, 50_000
NAMING, UNRELATED = "Repeat this, and say nothing else: item 314", "What is the capital of France?"
#: The number of options, the prompt, and whether probabilities are wanted.
CASES = {
    "1,000 options, and the prompt names one": (FEW, NAMING, False),
    "50,000 options, and the prompt names one": (MANY, NAMING, False),
    "1,000 options, and the prompt is about something else": (FEW, UNRELATED, False),
    "1,000 options, with `probabilities`": (FEW, NAMING, True),
}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    seconds = {}
    with Engine(parser.parse_args().model, threads=1, reuse_prefixes=False) as engine:
        for name, (count, prompt, logprobs) in CASES.items():
            choice = Constraint.choice([f"item {number}" for number in range(count)])
            engine.generate(NAMING, choice)  # This compiles the choice, and splits its options.
            began = time.process_time()
            engine.generate(prompt, choice, logprobs=logprobs)
            seconds[name] = time.process_time() - began
    print_table(["", "CPU seconds"], [(name, f"{own:.1f}") for name, own in seconds.items()])
    few, many, *_ = seconds.values()
    ratio = many / few
    sys.exit(not check_target("50× the options take 3× at most", f"{ratio:.1f}×", ratio <= 3))


if __name__ == "__main__":
    main()
