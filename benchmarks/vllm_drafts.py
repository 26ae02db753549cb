"""vLLM's steps for schema requests with and without drafts, on its own model runner.

Run it with the interpreter that `scripts/test-vllm` sets up.
"""

import sys

from common import ROOT, check_target, in_fresh_process, make_parser, print_table, read_records
from workloads import extraction

sys.path += [str(ROOT / "tests"), str(ROOT / "tests/integrations/in_vllm")]


def one_at_a_time(requests, has_drafts, is_async):
    from offline import Offline

    engine = Offline(has_drafts, is_async)
    return [engine.answers([(request.messages, request.schema)]) for request in requests]


def main():
    arguments = make_parser(__doc__).parse_args()
    (requests,) = extraction(read_records(arguments.data, "extraction.jsonl.gz")[7::35])
    rows, met = [], []
    for is_async in (True, False):
        plain, drafted = (
            in_fresh_process(one_at_a_time, requests, has_drafts, is_async)
            for has_drafts in (False, True)
        )
        before, after = (sum(steps for _, steps in run) for run in (plain, drafted))
        same = sum(one[0] == other[0] for one, other in zip(plain, drafted, strict=True))
        gain = f"{before / after:.2f}×"
        rows.append(["on" if is_async else "off", before, after, gain, f"{same} of {len(plain)}"])
        met += [
            check_target("2.5× fewer steps", gain, before >= 2.5 * after),
            check_target("the same texts", same, same == len(plain)),
        ]
    print_table(["Async scheduling", "Steps", "With drafts", "Gain", "The same text"], rows)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
