"""The right intents of SNIPS sentences, with and without calibration."""

import sys

from common import check_target, make_parser, print_table, read_records

from structured_output import Constraint, Engine, Server, run_batch


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--server", metavar="URL", help="use its model")
    arguments = parser.parse_args()
    tasks = read_records(arguments.data, "extraction.jsonl.gz")
    intents, tasks = sorted({task["schema"]["title"] for task in tasks}), tasks[::7]
    system = f"Name the intent of the user's request. It is one of {', '.join(intents)}."
    template = f"Request: {{text}}\n\nWhat is its intent? Answer with one of {', '.join(intents)}."
    chats = [
        [{"role": "system", "content": system}, {"role": "user", "content": t["text"]}]
        for t in tasks
    ]
    choice, rows = Constraint.choice(intents), [{"text": task["text"]} for task in tasks]

    def right(answers):
        pairs = zip(answers, tasks, strict=True)
        return sum(answer == task["schema"]["title"] for answer, task in pairs)

    def in_chats(results):
        return right(result.text for result in results)

    def in_jobs(groups, **options):
        jobs = (run_batch(g, choice, template=template, model=engine, **options) for g in groups)
        return right(row["value"] for table in jobs for row in table)

    with Engine(Server(arguments.server) if arguments.server else arguments.model) as engine:
        counts = {
            "A system message": [
                in_chats(engine.generate_many(chats, choice)),
                in_chats(engine.generate(chat, choice, calibrate=True) for chat in chats),
                in_chats(engine.generate_many(chats, choice, calibrate=True)),
            ],
            "A job's template": [
                in_jobs([rows]),
                in_jobs([[row] for row in rows], calibrate=True),
                in_jobs([rows], calibrate=True),
            ],
        }
    header = [f"Right, of {len(tasks)}", "Not calibrated", "By an empty input", "By the mean"]
    print_table(header, [[name, *own] for name, own in counts.items()])
    gains = [own[-1] / own[0] for own in counts.values()]
    met = [check_target("twice as many are right", f"{gain:.2f}×", gain >= 2) for gain in gains]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
