"""Tokens for each forward pass when labelled answers are replayed, and the time of a draft.

The baseline drafts what followed the longest repeated suffix, in the prompt or any earlier output.
Every other input is kept for tuning: the figures come from the rest, unless `--tuning` is given.
"""

import json
import random
import sys
import time
from array import array
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from common import check_target, make_parser, print_table, read_records, tokenizer_source

from structured_output import Constraint, ConstraintError, ManagerConfig, StructuredOutputManager

WIDTH = 8
#: As in vLLM.
DEEPEST_MATCH = 24
MOST_WASTED, MOST_MICROSECONDS = 2.5, 50


class Case(NamedTuple):
    constraint: Constraint
    prompt: str
    answer: str


def chat(system, user):
    return f"system\n{system}<|eot_id|>user\n{user}<|eot_id|>assistant\n"


def first_right(values):
    """The first value that the labels allow. Each field of an object has such a list too."""
    value = values[0]
    if isinstance(value, dict):
        return {k: first_right(v) for k, v in value.items() if isinstance(v, list) and v[0] != ""}
    if isinstance(value, list):
        return [first_right([item]) for item in value]
    return value


def tool_calls(data):
    for task in read_records(data, "tool_calls.jsonl.gz"):
        ((name, arguments),) = task["answer"].items()
        call = json.dumps({"name": name, "arguments": first_right([arguments])}, ensure_ascii=False)
        prompt = chat(
            f"Your tools are {json.dumps(task['tools'])}", task["messages"][-1]["content"]
        )
        constraint = Constraint.tools(task["tools"], format="hermes")
        yield Case(constraint, prompt, f"<tool_call>\n{call}\n</tool_call>")


def new_schemas(data):
    """The prompt shows the schema, which is all that the baseline can draft keys from."""
    for record in read_records(data, "schemas.jsonl.gz")[::3]:
        valid = [json.dumps(t["data"], ensure_ascii=False) for t in record["tests"] if t["valid"]]
        if valid and len(valid[0]) < 2000 and len(shown := json.dumps(record["schema"])) < 12_000:
            prompt = chat(f"Answer in JSON, with this schema: {shown}", "Give an example.")
            with suppress(ConstraintError):
                yield Case(Constraint.json_schema(record["schema"]), prompt, valid[0])


def extraction(data):
    for task in read_records(data, "extraction.jsonl.gz"):
        prompt = chat("Extract the details of the user's request as JSON.", task["text"])
        answer = json.dumps(task["answer"], ensure_ascii=False)
        yield Case(Constraint.json_schema(task["schema"]), prompt, answer)


WORKLOADS = {
    "Tool calls": (tool_calls, 2.0),
    "First-seen schemas": (new_schemas, 1.4),
    "Extraction": (extraction, 1.15),
}


class Suffixes:
    """Tokens are kept as characters, so that a search runs in C."""

    def __init__(self):
        self.earlier = ""

    def draft(self, prompt, output):
        own, best = as_text(prompt + output), ""
        for length in range(1, min(len(own), DEEPEST_MATCH) + 1):
            found = [
                source[at + length : at + length + WIDTH]
                for source in (own, self.earlier)
                if (at := source.rfind(own[-length:], 0, -1)) >= 0
            ]
            if not found:
                break
            best = found[0]
        return [ord(character) - 0x10000 for character in best]

    def remember(self, prompt, output):
        self.earlier += as_text(prompt[-3:] + output)


def as_text(tokens):
    return array("I", [token + 0x10000 for token in tokens]).tobytes().decode("utf-32-le")


class Tally:
    def __init__(self):
        self.tokens, self.passes, self.wasted, self.seconds = 0, 0, 0, []

    def replay(self, answer, draft_at, take=lambda tokens: None):
        """A pass gives the right start of its draft, and one more token."""
        at = 0
        while at < len(answer):
            began = time.perf_counter()
            draft = draft_at(at)
            self.seconds.append(time.perf_counter() - began)
            right = next(
                (n for n, t in enumerate(draft) if answer[at + n : at + n + 1] != [t]), None
            )
            right = len(draft) if right is None else right
            take(answer[at : at + right + 1])
            at += right + 1
            self.passes += 1
            self.wasted += len(draft) - right
        self.tokens += len(answer)

    @property
    def rate(self):
        return self.tokens / self.passes


def run(cases, source):
    ours, baseline, suffixes, count = Tally(), Tally(), Suffixes(), 0
    with StructuredOutputManager(ManagerConfig(source)) as manager:
        tokenizer = manager.tokenizer

        # The first draft of a manager indexes the vocabulary.
        manager.grammar_init(Constraint.regex("ready")).result().draft(WIDTH)

        def replay(grammar, prompt, answer):
            ours.replay(answer, lambda _: grammar.draft(WIDTH), grammar.accept)
            baseline.replay(answer, lambda at: suffixes.draft(prompt, answer[:at]))
            suffixes.remember(prompt, answer)

        for case in cases:
            prompt = tokenizer.encode(case.prompt, add_special_tokens=False)
            answer = tokenizer.encode(case.answer, add_special_tokens=False)
            answer.append(tokenizer.eos_token_id)
            try:
                grammar = manager.grammar_init(case.constraint, prompt_token_ids=prompt).result()
            except ConstraintError:
                continue
            if grammar.validate(answer) == len(answer):
                replay(grammar, prompt, answer)
                count += 1
    return count, ours, baseline


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--tuning", action="store_true", help="use the inputs kept for tuning")
    arguments, rows, met = parser.parse_args(), [], []
    for name, (cases_of, target) in WORKLOADS.items():
        cases = list(cases_of(arguments.data))[not arguments.tuning :: 2]
        random.Random(0).shuffle(cases)
        count, ours, baseline = run(cases, tokenizer_source(arguments))
        gain, wasted = ours.rate / baseline.rate, ours.wasted / ours.passes
        mean, worst = np.mean(ours.seconds) * 1e6, max(ours.seconds) * 1e6
        rates = f"{ours.rate:.2f}", f"{baseline.rate:.2f}", f"{gain:.2f}×"
        rows.append([name, count, *rates, f"{wasted:.2f}", f"{mean:.0f} / {worst:.0f}"])
        met += [
            check_target(f"{name}: {target}× the baseline", f"{gain:.2f}×", gain >= target),
            check_target(f"{MOST_WASTED} wasted at most", f"{wasted:.2f}", wasted <= MOST_WASTED),
            check_target(f"{MOST_MICROSECONDS} µs", f"{mean:.0f} µs", mean <= MOST_MICROSECONDS),
        ]
    titles = ["Answers", "Tokens a pass", "Baseline", "Gain", "Wasted a pass", "µs, mean / worst"]
    print_table(["", *titles], rows)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
