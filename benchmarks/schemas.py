"""Count the real schemas that each engine passes, enforces wrongly, or refuses.

A schema passes if it compiles, and its valid instances and no others get through to a stop token.
The verdicts do not depend on the vocabulary, so by default it is single bytes, which is quick.
"""

import json
import multiprocessing
import random
import sys
import tempfile
from collections import Counter
from functools import partial

from common import check_target, make_parser, print_table, read_records
from peers import Ours, installed
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from tqdm import tqdm
from transformers import AutoTokenizer, LlamaConfig, PreTrainedTokenizerFast

from structured_output import ConstraintError

VERDICTS = ("allows invalid output", "refused", "rejects valid output", "crashed or hung")
PATIENCE = 30
ANY_ORDER = "ours, any_order, keys shuffled"
TARGETS = {"ours": 0.9826, ANY_ORDER: 0.995}


def write_byte_tokenizer(folder):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({piece: index for index, piece in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>").save_pretrained(folder)
    config = LlamaConfig(architectures=["LlamaForCausalLM"], vocab_size=257, eos_token_id=256)
    config.save_pretrained(folder)
    return folder


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


def gets_through(engine, request, ids):
    for token in ids:
        if not engine.fill([request])[0, token >> 5] >> (token & 31) & 1:
            return False
        if not engine.accept([request], [token])[0]:
            return False
    return True


def verdict(engine, record, encode):
    def admit():
        return engine.admit(record["schema"])

    try:
        first = admit()
    except Exception as error:
        return VERDICTS[-1] if isinstance(error, ConstraintError) and error.__cause__ else "refused"
    copy = getattr(first, "fork", None) or getattr(first, "deep_copy", admit)
    try:
        wrong = [
            t for t in record["tests"] if gets_through(engine, copy(), encode(t)) != t["valid"]
        ]
    except Exception:
        return VERDICTS[-1]
    if not all(test["valid"] for test in wrong):
        return "allows invalid output"
    return "rejects valid output" if wrong else "pass"


def verdicts(judge, records, name):
    """Each is reached in a forked worker, since a peer's compile can run for minutes."""
    global _judge
    _judge, pool = judge, None
    for record in tqdm(records, name, mininterval=5):
        pool = pool or multiprocessing.get_context("fork").Pool(1)
        try:
            yield pool.apply_async(_call_judge, [record]).get(PATIENCE)
        except multiprocessing.TimeoutError:
            yield VERDICTS[-1]
            pool = pool.terminate()
    if pool:
        pool.terminate()


def _call_judge(record):
    return _judge(record)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth schema")
    parser.add_argument("--only", nargs="+", default=["xgrammar", "llguidance", "vLLM", "ours"])
    arguments = parser.parse_args()
    records = read_records(arguments.data, "schemas.jsonl.gz")[:: arguments.every]
    counts = {}
    with tempfile.TemporaryDirectory() as folder:
        source = arguments.tokenizer or write_byte_tokenizer(folder)
        tokenizer = AutoTokenizer.from_pretrained(source)

        def encode(test, shuffles=False):
            data = shuffled(test["data"], random.Random(0)) if shuffles else test["data"]
            text = json.dumps(data, ensure_ascii=False)
            return [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]

        for name, make in installed(*arguments.only):
            counts[name] = Counter(
                verdicts(partial(verdict, make(source), encode=encode), records, name)
            )
        if "ours" in counts:
            engine = Ours(source, options={"any_order": True})
            judge = partial(verdict, engine, encode=partial(encode, shuffles=True))
            counts[ANY_ORDER] = Counter(verdicts(judge, records, ANY_ORDER))
    print_table(
        [f"{len(records):,} schemas", "pass", *VERDICTS],
        [
            [n, f"{c['pass'] / len(records):.2%}", *(c[v] for v in VERDICTS)]
            for n, c in counts.items()
        ],
    )
    met = []
    for name in TARGETS.keys() & counts.keys():
        found, target = counts[name], TARGETS[name]
        rate, unsound = found["pass"] / len(records), found[VERDICTS[0]] + found[VERDICTS[-1]]
        met.append(check_target(f"{name}: {target:.2%} pass", f"{rate:.2%}", rate >= target))
        met.append(check_target(f"{name}: none invalid or crashed", unsound, not unsound))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
