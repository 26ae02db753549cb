"""Calls of every kind, run by an interpreter that has llama-cpp-python and no torch."""

import importlib.util
import json
import re
import sys

from llama_cpp import Llama, LogitsProcessorList

from structured_output import (
    Constraint,
    ManagerConfig,
    StructuredOutputError,
    StructuredOutputManager,
)
from structured_output.integrations.llama_cpp import ConstraintLogitsProcessor

assert importlib.util.find_spec("torch") is None
llama = Llama(sys.argv[1], verbose=False, seed=0)
manager = StructuredOutputManager(ManagerConfig(sys.argv[1]))


def under(constraint, **options):
    return {
        "logits_processor": LogitsProcessorList(
            [ConstraintLogitsProcessor(manager, constraint, **options)]
        )
    }


digits = under(Constraint.regex(r"\d{3}é"))
for prompt in ("Count: ", "Count: ", "Count: 1, 2, 3, and then "):
    assert re.fullmatch(r"\d{3}é", llama(prompt, temperature=1.5, **digits)["choices"][0]["text"])
stream = llama("Count: ", stream=True, **digits)
assert re.fullmatch(r"\d{3}é", "".join(chunk["choices"][0]["text"] for chunk in stream))

nested = under(Constraint.grammar('root ::= "(" root ")" | [0-9]'))
assert re.fullmatch(r"\(*\d\)*", llama("1 + 1 = ", temperature=0, **nested)["choices"][0]["text"])

story = under(
    Constraint.json_schema({"type": "array", "items": {"type": "string"}, "minItems": 2}),
    max_tokens=12,
)
messages = [{"role": "user", "content": "Tell two long stories."}]
reply = llama.create_chat_completion(messages, max_tokens=12, **story)["choices"][0]
assert reply["finish_reason"] == "stop" and len(json.loads(reply["message"]["content"])) >= 2


def error_of(call):
    try:
        call()
    except StructuredOutputError as error:
        return str(error)


stuck = under(Constraint.regex("ab"), bad_words=["b"])
for call in (
    lambda: llama("Go: ", **stuck),
    lambda: list(llama("Go: ", stream=True, **stuck)),
    lambda: llama.create_chat_completion(messages, **stuck),
):
    assert "bad_words" in error_of(call)
assert re.fullmatch(r"\d{3}é", llama("Count: ", **digits)["choices"][0]["text"])
manager.close()
assert "the manager is closed" in error_of(lambda: llama("Count: ", **digits))
assert llama("Count: ", max_tokens=2)["choices"][0]["text"]
