"""Time a decode step through SGLang's own scheduler calls, beside its xgrammar backend.

Run it with an interpreter that has SGLang, such as the one that scripts/test-sglang installs.
"""

import json
import sys
from types import SimpleNamespace

import torch
from common import (
    ROOT,
    check_target,
    in_fresh_process,
    make_parser,
    print_table,
    read_records,
    tokenizer_source,
)
from serving import freeze_heap, median_run, serve, workload
from transformers import AutoTokenizer

TARGET, BATCH = 10, 256
BACKENDS = ("structured_output", "xgrammar")


class Scheduler:
    """What SGLang's scheduler asks of a grammar backend, with no model."""

    def __init__(self, name, source, applies):
        sys.path.append(str(ROOT / "tests/integrations/in_sglang"))
        import cpu_server  # noqa: F401
        from sglang.srt import plugins, runtime_context, server_args
        from sglang.srt.constrained.base_grammar_backend import create_grammar_backend
        from sglang.srt.sampling.grammar_mask import build_grammar_mask
        from sglang.srt.sampling.sampling_params import SamplingParams

        plugins.load_plugins()
        settings = server_args.ServerArgs(model_path="dummy", grammar_backend=name)
        runtime_context.publish(settings, role="scheduler", ranks=runtime_context.SpawnRanks(0))
        tokenizer = AutoTokenizer.from_pretrained(source)
        self.width, self.build_mask = len(tokenizer), build_grammar_mask
        self.backend = create_grammar_backend(
            settings, tokenizer, self.width, {tokenizer.eos_token_id}
        )
        self.backend._request = SimpleNamespace(
            sampling_params=SamplingParams(), eos_token_ids=None
        )
        self.logits = torch.zeros(BATCH, self.width) if applies else None

    def admit(self, schema):
        key = "json", json.dumps(schema)
        grammar, is_cached = self.backend.get_cached_or_future_value(key, False)
        if not is_cached:
            grammar = grammar.result()
            self.backend.set_cache(key, grammar.copy())
        return grammar

    def fill(self, grammars):
        mask = self.build_mask(grammars, vocab_size=self.width, device="cpu")
        if self.logits is not None:
            mask.apply(self.logits)

    def accept(self, grammars, tokens):
        accepted = []
        for grammar, token in zip(grammars, tokens, strict=True):
            try:
                grammar.accept_token(token)
                grammar.is_terminated()  # Once to cut a draft short, and once to end the request.
                grammar.finished = grammar.is_terminated()
                accepted.append(True)
            except ValueError:
                accepted.append(False)
        return accepted


def taken_by_xgrammar(source, records):
    scheduler = Scheduler("xgrammar", source, False)
    return [r for r in records if not hasattr(scheduler.admit(r["schema"]), "error_message")]


def measure(name, source, requests, applies):
    torch.set_num_threads(1)
    scheduler = Scheduler(name, source, applies)
    freeze_heap()
    return serve(scheduler, requests, BATCH)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    source = tokenizer_source(arguments)
    records = read_records(arguments.data, "serving.jsonl.gz")
    records = in_fresh_process(taken_by_xgrammar, source, records)
    requests, rows, ratios = workload(records, AutoTokenizer.from_pretrained(source)), [], []
    for label, applies in (("Masks and tokens", False), ("With the masks applied", True)):
        runs = [
            [in_fresh_process(measure, name, source, requests, applies) for name in BACKENDS]
            for _ in range(arguments.runs)
        ]
        ours, theirs = map(median_run, zip(*runs, strict=True))
        ratios.append(theirs.row / ours.row)
        times = f"{ours.row:.1f} / {theirs.row:.1f}", f"{ours.step_p99:.1f} / {theirs.step_p99:.1f}"
        rows.append([label, *times, f"{ours.rejected} / {theirs.rejected}", f"{ratios[-1]:.1f}×"])
    header = [f"Ours / xgrammar, {len(records)} schemas", "µs a row", "Step p99, ms", "Rejected"]
    print_table([*header, "Ratio"], rows)
    worst = min(ratios)
    sys.exit(not check_target(f"{TARGET}× xgrammar", f"{worst:.1f}× at worst", worst >= TARGET))


if __name__ == "__main__":
    main()
