"""The right intents of SNIPS sentences, with and without calibration."""

import sys

from common import check_target, make_parser, print_table, read_records

from structured_output import Constraint, Engine, Server


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--server", metavar="URL", help="use its model")
    arguments = parser.parse_args()
    tasks = read_records(arguments.data, "extraction.jsonl.gz")
    intents, tasks = sorted({task["schema"]["title"] for task in tasks}), tasks[::7]
    system = f"Name the intent of the user's request. It is one of {', '.join(intents)}."
    chats = [
        [{"role": "system", "content": system}, {"role": "user", "content": t["text"]}]
        for t in tasks
    ]
    choice = Constraint.choice(intents)
    with Engine(Server(arguments.server) if arguments.server else arguments.model) as engine:
        runs = {
            "Not calibrated": engine.generate_many(chats, choice),
            "By an empty input": [engine.generate(chat, choice, calibrate=True) for chat in chats],
            "By the batch's mean": engine.generate_many(chats, choice, calibrate=True),
        }
    right = [
        sum(
            result.text == task["schema"]["title"]
            for result, task in zip(results, tasks, strict=True)
        )
        for results in runs.values()
    ]
    print_table(["", f"Right, of {len(tasks)}"], zip(runs, right, strict=True))
    gain = right[-1] / right[0]
    sys.exit(not check_target("twice as many are right", f"{gain:.2f}×", gain >= 2))


if __name__ == "__main__":
    main()
