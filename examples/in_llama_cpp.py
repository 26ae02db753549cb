"""Constrain a GGUF model in llama-cpp-python. Run it with the model's file as its argument."""

import sys
from pathlib import Path

from llama_cpp import Llama, LogitsProcessorList

from structured_output import Constraint, ManagerConfig, StructuredOutputManager
from structured_output.integrations.llama_cpp import ConstraintLogitsProcessor

path = sys.argv[1]
llama = Llama(path, verbose=False)
schema = Constraint.json_schema(Path(__file__).with_name("person.json"))

with StructuredOutputManager(ManagerConfig(path)) as manager:
    processors = LogitsProcessorList([ConstraintLogitsProcessor(manager, schema, max_tokens=60)])
    prompt = "Ada is 36 and lives in London. As JSON:\n"
    reply = llama(prompt, max_tokens=60, temperature=0, logits_processor=processors)
    print(reply["choices"][0]["text"])
