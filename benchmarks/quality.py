"""How often the answers of a small model are right: ours, free, and under xgrammar and llguidance.

All get the same prompt tokens, the same schemas and the same limit, and decode greedily.
"""

import json
import sys
from contextlib import suppress

import numpy as np
import torch
from answers import f1, filled, is_right_call
from common import check_target, make_parser, print_table, read_records
from peers import installed
from transformers import AutoModelForCausalLM, AutoTokenizer

from structured_output import (
    Constraint,
    Engine,
    StructuredOutputError,
    ToolCallParser,
    apply_bitmask,
)
from structured_output.answers.prompts import Prompts
from structured_output.loop.model import Feed
from structured_output.runtimes.limits import Limits
from structured_output.runtimes.transformers import load_model

MAX_TOKENS = 128
TASKS_AT_A_TIME = 16


class Contenders:
    def __init__(self, name, has_peers):
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.engine = Engine(self.model, tokenizer=self.tokenizer)
        peers = {key: peer(name) for key, peer in installed("xgrammar", "llguidance")}
        self.peers = {"free": None} | peers if has_peers else {}

    def ours(self, prompts, constraints, **options):
        for prompt, constraint in zip(prompts, constraints, strict=True):
            self.engine.add_request(prompt, constraint, max_tokens=MAX_TOKENS, **options)
        results = []
        while self.engine.has_unfinished_requests:
            results += self.engine.step()
        return sorted(results, key=lambda result: result.request_id)

    def theirs(self, prompts, constraints, admit):
        """The texts of each peer. `admit(peer, constraint)` gives its matcher."""
        encode, texts = Prompts(self.tokenizer).encode, {name: [] for name in self.peers}
        tasks = [(encode(p, c), c) for p, c in zip(prompts, constraints, strict=True)]
        for start in range(0, len(tasks) if self.peers else 0, TASKS_AT_A_TIME):
            for name, output in self._decode(tasks[start : start + TASKS_AT_A_TIME], admit):
                texts[name].append(self.tokenizer.decode(output, skip_special_tokens=True))
        return texts

    def _decode(self, tasks, admit):
        model = load_model(self.model, None, None, Limits(len(tasks) * len(self.peers), None, None))
        rows, feeds, count = [], [], len(self.peers)
        for prompt, constraint in tasks:
            feeds.append(Feed(range(len(rows), len(rows) + count), prompt, 1))
            rows += [
                (name, peer and admit(peer, constraint), []) for name, peer in self.peers.items()
            ]
        logits = np.repeat(np.concatenate([model.forward([feed]) for feed in feeds]), count, axis=0)
        running = list(enumerate(rows))
        for _ in range(MAX_TOKENS):
            for row, (_, (name, matcher, output)) in zip(logits, running, strict=True):
                if peer := self.peers[name]:
                    apply_bitmask(row[None], peer.fill([matcher])[:1])
                output.append(int(row.argmax()))
                if peer:
                    peer.accept([matcher], output[-1:])
            running = [(n, row) for n, row in running if row[-1][-1] != self.tokenizer.eos_token_id]
            if not running:
                break
            logits = model.forward([Feed([n], output[-1:], 1) for n, (_, _, output) in running])
        return [(name, output) for name, _, output in rows]


def calls_in(text):
    with suppress(StructuredOutputError):
        return ToolCallParser("hermes").parse(text).calls
    return []


def admit_tools(peer, constraint):
    """The peers get the schemas as we repair them, since they refuse types such as `dict`."""
    tools = constraint.spec.tools
    return peer.admit_tools([{"name": t["name"], "parameters": t["schema"]} for t in tools])


