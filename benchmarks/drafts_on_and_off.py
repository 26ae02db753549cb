"""The time of whole answers with and without drafts, on a CPU or a GPU, with no model to download.

The weights are random, so the logits are steered to the labelled answers. The passes cost what they
would for a real model of that size.
"""

import json
import sys
import time

import torch
from common import check_target, make_parser, print_table, read_records, tokenizer_source
from drafts import Case, chat, extraction, tool_calls
from transformers import LlamaConfig, LlamaForCausalLM

from structured_output import Constraint, Engine, load_tokenizer
from structured_output.runtimes.transformers.onednn import reorder_weights

#: On a GPU, those of Llama 3.2 1B.
SIZES = {"cuda": (2048, 8192, 16, 32), "cpu": (384, 1024, 12, 6)}
GPU_GAIN, MOST_LOSS = 2.0, 1.03


def prose(data):
    """A long string that the prompt does not hold, where nearly every draft is wrong."""
    sentences = [task["text"] for task in read_records(data, "extraction.jsonl.gz")]
    constraint = Constraint.json_schema({"type": "string"})
    for start in range(50):
        text = json.dumps(" ".join(sentences[start::100]), ensure_ascii=False)
        yield Case(constraint, chat("Write some requests.", f"This is page {start}."), text)


class Steered:
    """It tells the requests of a batch apart by their positions, so those must not overlap."""

    def __init__(self, tokenizer, device):
        width, inner, layers, heads = SIZES[torch.device(device).type]
        config = LlamaConfig(
            vocab_size=len(tokenizer),
            hidden_size=width,
            intermediate_size=inner,
            num_hidden_layers=layers,
            num_attention_heads=heads,
            eos_token_id=tokenizer.eos_token_id,
            max_position_embeddings=8192,
        )
        dtype = torch.float32 if device == "cpu" else torch.bfloat16
        self.model = LlamaForCausalLM(config).to(device, dtype).eval()
        reorder_weights(self.model)
        self.model.register_forward_hook(self._steer, with_kwargs=True)
        #: For a position and the token that stands there, the next token.
        self.next_tokens = {}

    def expect(self, prompt, answer):
        whole = prompt + answer
        for place in range(len(prompt) - 1, len(whole) - 1):
            self.next_tokens[place, whole[place]] = whole[place + 1]

    def _steer(self, module, arguments, options, output):
        rows = options["logits_to_keep"]
        places, tokens = (options[name][0, rows].tolist() for name in ("position_ids", "input_ids"))
        wanted = [self.next_tokens.get(key, 0) for key in zip(places, tokens, strict=True)]
        output.logits[0, range(len(wanted)), wanted] += 100


def seconds_for(engine, steered, tokenizer, cases):
    steered.next_tokens.clear()
    end = 0
    for case in sorted(cases, key=lambda case: len(case.prompt)):
        prompt = tokenizer.encode(case.prompt, add_special_tokens=False)
        answer = [*tokenizer.encode(case.answer, add_special_tokens=False), tokenizer.eos_token_id]
        # A shared filler keeps the positions of the answers apart, and is read only once.
        prompt = [0] * max(end - len(prompt), 0) + prompt
        end = len(prompt) + len(answer)
        steered.expect(prompt, answer)
        engine.add_request(prompt, case.constraint, max_tokens=len(answer), budget=False)
    began = time.perf_counter()
    while engine.has_unfinished_requests:
        engine.step()
    return time.perf_counter() - began


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--device", default="cpu")
    arguments, rows, met = parser.parse_args(), [], []
    tokenizer = load_tokenizer(tokenizer_source(arguments))
    steered = Steered(tokenizer, arguments.device)
    for cases_of in (tool_calls, extraction, prose):
        cases = list(cases_of(arguments.data))[1::2][:24]
        for batch in (1, 8):
            options = {"tokenizer": tokenizer, "max_batch_size": batch, "threads": 1}
            engines = [Engine(steered.model, jump_forward=on, **options) for on in (False, True)]
            times = [0.0, 0.0]
            for start in range(0, len(cases), batch):  # They take turns, so drift affects both.
                for index, engine in enumerate(engines):
                    times[index] += seconds_for(
                        engine, steered, tokenizer, cases[start : start + batch]
                    )
            for engine in engines:
                engine.close()
            name, gain = f"{cases_of.__name__}, batch {batch}", times[0] / times[1]
            rows.append([name, *(f"{seconds:.2f}" for seconds in times), f"{gain:.2f}×"])
            met.append(
                check_target(f"{name}: not 3% slower", f"{gain:.2f}×", gain >= 1 / MOST_LOSS)
            )
            if arguments.device != "cpu" and batch == 1 and cases_of is not prose:
                met.append(check_target(f"{name}: {GPU_GAIN}×", f"{gain:.2f}×", gain >= GPU_GAIN))
    print_table(["", "Without drafts, s", "With, s", "Gain"], rows)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
