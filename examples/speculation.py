"""Verify the grammar's drafts, so that one forward pass gives several tokens."""

import torch
from transformers import AutoModelForCausalLM

from structured_output import Constraint, ManagerConfig, StructuredOutputManager, apply_bitmask

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
constraint = Constraint.regex(r'\{"country": "[A-Z][a-z]+", "capital": "[A-Z][a-z]+"\}')

with StructuredOutputManager(ManagerConfig(NAME)) as manager, torch.inference_mode():
    prompt = manager.tokenizer.encode('Spain: {"country": "Spain", "capital": "Madrid"}\nFrance:\n')
    grammar = manager.grammar_init(constraint, max_tokens=40, prompt_token_ids=prompt).result()
    output, passes = [], 0
    while not grammar.is_finished:
        draft = grammar.draft(8)
        logits = model(torch.tensor([prompt + output + draft])).logits[0, -len(draft) - 1 :]
        apply_bitmask(logits, manager.grammar_bitmask([grammar], [draft]))
        # Keep the model's tokens for as long as they agree with the draft, and one more.
        for token, drafted in zip(logits.argmax(dim=-1).tolist(), [*draft, None], strict=True):
            grammar.accept([token])
            output.append(token)
            if token != drafted or grammar.is_finished:
                break
        passes += 1
    print(manager.tokenizer.decode(output[:-1]), f"({len(output)} tokens in {passes} passes)")
