"""Run constrained and free requests together. The bad constraint fails only its own request."""

from structured_output import Constraint, Engine

REQUESTS = [
    ("Is 'I love it' positive or negative?", Constraint.choice(["positive", "negative"])),
    ("When did the Second World War end?", Constraint.regex(r"\d{4}-\d{2}-\d{2}")),
    ("Write a sum.", Constraint.grammar('root ::= [1-9] (" + " [1-9]){1,3}')),
    ("Say something twice.", Constraint.regex(r"(\w+) \1")),
    ("Say hello.", None),
]

with Engine() as engine:
    prompts = {engine.add_request(p, constraint, max_tokens=24): p for p, constraint in REQUESTS}
    while engine.has_unfinished_requests:
        for result in engine.step():
            print(f"{prompts[result.request_id]} -> {result.error or result.text}")
