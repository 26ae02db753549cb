"""What it costs to find the likeliest of 50,000 options, beside scoring them all."""

import sys
import time

from common import check_target, make_parser, print_table

from structured_output import Constraint, Engine

OPTIONS = [f"item {number}" for number in range(50_000)]
PROMPTS = {
    "The prompt names an option": f"Repeat this, and say nothing else: {OPTIONS[31_415]}",
    "The prompt is about something else": "What is the capital of France?",
}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    choice, rows = Constraint.choice(OPTIONS), []
    with Engine(parser.parse_args().model) as engine:
        engine.generate("Hi", choice)  # This compiles the choice, and splits its options.
        for name, prompt in PROMPTS.items():
            seconds = []
            for logprobs in (False, True):
                began = time.process_time()
                engine.generate(prompt, choice, logprobs=logprobs)
                seconds.append(time.process_time() - began)
            rows.append((name, *seconds))
    print_table(
        ["CPU seconds", "The likeliest option", "With probabilities"],
        [(name, f"{best:.1f}", f"{every:.1f}") for name, best, every in rows],
    )
    ratio = min(every / best for _, best, every in rows)
    sys.exit(not check_target("20× as fast as scoring every option", f"{ratio:.0f}×", ratio >= 20))


if __name__ == "__main__":
    main()
