"""Wire the manager into a scheduler loop of your own."""

from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from structured_output import Constraint, ManagerConfig, StructuredOutputManager

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
REQUESTS = {
    "Ada is 36 and lives in London. As JSON:\n": Constraint.json_schema(
        Path(__file__).with_name("person.json")
    ),
    "The Second World War ended in ": Constraint.regex(r"\d{4}"),
    "Say it twice: ": Constraint.regex(r"(\w+) \1"),
}


@dataclass
class Request:
    prompt: list[int]
    grammar: Future
    output: list[int] = field(default_factory=list)


def forward(running):
    """A real engine would batch these, and keep a KV cache."""
    return torch.cat([model(torch.tensor([r.prompt + r.output])).logits[:, -1] for r in running])


model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
config = ManagerConfig(NAME, vocab_size=model.config.vocab_size)
with StructuredOutputManager(config) as manager, torch.inference_mode():
    tokenizer, running = manager.tokenizer, []
    waiting = [
        Request(tokenizer.encode(prompt), manager.grammar_init(constraint, max_tokens=60))
        for prompt, constraint in REQUESTS.items()
    ]
    while waiting or running:
        # 1. Admit the requests whose grammars are ready. A refusal fails only its own.
        for request in [r for r in waiting if r.grammar.done()]:
            waiting.remove(request)
            if error := request.grammar.exception():
                print("refused:", error)
            else:
                running.append(request)
        if not running:
            wait([r.grammar for r in waiting], return_when=FIRST_COMPLETED)
            continue
        # 2. Start the masks, run the model meanwhile, and apply them.
        grammars = [r.grammar.result() for r in running]
        masks = manager.masks(grammars)
        logits = forward(running)
        masks.apply(logits)
        # 3. Advance each grammar, and retire those that have finished.
        tokens = logits.argmax(dim=-1).tolist()
        for request, grammar, token in zip(running[:], grammars, tokens, strict=True):
            grammar.accept([token])
            request.output.append(token)
            if grammar.is_finished:
                running.remove(request)
                print(grammar.error or tokenizer.decode(request.output[:-1]))
