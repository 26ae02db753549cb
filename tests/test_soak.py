"""Thousands of mixed requests from several threads: only the bad ones fail, and nothing leaks."""

import gc
import json
import random
import re
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
from support import PERSON

from structured_output import (
    Constraint,
    ConstraintError,
    ManagerConfig,
    Reasoning,
    StructuredOutputManager,
    ToolCallParser,
)
from structured_output.constraint.specs import GrammarText, Tools

REQUESTS, THREADS, IN_FLIGHT = 5_000, 4, 500
TAG = {"structures": [{"begin": "<f>", "schema": PERSON, "end": "</f>"}], "triggers": ["<f"]}
UNIQUE = {"type": "array", "items": {"enum": [1, 2, "a"]}, "uniqueItems": True, "minItems": 2}
BAD = [
    Constraint.regex(r"(a)\1"),
    Constraint.json_schema({"not": {}}),
    Constraint.grammar("root ::= x"),
]


def under_schema(schema):
    judge = jsonschema.Draft202012Validator(schema)
    return Constraint.json_schema(schema), lambda text: judge.is_valid(json.loads(text))


def calls_f(form):
    constraint = Constraint.tools([{"name": "f"}], format=form, tool_choice="f")
    return constraint, lambda text: ToolCallParser(form).parse(text).calls[0].name == "f"


KINDS = [
    *map(under_schema, [PERSON, UNIQUE, {"type": "object"}]),
    *map(calls_f, ["hermes", "llama3_json"]),
    (Constraint.regex(r"\d{2}-[a-f]+"), re.compile(r"\d{2}-[a-f]+").fullmatch),
    (Constraint.choice(["yes", "no"]), {"yes", "no"}.__contains__),
    (Constraint.grammar('root ::= "(" root ")" | [0-9]'), re.compile(r"\(*\d\)*").fullmatch),
    (Constraint.structural_tag(TAG), lambda text: text.count("<f") == text.count("</f>")),
    (None, lambda text: "~" not in text),
]


class Request:
    def __init__(self, manager, rng):
        self.is_bad, self.ids = rng.random() < 0.05, []
        constraint, self.judge = rng.choice(KINDS)
        if rng.random() < 0.03:
            constraint, self.judge = under_schema({"const": rng.randrange(64)})
        is_short = constraint is None or not isinstance(constraint.spec, Tools | GrammarText)
        self.thinks = rng.random() < 0.15
        self.abort_at = rng.randrange(8) if rng.random() < 0.1 else None
        self.future = manager.grammar_init(
            rng.choice(BAD) if self.is_bad else constraint,
            max_tokens=24 if is_short else 64,
            reasoning=Reasoning("§", max_tokens=2) if self.thinks else None,
            bad_words=["~"] if constraint is None or rng.random() < 0.2 else None,
        )

    def outcome(self, tokenizer):
        """`None` while it goes on."""
        if len(self.ids) == self.abort_at:
            self.future.cancel()
            return "aborted"
        if not self.future.done():
            return None
        if error := self.future.exception():
            return "refused" if self.is_bad and isinstance(error, ConstraintError) else repr(error)
        if not (grammar := self.future.result()).is_finished:
            return None
        text = tokenizer.decode(self.ids[:-1])
        answer = text.partition("§")[2] if self.thinks else text
        return grammar.error or ("valid" if not self.is_bad and self.judge(answer) else text)


def serve(manager, count, seed):
    rng, noise, outcomes, running = random.Random(seed), np.random.default_rng(seed), Counter(), []
    while count or running:
        while count and len(running) < IN_FLIGHT // THREADS:
            running.append(Request(manager, rng))
            count -= 1
        ready = [r for r in running if r.future.done() and not r.future.exception()]
        logits = noise.random((len(ready), len(manager.tokenizer)), np.float32)
        manager.masks([request.future.result() for request in ready]).apply(logits)
        for request, token in zip(ready, logits.argmax(axis=1).tolist(), strict=True):
            request.ids.append(token)
            assert request.future.result().accept([token]) or request.future.result().error
        ended = [request.outcome(manager.tokenizer) for request in running]
        outcomes.update(filter(None, ended))
        running = [request for request, outcome in zip(running, ended, strict=True) if not outcome]
    return outcomes


def blocks():
    gc.collect()
    return sys.getallocatedblocks()


def test_only_bad_requests_fail_and_threads_and_memory_return(awkward):
    threads, outcomes, levels = threading.active_count(), Counter(), []
    config = ManagerConfig(awkward, max_cached_constraints=32, mask_cache_bytes=4 << 20)
    for seed, share in enumerate([REQUESTS // 5, REQUESTS]):
        with StructuredOutputManager(config) as manager, ThreadPoolExecutor(THREADS) as pool:
            runs = [
                pool.submit(serve, manager, share // THREADS, 9 * seed + n) for n in range(THREADS)
            ]
            outcomes = sum((run.result() for run in runs), Counter())
        del manager, runs
        levels.append(blocks())
        assert threading.active_count() == threads
    assert outcomes.keys() == {"valid", "refused", "aborted"} and outcomes.total() == REQUESTS
    # One leaked grammar holds tens of blocks. The process-wide caches are bounded, but still fill.
    assert levels[1] - levels[0] < 3 * REQUESTS
