"""The CPU time and the memory of whole answers, beside other ways to get them on one thread."""

import sys
from statistics import geometric_mean

import runners
from common import check_target, in_fresh_process, make_parser, print_table
from workloads import workloads

BATCHES = {"alone": 1, "in a batch": 8}
LONG = "Long instructions"


def cell(cost):
    return f"{cost.seconds:.1f} s, {cost.output_tokens} tokens"


def on_llama_cpp(arguments, jobs):
    rows, met, speeds = [], [], []
    for name, rounds in jobs.items():
        for mode, batch in BATCHES.items():
            job = arguments.gguf, rounds, batch
            own, command = in_fresh_process(runners.ours, *job), runners.our_command(*job)
            server = in_fresh_process(runners.llama_server, *job, arguments.llama_server)
            library = cell(in_fresh_process(runners.llama_cpp_python, *job)) if batch == 1 else ""
            speed, whole = server.seconds / own.seconds, server.with_start / command.with_start
            speeds.append(speed)
            memory = own.peak_bytes / server.peak_bytes
            rows.append(
                [
                    f"{name}, {mode}",
                    cell(own),
                    cell(server),
                    library,
                    f"{speed:.2f}×",
                    f"{whole:.2f}×",
                    f"{own.peak_bytes >> 20} / {server.peak_bytes >> 20}",
                ]
            )
            met += [
                check_target(
                    f"{name}, {mode}: as fast as llama-server", f"{speed:.2f}×", speed >= 1
                ),
                check_target(
                    "the command, with start-up: within 3%", f"{whole:.2f}×", whole >= 0.97
                ),
                check_target("at most 1.3× its memory", f"{memory:.2f}×", memory <= 1.3),
            ]
    mean = geometric_mean(speeds)
    met.append(check_target("1.15× in the geometric mean", f"{mean:.2f}×", mean >= 1.15))
    titles = ["Ours", "llama-server", "llama-cpp-python", "Speed", "By the command", "MB"]
    print_table(["On llama.cpp", *titles], rows)
    return met


def on_transformers(arguments, jobs):
    rows, met = [], []
    for name, rounds in jobs.items():
        for mode, batch in BATCHES.items():
            job = arguments.model, rounds, batch
            own = in_fresh_process(runners.ours, *job)
            peer = in_fresh_process(runners.transformers_with_xgrammar, *job)
            speed = peer.seconds / own.seconds
            rows.append([f"{name}, {mode}", cell(own), cell(peer), f"{speed:.2f}×"])
            target = 2 if batch == 1 else 1
            met.append(
                check_target(
                    f"{name}, {mode}: {target}× xgrammar", f"{speed:.2f}×", speed >= target
                )
            )
            if name == LONG and batch > 1 and arguments.released:
                gain = (
                    in_fresh_process(runners.ours, *job, python=arguments.released).seconds
                    / own.seconds
                )
                met.append(check_target("1.8× the first release", f"{gain:.2f}×", gain >= 1.8))
    print_table(["On transformers", "Ours", "With xgrammar", "Speed"], rows)
    return met


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument(
        "--gguf", help="run this file on llama.cpp, and not --model on transformers"
    )
    parser.add_argument("--llama-server", default="llama-server", help="built for this processor")
    parser.add_argument(
        "--released", metavar="PYTHON", help="an interpreter with the first release"
    )
    parser.add_argument("--only", nargs="+", metavar="JOB")
    arguments = parser.parse_args()
    jobs = {
        name: rounds
        for name, rounds in workloads(arguments.data).items()
        if name in (arguments.only or [name])
    }
    sys.exit(not all((on_llama_cpp if arguments.gguf else on_transformers)(arguments, jobs)))


if __name__ == "__main__":
    main()