def measure_calls(contenders, tasks):
    prompts, constraints = (
        [t["messages"] for t in tasks],
        [Constraint.tools(t["tools"]) for t in tasks],
    )
    found = {"ours": [result.tool_calls for result in contenders.ours(prompts, constraints)]}
    for name, texts in contenders.theirs(prompts, constraints, admit_tools).items():
        found[name] = list(map(calls_in, texts))
    answers = [task["answer"] for task in tasks]
    right = {name: sum(map(is_right_call, calls, answers)) for name, calls in found.items()}
    rows = [(name, f"{count} ({count / len(tasks):.0%})") for name, count in right.items()]
    print_table([f"{len(tasks)} tool calls", "Right"], rows)
    best = max(count for name, count in right.items() if name != "ours") if contenders.peers else 0
    measured = f"{right['ours']} against {best}"
    return check_target(
        "as many calls are right as under any peer", measured, right["ours"] >= best
    )


def document_in(text):
    with suppress(ValueError):
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    return {}


def admit_schema(peer, constraint):
    return peer.admit(constraint.spec.schema)


def closed(task, **extra):
    fields = {name: field | extra for name, field in task["schema"]["properties"].items()}
    schema = task["schema"] | {"properties": fields, "additionalProperties": False}
    return Constraint.json_schema(schema, source=task["text"] if extra else None)


def confident(result):
    return {k: v for k, v in filled(result.value).items() if result.confidence[f"/{k}"] >= 0.1}


def without_overlaps(result):
    """Of the fields that quote the same words, the one that the model was surest of."""
    kept, taken = {}, set()
    for pointer in sorted(result.quotes, key=result.confidence.get, reverse=True):
        if taken.isdisjoint(span := range(*result.quotes[pointer])):
            kept[pointer[1:]] = result.value[pointer[1:]]
            taken.update(span)
    return kept


def measure_extraction(contenders, tasks):
    ask = "Extract the details of this {} request as JSON.\n\n{}".format
    prompts = [ask(task["schema"]["title"], task["text"]) for task in tasks]
    plain, quoting = list(map(closed, tasks)), [closed(t, **{"x-verbatim": True}) for t in tasks]
    theirs = contenders.theirs(prompts, plain, admit_schema)
    found = {name: list(map(document_in, texts)) for name, texts in theirs.items()}
    found["ours"] = [result.value for result in contenders.ours(prompts, plain)]
    for name, describe in {"ours, verbatim": False, "ours, verbatim, described": True}.items():
        results = contenders.ours(prompts, quoting, describe=describe, logprobs=True)
        found[name] = [result.value for result in results]
        found[f"{name}, confidence of 0.1 or more"] = list(map(confident, results))
        found[f"{name}, no overlaps"] = list(map(without_overlaps, results))
    scores = {name: f1(values, [t["answer"] for t in tasks]) for name, values in found.items()}
    counts = {name: sum(len(filled(value)) for value in values) for name, values in found.items()}
    outside = {
        name: sum(
            str(value) not in task["text"]
            for document, task in zip(documents, tasks, strict=True)
            for value in filled(document).values()
        )
        for name, documents in found.items()
    }
    rows = [(name, f"{scores[name]:.2f}", counts[name], outside[name]) for name in found]
    print_table([f"{len(tasks)} sentences", "F1", "Values", "Not in the text"], rows)
    gain, invented = scores["ours, verbatim"] / scores["ours"], outside["ours, verbatim"]
    kept = scores["ours, verbatim, no overlaps"]
    return all(
        [
            check_target("without overlaps, F1 is 0.37 or more", f"{kept:.2f}", kept >= 0.37),
            check_target("no verbatim value is outside its text", invented, invented == 0),
            check_target("verbatim has 1.25× the F1 of plain", f"{gain:.2f}×", gain >= 1.25),
        ]
    )


def main():
    sets = {"tool_calls": measure_calls, "extraction": measure_extraction}
    parser = make_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--only", choices=sets)
    parser.add_argument("--every", type=int, default=1, help="take every Nth task")
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    arguments = parser.parse_args()
    names = [arguments.only] if arguments.only else sets
    tasks = {name: read_records(arguments.data, f"{name}.jsonl.gz") for name in names}
    contenders = Contenders(arguments.model, arguments.peers)
    with contenders.engine:
        met = [sets[name](contenders, tasks[name][:: arguments.every]) for name in names]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
