"""Use the manager in a decoding loop of your own."""

from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from structured_output import Constraint, ManagerConfig, StructuredOutputManager, apply_bitmask

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
schema = Constraint.json_schema(Path(__file__).with_name("person.json"))

with StructuredOutputManager(ManagerConfig(NAME)) as manager, torch.inference_mode():
    grammar = manager.grammar_init(schema, max_tokens=100).result()
    prompt = manager.tokenizer.encode("Ada is 36 and lives in London. As JSON:\n")
    output = []
    while not grammar.is_finished:
        logits = model(torch.tensor([prompt + output])).logits[:, -1]
        apply_bitmask(logits, manager.grammar_bitmask([grammar]))
        output.append(logits.argmax().item())
        grammar.accept(output[-1:])
    print(grammar.error or manager.tokenizer.decode(output, skip_special_tokens=True))
